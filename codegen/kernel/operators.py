"""Operators as the kernel builder sees them: functions that emit the code to combine two rows of fields."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from soac.codegen.code import Code
from soac.codegen.imp import FALSE, TRUE, Exp, lit, select
from soac.codegen.values import Value
from soac.ir.types import Scalar

Combine: TypeAlias = Callable[[Value, Value], Value]


def plus(left: Value, right: Value) -> Value:
    return tuple(a + b for a, b in zip(left, right, strict=True))


def flipped(combine: Combine) -> Combine:
    return lambda left, right: combine(right, left)


def optional(code: Code, combine: Combine) -> Combine:
    """The operator on values that may be absent, as a leading `bool` says.

    Folds start absent, not from the user's neutral element, which is thus combined once and never with itself.
    """

    def lifted(left: Value, right: Value) -> Value:
        present = code.let(left[0] | right[0], "present")
        result = code.variables([select(left[0], a, b) for a, b in zip(left[1:], right[1:], strict=True)], "either")
        with code.when(left[0] & right[0]):
            code.set_all(result, combine(left[1:], right[1:]))
        return (present, *result)

    return lifted


class Fold:
    """A running fold, which is absent until something is added. `value` is a row for an `optional` operator."""

    def __init__(self, code: Code, combine: Combine, types: Sequence[Scalar], hint: str = "total") -> None:
        self._code, self._combine = code, optional(code, combine)
        self.value = (code.variable(FALSE, f"has_{hint}"), *code.variables([lit(0, type) for type in types], hint))

    def add(self, value: Value, present: Exp = TRUE) -> None:
        self._code.set_all(self.value, self._combine(self.value, (present, *value)))
