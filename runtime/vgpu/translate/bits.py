"""Logic, shifts and bit fields."""

from soac.runtime.vgpu.ptx import PRED, U32, U64, Type, integer
from soac.runtime.vgpu.translate.operation import Operation, Rule
from soac.runtime.vgpu.translate.values import Value

BITS = ("b16", "b32", "b64")
WORDS = ("b32", "b64")
NUMBERS = ("u32", "u64", "s32", "s64")


def logic(op: Operation) -> None:
    a, b = op.sources(*[op.type((*BITS, "pred"))] * 2)
    op.result(a.binary(op.opcode, b))


def invert(op: Operation) -> None:
    (a,) = op.sources(op.type((*BITS, "pred")))
    op.result(~a)


def is_zero(op: Operation) -> None:
    (a,) = op.sources(op.type(BITS))
    op.result(a.eq(0).to(a.type))


def lookup_table(op: Operation) -> None:
    a, b, c, _ = op.sources(*[op.type(("b32",))] * 4)
    table, result = integer(op.operands(5)[4]), a.like(0)
    for row in range(8):
        if table >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    op.result(result)


def shift(op: Operation) -> None:
    type = op.type(BITS if op.opcode == "shl" else (*BITS, *NUMBERS, "u16", "s16"))
    a, amount = op.sources(type, U32)
    op.result(_left(a, amount) if op.opcode == "shl" else _right(a, amount))


def funnel_shift(op: Operation) -> None:
    low, high, amount = op.sources(op.type(("b32",)), U32, U32)
    amount = (amount.min(32) if op.require("clamp", "wrap") == "clamp" else amount & 31).to(U64)
    both = high.to(U64) << 32 | low.to(U64)
    op.result((both << amount >> 32 if op.require("l", "r") == "l" else both >> amount).to(U32))


def population(op: Operation) -> None:
    (a,) = op.sources(op.type(WORDS))
    op.result(a.intrinsic("ctpop").to(U32))


def leading_zeros(op: Operation) -> None:
    (a,) = op.sources(op.type(WORDS))
    op.result(_leading_zeros(op, a))


def reverse(op: Operation) -> None:
    (a,) = op.sources(op.type(WORDS))
    op.result(a.intrinsic("bitreverse"))


def find(op: Operation) -> None:
    (a,) = op.sources(op.type(NUMBERS))
    if a.type.kind == "s":
        a = (a < 0).select(~a, a)
    zeros = _leading_zeros(op, a)
    op.result(a.eq(0).select(-1, zeros if op.take("shiftamt") else zeros.like(a.type.bits - 1) - zeros))


def extract(op: Operation) -> None:
    a, start, length = op.sources(op.type(NUMBERS), U32, U32)
    start, length = start & 255, length & 255
    outside = _left(a.like(-1), length)
    field = _right(a, start) & ~outside
    if a.type.kind == "s":
        is_negative = (length > 0) & _right(a, start + length - 1).to(PRED)
        field = is_negative.select(field | outside, field)
    op.result(field)


def insert(op: Operation) -> None:
    type = op.type(WORDS)
    field, base, start, length = op.sources(type, type, U32, U32)
    mask = _left(~_left(base.like(-1), length & 255), start & 255)
    op.result(base & ~mask | _left(field, start & 255) & mask)


def bit_mask(op: Operation) -> None:
    start, length = op.sources(op.type(("b32",)), U32)
    if op.require("clamp", "wrap") == "wrap":
        start, length = start & 31, length & 31
    op.result(_left(~_left(start.like(-1), length), start))


def extend(op: Operation) -> None:
    a, width = op.sources(op.type(("u32", "s32")), U32)
    width = width & 31 if op.require("clamp", "wrap") == "wrap" else width.min(32)
    spare = width.like(32) - width
    op.result(_right(_left(a, spare), spare))


def permute(op: Operation) -> None:
    low, high, selectors = op.sources(op.type(("b32",)), U32, U32)
    both, result = high.to(U64) << 32 | low.to(U64), low.like(0)
    for position in range(4):
        selector = selectors >> 4 * position
        byte = (both >> ((selector & 7) * 8).to(U64)).to(Type("s", 8))
        result |= (selector & 8).eq(0).select(byte, byte >> 7).bits.to(U32) << 8 * position
    op.result(result)


def _left(a: Value, amount: Value) -> Value:
    """PTX clamps a shift to the width, where LLVM leaves it undefined."""
    if amount.text.isdigit() and int(amount.text) < a.type.bits:
        return a << int(amount.text)
    return (amount < a.type.bits).select(a << amount.to(a.type), 0)


def _right(a: Value, amount: Value) -> Value:
    if amount.text.isdigit() and int(amount.text) < a.type.bits:
        return a >> int(amount.text)
    if a.type.kind == "s":
        return a >> amount.min(a.type.bits - 1).to(a.type)
    return (amount < a.type.bits).select(a >> amount.to(a.type), 0)


def _leading_zeros(op: Operation, a: Value) -> Value:
    return a.intrinsic("ctlz", op.constant(PRED, False)).to(U32)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("and", "or", "xor"), logic),
    **dict.fromkeys(("shl", "shr"), shift),
    "not": invert,
    "cnot": is_zero,
    "lop3": lookup_table,
    "shf": funnel_shift,
    "popc": population,
    "clz": leading_zeros,
    "brev": reverse,
    "bfind": find,
    "bfe": extract,
    "bfi": insert,
    "bmsk": bit_mask,
    "szext": extend,
    "prmt": permute,
}
