"""The least and greatest values of integers, so that `len(x) - 1` or `x[0]` carries no check that cannot fail."""

import functools
import itertools
import operator
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from soac.ir.nodes import Apply, Cast, Exp
from soac.ir.types import Atom, Const, Scalar, Var, element_of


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
    if op == "remainder" and operands[1].low >= 0:
        return Span(0, max(operands[1].high - 1, 0))
    if op == "bitwise_and" and (masks := [x.high for x in operands if x.low >= 0]):
        return Span(0, min(masks))
    function = operator.floordiv if op == "floor_divide" and operands[1].low > 0 else _MONOTONE.get(op)
    if function is None:
        return None
    corners = list(itertools.starmap(function, itertools.product(*operands)))
    return Span(min(corners), max(corners))


def is_whole(*atoms: Atom) -> bool:
    """Whether these are all integers or booleans, and so have spans."""
    return all(element_of(x).kind in "biu" for x in atoms)


class Spans:
    """What is known of the integers and booleans bound so far."""

    def __init__(self) -> None:
        self.known: ChainMap[Atom, Span] = ChainMap()

    def __getitem__(self, x: Atom) -> Span:
        if isinstance(x, Const):
            return Span(int(x.value), int(x.value))
        return self.known.get(x) or Span.of(element_of(x))

    def __setitem__(self, x: Atom, span: Span) -> None:
        self.known[x] = span

    def learn(self, target: Var, exp: Exp) -> bool:
        """Note the span of a result, and say whether it is known not to have wrapped around."""
        found = None
        if isinstance(exp, Cast) and is_whole(target, exp.value):
            found = self[exp.value]
        elif isinstance(exp, Apply) and is_whole(target, *exp.args):
            found = exact_span(exp.op, [self[x] for x in exp.args])
        if found is None or not found.within(Span.of(element_of(target))):
            return False
        self[target] = found
        return True
