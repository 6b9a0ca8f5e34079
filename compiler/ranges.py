"""The intervals that integers lie in, which is what proves bounds checks away."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from soac.ir.nodes import Apply, Cast, Exp
from soac.ir.types import Atom, Const, Scalar, Var, element_of

LARGEST_SIZE = 2**62
"""No array that fits in memory, and no loop that ends, is longer."""


class Range(NamedTuple):
    """The integers from `low` to `high`, both included."""

    low: int
    high: int

    @staticmethod
    def of(type: Scalar) -> "Range":
        limits = np.iinfo(type.dtype) if type.kind in "iu" else None
        return Range(limits.min, limits.max) if limits else Range(0, 1)

    def covers(self, other: "Range") -> bool:
        return self.low <= other.low and other.high <= self.high


class Ranges:
    """What is known of the integer variables bound so far."""

    def __init__(self) -> None:
        self._ranges: ChainMap[Atom, Range] = ChainMap()
        self._below: ChainMap[Atom, Atom] = ChainMap()
        """For some, a variable that is greater."""

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget afterwards what is learnt inside."""
        self._ranges, self._below = self._ranges.new_child(), self._below.new_child()
        yield
        self._ranges, self._below = self._ranges.parents, self._below.parents

    def __getitem__(self, x: Atom) -> Range:
        if isinstance(x, Const):
            return Range(int(x.value), int(x.value))
        return self._ranges.get(x) or Range.of(element_of(x))

    def learn_size(self, size: Var) -> None:
        self._ranges[size] = Range(0, LARGEST_SIZE)

    def learn_index(self, index: Var, size: Atom) -> None:
        self._ranges[index] = Range(0, max(min(self[size].high, LARGEST_SIZE) - 1, 0))
        self._below[index] = size

    def learn(self, target: Var, exp: Exp) -> None:
        type = element_of(target)
        match exp:
            case Cast(x) if type.kind in "iu" and element_of(x).kind in "biu":
                found: Range | None = self[x]
            case Apply(op, args) if type.kind in "iu" and element_of(args[-1]) is type:
                found = _result(op, [self[x] for x in args])
            case _:
                return
        if not found or not Range.of(type).covers(found):
            return
        self._ranges[target] = found
        match exp:
            case Apply("subtract", (x, less)) if x in self._below and self[less].low >= 0:
                self._below[target] = self._below[x]

    def assume(self, condition: Exp | None, holds: bool) -> None:
        """Narrow the operands of a comparison whose outcome is known."""
        if not isinstance(condition, Apply) or element_of(condition.args[0]).kind not in "iu":
            return
        match condition.op, holds, condition.args:
            case ("less", True, (a, b)) | ("less_equal", False, (b, a)):
                self._order(a, b, gap=1)
                self._below.setdefault(a, b)
            case ("less_equal", True, (a, b)) | ("less", False, (b, a)):
                self._order(a, b, gap=0)
            case ("not_equal", True, (a, b)) | ("equal", False, (a, b)):
                for low, high in ((a, b), (b, a)):
                    if self[low].high <= self[high].low:
                        self._order(low, high, gap=1)

    def _order(self, low: Atom, high: Atom, gap: int) -> None:
        a, b = self[low], self[high]
        if a.low + gap <= b.high:
            self._ranges[low] = Range(a.low, min(a.high, b.high - gap))
            self._ranges[high] = Range(max(b.low, a.low + gap), b.high)

    def less(self, a: Atom, b: Atom) -> bool | None:
        """Whether `a < b`, if that is known."""
        if self[a].high < self[b].low or self._below.get(a) == b:
            return True
        if self[a].low >= self[b].high or a == b or self._below.get(b) == a:
            return False
        return None


def _result(op: str, args: Sequence[Range]) -> Range | None:
    """The range of an operation on unbounded integers."""
    match op, args:
        case "add", (a, b):
            return Range(a.low + b.low, a.high + b.high)
        case "subtract", (a, b):
            return Range(a.low - b.high, a.high - b.low)
        case "multiply", (a, b):
            corners = [x * y for x in a for y in b]
            return Range(min(corners), max(corners))
        case "maximum", (a, b):
            return Range(*map(max, a, b))
        case "minimum", (a, b):
            return Range(*map(min, a, b))
        case "select", (_, a, b):
            return Range(min(a.low, b.low), max(a.high, b.high))
        case "floor_divide", (a, b) if b.low > 0:
            return Range(min(a.low // b.low, 0), max(a.high // b.low, 0))
        case "remainder", (_, b) if b.low >= 0:
            return Range(0, max(b.high - 1, 0))
        case "bitwise_and", (a, b) if max(a.low, b.low) >= 0:
            return Range(0, min(x.high for x in (a, b) if x.low >= 0))
    return None
