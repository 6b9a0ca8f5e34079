"""The type of a combinator's elements, which its operator, neutral element and values must have on every device."""

from collections.abc import Sequence

import numpy as np

from soac import trees
from soac.combinators.backend import Backend, Fields, Operator, Value
from soac.combinators.checks import arrays_in, check_shape, common_length, rank, shape
from soac.ir.frozen import frozen
from soac.ir.types import F16, F32, Scalar
from soac.tracing.locations import refusal
from soac.tracing.tracer import Tracer
from soac.tracing.values import WEAK_TYPES, describe, is_numeric, is_weak, promoted

_BREADTH = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


@frozen
class Elements:
    """The type of the elements of an array of tuples."""

    backend: Backend
    structure: object
    types: Sequence[Scalar]
    shapes: Sequence[Fields]
    """Of each field: empty for a scalar, and else that of a row."""

    @staticmethod
    def of(backend: Backend, tree: object, fields: Fields, axes: int = 1) -> "Elements":
        """What is left of some arrays once their first `axes` are indexed."""
        return Elements(backend, tree, [promoted(x) for x in fields], [shape(x)[axes:] for x in fields])

    def tree(self, fields: Fields) -> object:
        return trees.with_leaves(self.structure, fields)

    def narrowed(self, fields: Fields) -> object:
        """What an operator on the widened elements has computed, as a result."""
        return self.tree(self.cast(fields))

    def __str__(self) -> str:
        kinds = [f"{len(sizes)}-d rows of " * bool(sizes) for sizes in self.shapes]
        return trees.outline(self.tree([kind + x.dtype.name for kind, x in zip(kinds, self.types, strict=True)]), str)

    def fields(self, tree: object, what: str) -> list[Value]:
        found = trees.matching_leaves(tree, self.structure)
        if found is None or not all(is_numeric(x) or hasattr(x, "dtype") for x in found):
            raise refusal(f"{what} {describe(tree)}, but the elements are {self}")
        return found

    def cast(self, fields: Fields) -> list[Value]:
        return [self.backend.cast(x, type) for x, type in zip(fields, self.types, strict=True)]

    def stored(self, vals: object, what: str, axes: int) -> list[Value]:
        """Values for a destination of this type: scalars, or elements along `axes` first axes.

        As in `np.add.at`, a cast may narrow them but must keep their kind.
        """
        fields = list(map(self.backend.value, self.fields(vals, f"{what} is")))
        mismatch = f"{what} is {describe(vals)}, but the elements of dest are {self}"
        for x, type, sizes in zip(fields, self.types, self.shapes, strict=True):
            if not (promoted(x, type.dtype) is type if is_weak(x) else np.can_cast(x.dtype, type.dtype, "same_kind")):
                raise refusal(mismatch, f"convert first, with {what}.astype(np.{type.dtype.name})")
            if rank(x) not in (0, axes + len(sizes)):
                raise refusal(mismatch, "give an index for each axis of dest, or whole rows as values")
            if rank(x):
                check_shape(shape(x)[axes:], sizes, "rows of size {} cannot update rows of size {}")
        return self.cast(fields)

    @property
    def widened(self) -> "Elements":
        """float16 accumulates in float32."""
        types = [F32 if type is F16 else type for type in self.types]
        return Elements(self.backend, self.structure, types, self.shapes)

    def operator(self, op: object, ne: object, commutative: bool) -> Operator:
        """An operator on the widened elements."""
        function, wide = np.maximum if op is max else np.minimum if op is min else op, self.widened
        if function is not op and trees.children(self.structure) is not None:
            name = "max" if op is max else "min"
            message = f"{name} as an operator means np.{name}imum, which cannot take elements that are {self}"
            raise refusal(message, f"to compare tuples as Python does, write lambda a, b: {name}(a, b)")
        neutral = list(map(self._neutral, self.fields(ne, "ne is"), self.types, self.shapes))

        def combine(left: Fields, right: Fields) -> Fields:
            return wide._returned(self.backend.call(function, wide.tree(left), wide.tree(right)))

        return Operator(combine, wide.cast(neutral), self.shapes, commutative)

    def _neutral(self, ne: Value, type: Scalar, sizes: Fields) -> Value:
        if rank(ne) not in (0, len(sizes)):
            raise refusal(f"ne holds {describe(ne)}, but the elements are {self}")
        if rank(ne):
            check_shape(shape(ne), sizes, "ne has size {}, but the rows have size {}")
        is_known = not (rank(ne) or isinstance(ne, Tracer))
        value = _simplest(ne if is_weak(ne) else ne.item(), type) if is_known else ne
        kind = WEAK_TYPES[value.__class__].kind if is_known else promoted(value).kind
        if _BREADTH[kind] > _BREADTH[type.kind]:
            shown = ne if is_known else describe(ne) if rank(ne) else f"a run-time {describe(ne)}"
            help = "give a neutral element of that type; np.iinfo has the limits of an integer type"
            raise refusal(f"ne is {shown}, which is not a value of {type.dtype.name}", help)
        return self.backend.cast(self.backend.value(value), type)

    def _returned(self, result: object) -> Fields:
        fields = self.fields(result, "the operator returns")
        for x, type, sizes in zip(fields, self.types, self.shapes, strict=True):
            if x.__class__ is type.dtype.type and not sizes:
                continue
            common = promoted(x, type.dtype)
            if rank(x) != len(sizes):
                raise refusal(f"the operator returns {describe(result)}, but the elements are {self}")
            if (common if is_weak(x) else promoted(x)) is not type:
                first = f"convert first, with xs.astype(np.{common.dtype.name})"
                help = f"convert its result, with np.{type.dtype.name}(...)" if common is type else first
                raise refusal(f"the operator returns {describe(result)}, but the elements are {self}", help)
            check_shape(shape(x), sizes, "the operator returns a row of size {}, but the rows have size {}")
        return self.cast(list(map(self.backend.value, fields)))


def _simplest(number: complex, type: Scalar) -> complex:
    """A number as one of a narrower kind, where the type needs that and nothing is lost."""
    if type.kind != "c" and isinstance(number, complex) and not number.imag:
        number = number.real
    if type.kind in "biu" and isinstance(number, float) and number.is_integer():
        number = int(number)
    return bool(number) if type.kind == "b" and number in (0, 1) else number


def operands(backend: Backend, xs: object) -> tuple[Elements, Fields]:
    """The type of the elements that an operator is to fold, and their arrays, widened."""
    arrays = arrays_in(backend, xs, "xs")
    common_length(arrays)
    elements = Elements.of(backend, xs, arrays)
    return elements, elements.widened.cast(arrays)
