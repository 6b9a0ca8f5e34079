"""Float arithmetic. An `.approx` instruction gives the host's best result, which is within the manual's bound."""

import functools
import math
from collections.abc import Callable

from soac.runtime.vgpu.ptx import F16, F32, F64, TYPES, Type
from soac.runtime.vgpu.translate.operation import Operation, Rule
from soac.runtime.vgpu.translate.rounding import (
    FRACTION_BITS,
    ROUNDINGS,
    computable,
    directed,
    flushed,
    saturated,
    to_half,
)
from soac.runtime.vgpu.translate.values import Value

FLOATS = ("f16", "f16x2", "f32", "f32x2", "f64")
_WIDE = ("f32", "f64")
_INTRINSICS = {"sin": "sin", "cos": "cos", "lg2": "log2", "ex2": "exp2", "tanh": "tanh"}


def _apply(
    op: Operation,
    arity: int,
    function: Callable[..., Value],
    types: tuple[str, ...] = FLOATS,
    *,
    saturates: bool = False,
) -> None:
    """Compute on the sources, with `.ftz` and `.sat`, 16-bit types and packed pairs."""
    name = op.require(*types)
    type = TYPES[name.removesuffix("x2")]
    flush = flushed if (type != F64 or op.opcode in ("rcp", "rsqrt")) and op.take("ftz") else lambda value: value
    saturate = saturated if saturates and type != F64 and op.take("sat") else lambda value: value

    def compute(values: list[Value]) -> Value:
        result = saturate(function(*(computable(flush(value)) for value in values)))
        return flush(to_half(result, F16) if type == F16 else result)

    if name.endswith("x2"):
        packed = Type("b", 2 * type.bits)
        pairs = op.sources(*[packed] * arity)
        low, high = (compute([(pair >> shift).to(type) for pair in pairs]).to(packed) for shift in (0, type.bits))
        op.result(high << type.bits | low)
    else:
        op.result(compute(op.sources(*[type] * arity)))


def _roundings(op: Operation) -> tuple[str, ...]:
    return ("rn",) if {"f16", "f16x2"} & {*op.modifiers} else ROUNDINGS


def _rounded(name: str, rounding: str, a: Value, *others: Value) -> Value:
    if rounding in ("rz", "rm", "rp"):
        return directed(name, rounding, a.type, a, *others)
    return a.intrinsic(name, *others) if name in ("fma", "sqrt") else a.binary(name[1:], *others)


def arithmetic(op: Operation) -> None:
    rounding = op.take(*_roundings(op)) or "rn"
    _apply(op, 2, lambda a, b: _rounded("f" + op.opcode, rounding, a, b), saturates=True)


def fused(op: Operation) -> None:
    rounding = op.require(*_roundings(op))
    _apply(op, 3, lambda a, b, c: _rounded("fma", rounding, a, b, c), saturates=True)


def divide(op: Operation) -> None:
    how = op.require(*ROUNDINGS, *("approx", "full") * ("f32" in op.modifiers))

    def quotient(a: Value, b: Value) -> Value:
        if how != "approx":
            return _rounded("fdiv", how, a, b)
        # The hardware multiplies by a reciprocal, which underflows to zero for the largest divisors.
        return a / (b.intrinsic("fabs") > 2.0**126).select(b * math.inf, b)

    _apply(op, 2, quotient, _WIDE)


def root(op: Operation) -> None:
    how = op.require(*ROUNDINGS, *("approx",) * ("f32" in op.modifiers))
    _apply(op, 1, lambda a: _rounded("sqrt", how, a), _WIDE)


def reciprocal(op: Operation) -> None:
    """rcp and rsqrt. As `.approx.ftz.f64` they read and write only the upper 32 bits."""
    is_coarse = {"approx", "ftz", "f64"} <= {*op.modifiers}
    how = op.require("approx", *ROUNDINGS * (op.opcode == "rcp"))

    def trim(value: Value) -> Value:
        return (value.bits & -(2**32)).view(F64) if is_coarse else value

    def inverse(a: Value) -> Value:
        divisor = trim(a) if op.opcode == "rcp" else trim(a).intrinsic("sqrt")
        return trim(_rounded("fdiv", how, a.like(1.0), divisor))

    _apply(op, 1, inverse, _WIDE)


def elementary(op: Operation) -> None:
    op.require("approx")
    _apply(op, 1, lambda a: a.intrinsic(_INTRINSICS[op.opcode]), ("f16", "f16x2", "f32"))


def sign(op: Operation) -> None:
    _apply(op, 1, lambda a: -a if op.opcode == "neg" else a.intrinsic("fabs"))


def copy_sign(op: Operation) -> None:
    sign, magnitude = op.sources(*[op.type(_WIDE)] * 2)
    op.result(magnitude.intrinsic("copysign", sign))


def extremum(op: Operation) -> None:
    """-0 is less than +0. A NaN loses to a number, unless `.NaN` makes it win."""
    propagates = op.take("NaN")

    def pick(a: Value, b: Value) -> Value:
        tie = (a.bits | b.bits if op.opcode == "min" else a.bits & b.bits).view(a.type)
        best = a.eq(b).select(tie, a.min(b) if op.opcode == "min" else a.max(b))
        is_nan = a.is_nan | b.is_nan if propagates else a.is_nan & b.is_nan
        return is_nan.select(_canonical_nan(op, a.type), b.is_nan.select(a, best))

    def pick_among(first: Value, *others: Value) -> Value:
        return functools.reduce(pick, others, first)

    _apply(op, len(op.operands(3, 4)) - 1, pick_among)


def classify(op: Operation) -> None:
    (a,) = op.sources(op.type(_WIDE))
    magnitude = a.bits & (1 << a.type.bits - 1) - 1
    smallest = 1 << FRACTION_BITS[a.type]
    infinity = (1 << a.type.bits - 1) - smallest
    is_subnormal = (magnitude > 0) & (magnitude < smallest)
    classes = {
        "finite": magnitude < infinity,
        "infinite": magnitude.eq(infinity),
        "number": magnitude <= infinity,
        "notanumber": magnitude > infinity,
        "normal": (magnitude < infinity) & ~is_subnormal,  # the manual counts zeros as normal
        "subnormal": is_subnormal,
    }
    op.result(classes[op.require(*classes)])


def _canonical_nan(op: Operation, type: Type) -> Value:
    return op.constant(type, 0x7FFFFFFF if type == F32 else 0xFFF8 << 48)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("add", "sub", "mul"), arithmetic),
    **dict.fromkeys(("fma", "mad"), fused),
    **dict.fromkeys(("rcp", "rsqrt"), reciprocal),
    **dict.fromkeys(_INTRINSICS, elementary),
    **dict.fromkeys(("neg", "abs"), sign),
    **dict.fromkeys(("min", "max"), extremum),
    "div": divide,
    "sqrt": root,
    "copysign": copy_sign,
    "testp": classify,
}
