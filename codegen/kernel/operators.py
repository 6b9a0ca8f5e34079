"""Operators as the kernel builder sees them: functions that emit the code to combine two rows of fields."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from soac.codegen.code import Code
from soac.codegen.imp import FALSE, lit, select
from soac.codegen.values import Value
from soac.ir.types import Scalar

Combine: TypeAlias = Callable[[Value, Value], Value]


def flipped(combine: Combine) -> Combine:
    return lambda left, right: combine(right, left)


def optional(code: Code, combine: Combine) -> Combine:
    """The operator on values that may be absent, as a leading `bool` says.

    Folds start from `absent`, not from the user's neutral element, which is so combined once and never with itself.
    """

    def lifted(left: Value, right: Value) -> Value:
        present = code.let(left[0] | right[0], "present")
        result = code.variables([select(left[0], a, b) for a, b in zip(left[1:], right[1:], strict=True)], "either")
        with code.when(left[0] & right[0]):
            code.set_all(result, combine(left[1:], right[1:]))
        return (present, *result)

    return lifted


def absent(types: Sequence[Scalar]) -> Value:
    return (FALSE, *(lit(0, type) for type in types))
