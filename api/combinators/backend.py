"""What a combinator needs from the device that it runs on."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from soac.ir.frozen import frozen
from soac.ir.types import Scalar

Value: TypeAlias = Any
"""A tracer or, on the `python` device, a NumPy array or a number. They share operators, `.shape` and `.dtype`."""

Function: TypeAlias = Callable[..., Any]
"""A function of the user's."""

Fields: TypeAlias = Sequence[Value]
"""The leaves of an element, or the arrays that hold those of every element."""


@frozen
class Operator:
    combine: Callable[[Fields, Fields], Fields]
    neutral: Fields
    """For a field that is a row, a scalar here stands for each of its cells."""
    shapes: Sequence[Fields]
    commutative: bool = False


Give: TypeAlias = Callable[[Fields, Fields], None]
"""Takes indices for a destination's first axes, and the values to combine into what lies there."""


Runs: TypeAlias = tuple[Value, Callable[[Value], Fields]]
"""Runs of some sizes, end to end: their total, and for a place among them, which run it is in and how far."""

MOST_RUNS = 2**32
"""A run's number is stored at each of its places, so its width sets the speed."""


class NoElements(Exception):
    """There is no element to call a function on, so plain Python cannot tell the type of its result."""


class Backend(Protocol):
    """All that is passed here has been checked: lengths agree, sizes are not negative, and types match."""

    def value(self, x: object) -> Value:
        """A number or an array as this backend holds it."""

    def cast(self, x: Value, to: Scalar) -> Value: ...

    def call(self, function: object, *args: object) -> object:
        """Call a function of the user's."""

    def element(self, array: Value, i: Value) -> Value: ...

    def tabulate(self, shape: Fields, function: Callable[..., object]) -> object:
        """A tree of arrays, from a function of the indices that gives a tree of scalars and rows."""

    def indices(self, n: Value) -> Value: ...

    def full(self, shape: Fields, x: Value) -> Value: ...

    def reduce(self, op: Operator, arrays: Fields) -> Fields: ...

    def scan(self, op: Operator, arrays: Fields, exclusive: bool, reverse: bool) -> Fields: ...

    def segmented_scan(self, op: Operator, flags: Value, arrays: Fields) -> Fields: ...

    def segmented_reduce(self, op: Operator, offsets: Value, arrays: Fields) -> Fields:
        """There is at least one offset, but their values are still to be checked, with `check_segment`."""

    def update(self, dest: Fields, op: Operator | None, indices: Fields, values: Fields) -> Fields:
        """Copies of `dest` with values, which may be scalars, combined in, or written if there is no operator."""

    def accumulate(self, dest: Fields, op: Operator, n: Value, step: Callable[[Value, Give], None]) -> Fields:
        """Copies of `dest` with what `step(i, give)` gives for each `i < n` combined in."""

    def filter(self, flags: Value, arrays: Fields) -> Fields: ...

    def sort(self, keys: Fields, arrays: Fields, descending: bool) -> Fields:
        """The first key counts most, and so does the first cell of a key that is a row."""

    def spread(self, sizes: Value) -> Runs:
        """The sum of the sizes is still to be checked, with `check_total`."""
