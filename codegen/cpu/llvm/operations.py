"""Imp's operations that touch no memory. Each rule takes the writer, the result's type and the operands."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from soac.codegen.cpu.llvm.compress import compress
from soac.codegen.cpu.llvm.conditions import compare, join
from soac.codegen.cpu.llvm.conversions import to_float, to_integer
from soac.codegen.cpu.llvm.values import Cell, Choice, Value, Writer, constant, scalar_type
from soac.ir.types import BOOL, F32, F64, I64, U16, Scalar

Rule: TypeAlias = Callable[..., Value]

_MOST_PIECES = 4


def _by_kind(x: Value, signed: str, unsigned: str, real: str = "") -> str:
    return {"i": signed, "f": real}.get(x.type.kind, unsigned)


def _arithmetic(opcode: str) -> Rule:
    """Sums and multiples of the lane's number stay scalars, which is how accesses are known to be consecutive."""

    def exactly(w: Writer, a: Value, b: Value) -> Value:
        if a.known is None or b.known is None:
            return w.binary(opcode, a, b)
        return constant({"add": a.known + b.known, "sub": a.known - b.known, "mul": a.known * b.known}[opcode], a.type)

    def rule(w: Writer, type: Scalar, a: Value, b: Value) -> Value:
        if type.kind == "f":
            return w.binary(f"f{opcode}", a, b)
        if (pick := a.choice or b.choice) and not (a.vector and b.vector):
            sides = (rule(w, type, *((x, b) if a.choice else (a, x))) for x in (pick.then, pick.otherwise))
            return _picked(exactly(w, a, b), pick.condition, *sides)
        if a.vector or b.vector or not (a.step or b.step) or (opcode == "mul" and a.step and b.step):
            return exactly(w, a, b)
        if opcode == "mul":
            step = exactly(w, a.step or a, b.step or b)
        else:
            step = exactly(w, a.step or constant(0, type), b.step or constant(0, type))
        return replace(exactly(w, a.first, b.first), step=step)

    return rule


def _picked(x: Value, condition: Value, a: Value, b: Value) -> Value:
    return replace(x, choice=Choice(condition, a, b)) if _are_sequences(a, b) else x


def _are_sequences(a: Value, b: Value) -> bool:
    pieces = [*a.pieces, *b.pieces]
    few = a.type is I64 and len(pieces) <= _MOST_PIECES
    return few and any(x.step for x in pieces) and not any(x.vector for x in pieces)


def _select(w: Writer, _: Scalar, condition: Value, a: Value, b: Value) -> Value:
    return _picked(w.select(condition, a, b), condition, a, b)


def _integer_extreme(name: str, order: str) -> Rule:
    def rule(w: Writer, _: Scalar, a: Value, b: Value) -> Value:
        x = w.intrinsic(_by_kind(a, "s", "u") + name, a, b)
        return _picked(x, w.binary(f"icmp {order}", a, b, BOOL), a, b) if _are_sequences(a, b) else x

    return rule


def _binary(signed: str, unsigned: str = "", real: str = "") -> Rule:
    return lambda w, type, a, b: w.binary(_by_kind(a, signed, unsigned or signed, real), a, b, type)


def _comparison(signed: str, unsigned: str, real: str) -> Rule:
    return lambda w, _, a, b: compare(w, _by_kind(a, signed, unsigned, real), a, b)


def _division(remainder: bool) -> Rule:
    """Vectors have no integer division. A float's is exact once truncated, if its mantissa holds both operands."""

    def in_floats(w: Writer, a: Value, b: Value) -> Value:
        real = F32 if a.type.size <= 2 else F64
        ratio = w.binary("fdiv", convert(w, real, a), convert(w, real, b))
        quotient = to_integer(w, a.type, ratio)
        return w.binary("sub", a, w.binary("mul", quotient, b)) if remainder else quotient

    def rule(w: Writer, type: Scalar, a: Value, b: Value) -> Value:
        opcode = _by_kind(a, "srem", "urem") if remainder else _by_kind(a, "sdiv", "udiv")
        if b.known is not None or (a.uniform and b.uniform):
            return w.binary(opcode, a, b)
        a, b = w.widen(a), w.select(w.active(), b, constant(1, type))  # An idle lane's divisor may be 0.
        if type.size < 8:
            return in_floats(w, a, b)
        x, y = (w.binary("add", operand, constant(2**52 * (type.kind == "i"), type)) for operand in (a, b))
        large = w.any(w.active(w.binary("icmp uge", w.binary("or", x, y), constant(2**53, type), BOOL)))
        result = Cell.holding(w, in_floats(w, a, b))
        with w.only_if(large):
            result.put(w, w.binary(opcode, a, b))
        return result.get(w)

    return rule


def _intrinsic(signed: str, unsigned: str = "", *flags: str) -> Rule:
    return lambda w, _, *xs: w.intrinsic(_by_kind(xs[0], signed, unsigned or signed, signed), *xs, flags=flags)


def _extreme(better: str) -> Rule:
    """The operand that is not NaN wins. LLVM's intrinsics for this differ between its versions, and some are wrong."""

    def rule(w: Writer, _: Scalar, a: Value, b: Value) -> Value:
        return w.select(w.binary("or", w.binary(f"fcmp {better}", a, b, BOOL), w.binary("fcmp uno", b, b, BOOL)), a, b)

    return rule


def _negate(w: Writer, type: Scalar, x: Value) -> Value:
    return w.value(f"fneg {w.typed(x)}", type, x.vector)


def convert(w: Writer, to: Scalar, x: Value) -> Value:
    if to is BOOL:
        return w.binary("fcmp une" if x.type.kind == "f" else "icmp ne", x, constant(0, x.type), BOOL)
    if scalar_type(to) == scalar_type(x.type):
        return Value(x.text, to, x.vector, x.step and convert(w, to, x.step))
    if x.type.kind == to.kind == "f":
        return w.cast("fpext" if to.size > x.type.size else "fptrunc", x, to)
    if to.kind == "f":
        return to_float(w, to, x)
    if to.size >= x.type.size:
        return w.cast(_by_kind(x, "sext", "zext"), x, to)
    if x.known is not None:
        return constant(x.known, to)
    return replace(convert(w, to, x.first), step=convert(w, to, x.step)) if x.step else w.cast("trunc", x, to)


def _truncate(w: Writer, to: Scalar, x: Value) -> Value:
    """LLVM's own saturating conversion goes lane by lane."""
    end = 1 << 8 * to.size - (to.kind == "i")
    least = -end * (to.kind == "i")
    inside = to_integer(w, to, x)
    above_least = w.select(w.binary("fcmp ogt", x, constant(least, x.type), BOOL), inside, constant(least, to))
    return w.select(w.binary("fcmp oge", x, constant(end, x.type), BOOL), constant(end - 1, to), above_least)


def _half(w: Writer, x: Value) -> str:
    return f"<{w.lanes} x half>" if x.vector else "half"


def to_half(w: Writer, x: Value) -> Value:
    half = w.let(f"fptrunc {w.typed(x)} to {_half(w, x)}")
    return w.value(f"bitcast {_half(w, x)} {half} to {w.type(U16, x.vector)}", U16, x.vector)


def from_half(w: Writer, x: Value) -> Value:
    (x,) = w.alike(x)
    half = w.let(f"bitcast {w.typed(x)} to {_half(w, x)}")
    return w.value(f"fpext {_half(w, x)} {half} to {w.type(F32, x.vector)}", F32, x.vector)


def c_library(w: Writer, name: str, type: Scalar, *xs: Value) -> Value:
    """Call a function of C's math library, once for each active lane."""

    def call(*scalars: Value) -> Value:
        return Value(w.call(name + "f" * (xs[0].type is F32), scalar_type(type), *map(w.typed, scalars)), type)

    if all(x.uniform for x in xs):
        return call(*xs)
    result, waiting = Cell.holding(w, w.widen(constant(0, type))), Cell.holding(w, w.bits(w.active()))
    w.enter(again := w.fresh())
    bits = waiting.get(w)
    with w.only_if(w.binary("icmp ne", bits, constant(0), BOOL)):
        lane = w.lowest(bits)
        one = call(*(w.extract(x, lane) for x in xs))
        result.put(w, w.value(f"insertelement {w.typed(result.get(w))}, {w.typed(one)}, {w.typed(lane)}", type, True))
        waiting.put(w, w.binary("and", bits, w.binary("sub", bits, constant(1))))
        w.leave(f"br label %{again}")
    return result.get(w)


def _shuffle(source: Callable[[int, int], int]) -> Rule:
    """`source(lane, lanes)` is a position in the two operands, laid end to end."""
    return lambda w, _, a, b: w.shuffle(a, b, (source(lane, w.lanes) for lane in range(w.lanes)))


def _lanes_from(w: Writer, _: Scalar, lane: Value, first: Value) -> Value:
    """LLVM makes a constant mask into shuffles. Where operations take a mask for free, it is better not told."""
    if not w.processor.has("avx512bw"):
        return w.binary("icmp sge", lane, first, BOOL)
    bits = w.let(f'call i64 asm "", "=r,0"(i64 {-1 << int(first.text)}) memory(none)')
    if w.lanes < 64:
        bits = w.let(f"trunc i64 {bits} to i{w.lanes}")
    return w.value(f"bitcast i{w.lanes} {bits} to {w.type(BOOL, True)}", BOOL, vector=True)


def _shift_up(w: Writer, _: Scalar, x: Value, distance: Value) -> Value:
    by = int(distance.text)
    return w.shuffle(x, x, (lane - by if lane >= by else lane for lane in range(w.lanes)))


RULES: dict[str, Rule] = {
    **dict.fromkeys(["+", "add"], _arithmetic("add")),
    **dict.fromkeys(["-", "subtract"], _arithmetic("sub")),
    **dict.fromkeys(["*", "multiply"], _arithmetic("mul")),
    "divide": _binary("", "", "fdiv"),
    "negate": _negate,
    "quotient": _division(remainder=False),
    "rest": _division(remainder=True),
    "saturating_add": _intrinsic("sadd.sat"),
    "saturating_multiply": _intrinsic("smul.fix.sat", "", "i32 0"),
    "integer_min": _integer_extreme("min", "slt"),
    "integer_max": _integer_extreme("max", "sgt"),
    **dict.fromkeys(["&", "bit_and"], lambda w, _, a, b: join(w, "and", a, b)),
    "bit_or": lambda w, _, a, b: join(w, "or", a, b),
    "bit_xor": _binary("xor"),
    "not": lambda w, _, x: w.binary("xor", x, constant(True, BOOL)),
    "shift_left": _binary("shl"),
    **dict.fromkeys([">>", "shift_right"], _binary("ashr", "lshr")),
    "popcount": _intrinsic("ctpop"),
    "leading_zeros": _intrinsic("ctlz", "", "i1 0"),
    "==": _comparison("icmp eq", "icmp eq", "fcmp oeq"),
    "!=": _comparison("icmp ne", "icmp ne", "fcmp une"),
    "<": _comparison("icmp slt", "icmp ult", "fcmp olt"),
    "<=": _comparison("icmp sle", "icmp ule", "fcmp ole"),
    "select": _select,
    "convert": convert,
    "truncate": _truncate,
    "bitcast": lambda w, to, x: w.cast("bitcast", x, to),
    **{name: _intrinsic(name) for name in ("fabs", "copysign", "floor", "ceil", "trunc", "rint", "sqrt", "fma")},
    "fmin": _extreme("olt"),
    "fmax": _extreme("ogt"),
    "rarely": lambda w, _, x: w.intrinsic("expect", x, constant(False, BOOL)),
    "lanes_from": _lanes_from,
    "lane": lambda w, _: Value("0", I64, step=constant(1)),
    "any": lambda w, _, x: x if x.uniform else w.any(w.active(x)),
    "lane_bits": lambda w, _, x: w.bits(w.active(x)),
    "lane_value": lambda w, _, x, lane: w.extract(x, lane),
    "first_where": lambda w, _, x, condition: x if x.uniform else w.extract(x, w.lowest(w.bits(w.active(condition)))),
    "compress": compress,
    "partition": partial(compress, keep_rest=True),
    "pick": lambda w, _, a, b, *positions: w.shuffle(a, b, (int(x.text) for x in positions)),
    "shift_up": _shift_up,
    "evens": _shuffle(lambda lane, _: 2 * lane),
    "odds": _shuffle(lambda lane, _: 2 * lane + 1),
    "zip_low": _shuffle(lambda lane, lanes: lane // 2 + lane % 2 * lanes),
    "zip_high": _shuffle(lambda lane, lanes: (lanes + lane) // 2 + lane % 2 * lanes),
}
