"""The least and greatest values of integers, so that `len(x) - 1` or `x[0]` carries no check that cannot fail."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from soac.ir.types import FALSE, TRUE, Atom, Const, Scalar


class Span(NamedTuple):
    low: int
    high: int

    @staticmethod
    @functools.cache
    def of(type: Scalar) -> "Span":
        if type.kind == "b":
            return Span(0, 1)
        limits = np.iinfo(type.dtype)
        return Span(limits.min, limits.max)

    def within(self, other: "Span") -> bool:
        return other.low <= self.low and self.high <= other.high

    def union(self, other: "Span") -> "Span":
        return Span(min(self.low, other.low), max(self.high, other.high))


SIZE = Span(0, 2**56)
"""No memory holds a longer array."""

_MONOTONE: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "maximum": max,
    "minimum": min,
}


def exact_span(op: str, operands: Sequence[Span]) -> Span | None:
    """The span of an operation's result, were it not to wrap around."""
    if op == "select":
        return operands[1].union(operands[2])
    if op == "remainder" and operands[1].low > 0:
        return Span(0, operands[1].high - 1)
    function = operator.floordiv if op == "floor_divide" and operands[1].low > 0 else _MONOTONE.get(op)
    if function is None:
        return None
    corners = list(itertools.starmap(function, itertools.product(*operands)))
    return Span(min(corners), max(corners))


def settled(op: str, args: Sequence[Atom], spans: Sequence[Span]) -> Atom | None:
    """The result of an operation on integers or booleans, where their spans give it away."""
    if len(args) != 2:
        return None
    a, b = spans
    apart = a.high < b.low or b.high < a.low
    match op:
        case "less" if a.high < b.low or a.low >= b.high:
            return TRUE if a.high < b.low else FALSE
        case "less_equal" if a.high <= b.low or a.low > b.high:
            return TRUE if a.high <= b.low else FALSE
        case "equal" | "not_equal" if apart or args[0] == args[1]:
            return TRUE if apart == (op == "not_equal") else FALSE
        case "maximum" if a.high <= b.low or b.high <= a.low:
            return args[a.high <= b.low]
        case "minimum" if a.high <= b.low or b.high <= a.low:
            return args[b.high <= a.low]
        case "bitwise_and" | "bitwise_or":
            for this, other in (args, args[::-1]):
                if isinstance(this, Const) and this.type.kind == "b":
                    return other if this.value == (op == "bitwise_and") else this
        case "add" | "subtract" if b == (0, 0):
            return args[0]
        case "multiply" | "floor_divide" if b == (1, 1):
            return args[0]
    return None
