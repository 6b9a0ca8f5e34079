"""Integer instructions against the manual's definitions, written with Python's unbounded integers."""

import itertools

import numpy as np
import pytest
from ptx import DTYPES, apply

AMOUNTS = [0, 1, 7, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256 + 3, 2**32 - 1]


def awkward(type):
    limits = np.iinfo(DTYPES[type])
    pattern = 0x9E3779B97F4A7C15 >> 64 - limits.bits
    values = [0, 1, 2, 7, -1, -7, limits.min, limits.max, limits.max // 2 + 1, pattern, pattern // 3]
    return [wrap(value, type) for value in values]


def wrap(value, type):
    limits = np.iinfo(DTYPES[type])
    return (int(value) - limits.min) % 2**limits.bits + limits.min


def check(opcode, result, types, reference, *, amounts=0):
    """On every combination of awkward values. The last `amounts` operands are shift amounts or bit positions."""
    choices = [awkward(type) for type in types.split()]
    rows = list(itertools.product(*choices[: len(choices) - amounts], *[AMOUNTS] * amounts))
    instruction = opcode if " " in opcode else f"{opcode} d, {', '.join('abce'[: len(choices)])}"
    got = apply(instruction, result, types, *zip(*rows, strict=True))
    assert got.tolist() == [wrap(reference(*row), result) for row in rows], opcode


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("t", ["s16", "u16", "s32", "u32", "s64", "u64"])
def test_arithmetic_wraps_and_division_never_traps(t):
    n = int(t[1:])
    for opcode, reference in {
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "mul.lo": lambda a, b: a * b,
        "mul.hi": lambda a, b: a * b >> n,
        "div": lambda a, b: quotient(a, b) if b else -1,
        "rem": lambda a, b: a - quotient(a, b) * b if b else -1,
        "min": min,
        "max": max,
    }.items():
        check(f"{opcode}.{t}", t, f"{t} {t}", reference)
    check(f"mad.hi.{t}", t, f"{t} {t} {t}", lambda a, b, c: (a * b >> n) + c)
    check(f"sad.{t}", t, f"{t} {t} {t}", lambda a, b, c: abs(a - b) + c)


def test_wide_narrow_and_saturating_forms():
    check("mul.wide.s32", "s64", "s32 s32", lambda a, b: a * b)
    check("mad.wide.u16", "u32", "u16 u16 u32", lambda a, b, c: a * b + c)
    check("add.sat.s32", "s32", "s32 s32", lambda a, b: min(max(a + b, -(2**31)), 2**31 - 1))
    check("mul24.hi.u32", "u32", "u32 u32", lambda a, b: (a % 2**24) * (b % 2**24) >> 16)
    check("abs.s32", "s32", "s32", abs)
    check("neg.s64", "s64", "s64", lambda a: -a)
    check(
        "dp4a.s32.u32",
        "s32",
        "s32 u32 s32",
        lambda a, b, c: c + sum(wrap(a >> k, "s8") * wrap(b >> k, "u8") for k in (0, 8, 16, 24)),
    )
    check(
        "dp2a.hi.s32.u32",
        "s32",
        "s32 u32 s32",
        lambda a, b, c: c + wrap(a, "s16") * wrap(b >> 16, "u8") + wrap(a >> 16, "s16") * wrap(b >> 24, "u8"),
    )


@pytest.mark.parametrize(
    ("low", "high", "reference"),
    [
        ("add.cc.u32 %r4, %r0, %r2", "addc.u32 %r5, %r1, %r3", lambda a, b: a + b),
        ("sub.cc.u32 %r4, %r0, %r2", "subc.u32 %r5, %r1, %r3", lambda a, b: a - b),
        ("mad.lo.cc.u32 %r4, %r0, %r1, %r2", "madc.hi.u32 %r5, %r0, %r1, %r3", lambda a, b: a % 2**32 * (a >> 32) + b),
    ],
)
def test_the_carry_links_two_words(low, high, reference):
    chain = f"mov.b64 {{%r0, %r1}}, a; mov.b64 {{%r2, %r3}}, b; {low}; {high}; mov.b64 d, {{%r4, %r5}}"
    check(chain, "u64", "u64 u64", reference)


@pytest.mark.parametrize("n", [16, 32, 64])
def test_shifts_clamp_their_amount(n):
    check(f"shl.b{n}", f"u{n}", f"u{n} u32", lambda a, b: a << min(b, n), amounts=1)
    check(f"shr.u{n}", f"u{n}", f"u{n} u32", lambda a, b: a >> min(b, n), amounts=1)
    check(f"shr.s{n}", f"s{n}", f"s{n} u32", lambda a, b: a >> min(b, n), amounts=1)
    check(f"shl.b{n} d, a, {n}", f"u{n}", f"u{n}", lambda a: 0)


def test_funnel_shifts_clamp_or_wrap():
    check("shf.l.clamp.b32", "u32", "u32 u32 u32", lambda a, b, c: (b << 32 | a) << min(c, 32) >> 32, amounts=1)
    check("shf.r.wrap.b32", "u32", "u32 u32 u32", lambda a, b, c: (b << 32 | a) >> c % 32, amounts=1)


@pytest.mark.parametrize("n", [32, 64])
def test_bit_fields_stop_at_the_edge_of_the_word(n):
    def extract(a, start, length, signed):
        start, length = start % 256, length % 256
        fill = a >> min(start + length - 1, n - 1) & 1 if signed and length else 0
        return sum((a >> start + i & 1 if i < length and start + i < n else fill) << i for i in range(n))

    def insert(field, base, start, length):
        mask = (1 << length % 256) - 1 << start % 256
        return base & ~mask | field << start % 256 & mask

    check(f"bfe.u{n}", f"u{n}", f"u{n} u32 u32", lambda *row: extract(*row, False), amounts=2)
    check(f"bfe.s{n}", f"s{n}", f"s{n} u32 u32", lambda *row: extract(*row, True), amounts=2)
    check(f"bfi.b{n}", f"u{n}", f"u{n} u{n} u32 u32", insert, amounts=2)


@pytest.mark.parametrize("n", [32, 64])
def test_bits_are_counted_and_found(n):
    check(f"popc.b{n}", "u32", f"u{n}", int.bit_count)
    check(f"clz.b{n}", "u32", f"u{n}", lambda a: n - a.bit_length())
    check(f"brev.b{n}", f"u{n}", f"u{n}", lambda a: int(f"{a:0{n}b}"[::-1], 2))
    check(f"bfind.s{n}", "u32", f"s{n}", lambda a: (~a if a < 0 else a).bit_length() - 1)
    check(f"bfind.shiftamt.u{n}", "u32", f"u{n}", lambda a: n - a.bit_length() if a else -1)


def test_bytes_and_bits_are_picked():
    def permute(a, b, c):
        picked = [((b << 32 | a) >> 8 * (c >> 4 * i & 7) & 255, c >> 4 * i & 8) for i in range(4)]
        return sum((255 * (byte >> 7) if sign else byte) << 8 * i for i, (byte, sign) in enumerate(picked))

    check("prmt.b32", "u32", "u32 u32 u32", permute)
    check("lop3.b32 d, a, b, c, 0x1A", "u32", "u32 u32 u32", lambda a, b, c: (a & b | c) ^ a)
    check("bmsk.clamp.b32", "u32", "u32 u32", lambda a, b: (1 << min(b, 32)) - 1 << min(a, 32), amounts=2)
    check("szext.wrap.u32", "u32", "u32 u32", lambda a, b: a % 2 ** (b % 32), amounts=1)
    check("cnot.b32", "u32", "u32", lambda a: a == 0)


@pytest.mark.parametrize("source", ["s8", "u16", "s32", "u32", "s64", "u64"])
@pytest.mark.parametrize("target", ["u8", "s16", "s32", "u64"])
def test_conversions_extend_by_the_source_and_saturate_on_request(source, target):
    limits = np.iinfo(DTYPES[target])
    check(f"cvt.{target}.{source}", target, source, lambda a: a)
    check(f"cvt.sat.{target}.{source}", target, source, lambda a: min(max(a, limits.min), limits.max))


def test_a_wide_register_takes_a_narrow_result_extended():
    check("cvt.s8.s32 d, a", "s32", "s32", lambda a: wrap(a, "s8"))
    check("cvt.s32.s8 d, a", "s32", "s32", lambda a: wrap(a, "s8"))
    check("cvt.u8.s32 d, a", "s32", "s32", lambda a: a % 256)


def test_comparisons_know_their_sign_and_combine():
    check("set.lt.u32.s32", "u32", "s32 s32", lambda a, b: -(a < b))
    check("set.hs.u32.u64", "u32", "u64 u64", lambda a, b: -(a >= b))
    check("slct.u32.s32", "u32", "u32 u32 s32", lambda a, b, c: a if c >= 0 else b)
    both = "setp.eq.u32 %p2, c, 0; setp.gt.xor.s32 %p0|%p1, a, b, !%p2; selp.u32 d, 2, 0, %p0; @%p1 add.u32 d, d, 1"
    check(both, "u32", "s32 s32 u32", lambda a, b, c: 2 * ((a > b) ^ bool(c)) + ((a <= b) ^ bool(c)))
