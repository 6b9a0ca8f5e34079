"""Scalar operations whose result is plain without computing them. Tracing and the simplifier both skip these."""

import numpy as np

from soac.ir.builder import result_types
from soac.ir.nodes import Apply, Cast
from soac.ir.ops import apply_cast, apply_op
from soac.ir.spans import Spans, is_whole
from soac.ir.types import BOOL, FALSE, Atom, Const, Scalar, const, element_of


def fold(exp: Apply | Cast, spans: Spans) -> Atom | None:
    """An atom with exactly the expression's value, if its operands or their spans give one away."""
    args = exp.args if isinstance(exp, Apply) else (exp.value,)
    values = [np.asarray(x.value, x.type.dtype) for x in args if isinstance(x, Const)]
    if len(values) == len(args):
        (type,) = result_types(exp)
        assert isinstance(type, Scalar)
        return const(
            (apply_op(exp.op, *values) if isinstance(exp, Apply) else apply_cast(values[0], type)).item(), type
        )
    match exp:
        case Cast(x, to) if x.type is to:
            return x
        case Apply("select", (condition, a, b)) if isinstance(condition, Const) or a == b:
            return b if condition == FALSE else a
        case Apply(op, (a, b)) if is_whole(a, b):
            return _ordered(op, a, b, spans) or _identity(op, a, b)
    return None


def _ordered(op: str, a: Atom, b: Atom, spans: Spans) -> Atom | None:
    x, y = spans[a], spans[b]
    below, above, at_most, at_least = (
        x.high < y.low,
        y.high < x.low,
        x.high <= y.low or a == b,
        y.high <= x.low or a == b,
    )
    match op:
        case "less" if below or at_least:
            return Const(below, BOOL)
        case "less_equal" if at_most or above:
            return Const(at_most, BOOL)
        case "equal" | "not_equal" if below or above or a == b:
            return Const((a == b) == (op == "equal"), BOOL)
        case "minimum" | "maximum" if at_most or at_least:
            return a if at_most == (op == "minimum") else b
    return None


def _identity(op: str, a: Atom, b: Atom) -> Atom | None:
    match op, a, b:
        case ("add" | "bitwise_or" | "bitwise_xor", Const(0), x) | ("multiply", Const(1), x):
            return x
        case "add" | "subtract" | "bitwise_or" | "bitwise_xor" | "left_shift" | "right_shift", x, Const(0):
            return x
        case "multiply" | "floor_divide", x, Const(1):
            return x
        case ("multiply" | "bitwise_and", Const(0) as zero, _) | ("multiply" | "bitwise_and", _, Const(0) as zero):
            return zero
        case ("bitwise_and", Const(True), x) | ("bitwise_and", x, Const(True)):
            return x
        case ("bitwise_or", Const(True) as true, _) | ("bitwise_or", _, Const(True) as true):
            return true
        case "bitwise_and" | "bitwise_or", _, _ if a == b:
            return a
        case "subtract" | "bitwise_xor", _, _ if a == b:
            return const(0, element_of(a))
    return None
