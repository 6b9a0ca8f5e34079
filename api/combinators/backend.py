"""What a combinator needs from the device that it runs on."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from soac.ir.frozen import frozen
from soac.ir.types import Scalar

Value: TypeAlias = Any
"""A tracer or, on the `python` device, a NumPy array or a number. They share operators, `.shape` and `.dtype`."""

Fields: TypeAlias = Sequence[Value]
"""The leaves of an element, or the arrays that hold those of every element."""


@frozen
class Operator:
    combine: Callable[[Fields, Fields], Fields]
    neutral: Fields
    commutative: bool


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
        """A tree of arrays, from a function of the indices that gives a tree of scalars."""

    def indices(self, n: Value) -> Value: ...

    def full(self, shape: Fields, x: Value) -> Value: ...

    def reduce(self, op: Operator, arrays: Fields) -> Fields: ...

    def scan(self, op: Operator, arrays: Fields, exclusive: bool, reverse: bool) -> Fields: ...

    def update(self, dest: Fields, op: Operator | None, indices: Fields, values: Fields) -> Fields:
        """Copies of `dest` with values, which may be scalars, combined in, or written if there is no operator."""
