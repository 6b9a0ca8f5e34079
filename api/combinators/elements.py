"""The checks and conversions that the combinators share, which are the same on every device."""

from collections.abc import Sequence

import numpy as np

from soac import trees
from soac.combinators.backend import Backend, Fields, Operator, Value
from soac.ir.frozen import frozen
from soac.ir.types import F16, F32, I64, Scalar
from soac.tracing.locations import located, refusal
from soac.tracing.tracer import Tracer
from soac.tracing.values import WEAK_TYPES, describe, is_numeric, is_weak, promoted, require

_BREADTH = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def rank(x: Value) -> int:
    return 0 if is_weak(x) else int(x.ndim)


def size(backend: Backend, value: Value, what: str) -> Value:
    if not is_numeric(value) or rank(value) or promoted(value).kind not in "iu":
        raise located(TypeError, f"{what} must be an integer, not {describe(value)}")
    require(value >= 0, ValueError, f"{what} cannot be negative, but is {{}}", value)
    return backend.value(value)


def arrays_in(backend: Backend, tree: object, what: str, *, scalars: bool = False) -> list[Value]:
    """The leaves of an array of tuples."""
    found = trees.leaves(tree)
    if not found or not all(is_numeric(x) or hasattr(x, "dtype") for x in found):
        raise refusal(f"{what} must be an array or a tuple of arrays, not {describe(tree)}")
    arrays = list(map(backend.value, found))
    if not scalars and not all(map(rank, arrays)):
        raise refusal(f"{what} must be an array or a tuple of arrays, not {describe(tree)}", "convert with np.asarray")
    return arrays


def common_length(arrays: Fields) -> Value:
    first, *others = (x.shape[0] for x in arrays if rank(x))
    for other in others:
        require(first == other, ValueError, "the arrays must have one length, but have {} and {}", first, other)
    return first


def refuse_rows(arrays: Fields, dimensions: int = 1) -> None:
    for x in arrays:
        if rank(x) > dimensions:
            help = "pass the columns as a tuple of arrays, as in (m[:, 0], m[:, 1])"
            raise refusal(f"the rows of {describe(x)} are not supported as elements here", help)


def index_arrays(backend: Backend, idx: object) -> list[Value]:
    arrays = arrays_in(backend, idx, "idx")
    if any(x.ndim != 1 for x in arrays):
        help = "flatten it outside the function, with idx.ravel(); for a destination of several axes, give a tuple"
        raise refusal(f"idx must hold 1-d arrays, not {describe(idx)}", help)
    if any(x.dtype.kind not in "iu" for x in arrays):
        raise refusal(f"idx must hold integers, not {describe(idx)}", "convert with idx.astype(np.int64)")
    return [backend.cast(x, I64) for x in arrays]


@frozen
class Elements:
    """The type of the elements of an array of tuples."""

    backend: Backend
    structure: object
    types: Sequence[Scalar]

    @staticmethod
    def of(backend: Backend, tree: object, fields: Fields) -> "Elements":
        return Elements(backend, tree, [promoted(x) for x in fields])

    def tree(self, fields: Fields) -> object:
        return trees.with_leaves(self.structure, fields)

    def __str__(self) -> str:
        return trees.outline(self.tree([x.dtype.name for x in self.types]), str)

    def fields(self, tree: object, what: str) -> list[Value]:
        found = trees.matching_leaves(tree, self.structure)
        if found is None or not all(is_numeric(x) or hasattr(x, "dtype") for x in found):
            raise refusal(f"{what} {describe(tree)}, but the elements are {self}")
        return found

    def cast(self, fields: Fields) -> list[Value]:
        return [self.backend.cast(x, type) for x, type in zip(fields, self.types, strict=True)]

    def stored(self, vals: object) -> list[Value]:
        """Values for a destination of this type. As in `np.add.at`, a cast may narrow them but must keep their kind."""
        fields = list(map(self.backend.value, self.fields(vals, "vals is")))
        for x, type in zip(fields, self.types, strict=True):
            if not (promoted(x, type.dtype) is type if is_weak(x) else np.can_cast(x.dtype, type.dtype, "same_kind")):
                help = f"convert first, with vals.astype(np.{type.dtype.name})"
                raise refusal(f"vals is {describe(vals)}, but the elements of dest are {self}", help)
        return self.cast(fields)

    @property
    def widened(self) -> "Elements":
        """float16 accumulates in float32."""
        return Elements(self.backend, self.structure, [F32 if type is F16 else type for type in self.types])

    def operator(self, op: object, ne: object, commutative: bool) -> Operator:
        """An operator on the widened elements."""
        function, wide = np.maximum if op is max else np.minimum if op is min else op, self.widened
        if function is not op and trees.children(self.structure) is not None:
            name = "max" if op is max else "min"
            message = f"{name} as an operator means np.{name}imum, which cannot take elements that are {self}"
            raise refusal(message, f"to compare tuples as Python does, write lambda a, b: {name}(a, b)")
        neutral = [self._neutral(x, type) for x, type in zip(self.fields(ne, "ne is"), self.types, strict=True)]

        def combine(left: Fields, right: Fields) -> Fields:
            return wide._returned(self.backend.call(function, wide.tree(left), wide.tree(right)))

        return Operator(combine, wide.cast(neutral), commutative)

    def _neutral(self, ne: Value, type: Scalar) -> Value:
        if rank(ne):
            raise refusal(f"ne holds {describe(ne)}, but the elements are {self}")
        value = ne if isinstance(ne, Tracer) else _simplest(ne if is_weak(ne) else ne.item(), type)
        kind = promoted(value).kind if isinstance(value, Tracer) else WEAK_TYPES[value.__class__].kind
        if _BREADTH[kind] > _BREADTH[type.kind]:
            shown = f"a run-time {describe(ne)}" if isinstance(ne, Tracer) else ne
            help = "give a neutral element of that type; np.iinfo has the limits of an integer type"
            raise refusal(f"ne is {shown}, which is not a value of {type.dtype.name}", help)
        return self.backend.cast(self.backend.value(value), type)

    def _returned(self, result: object) -> Fields:
        fields = self.fields(result, "the operator returns")
        for x, type in zip(fields, self.types, strict=True):
            if x.__class__ is type.dtype.type:
                continue
            common = promoted(x, type.dtype)
            if rank(x) or (common if is_weak(x) else promoted(x)) is not type:
                first = f"convert first, with xs.astype(np.{common.dtype.name})"
                help = f"convert its result, with np.{type.dtype.name}(...)" if common is type else first
                raise refusal(f"the operator returns {describe(result)}, but the elements are {self}", help)
        return self.cast(list(map(self.backend.value, fields)))


def _simplest(number: complex, type: Scalar) -> complex:
    """A number as one of a narrower kind, where the type needs that and nothing is lost."""
    if type.kind != "c" and isinstance(number, complex) and not number.imag:
        number = number.real
    if type.kind in "biu" and isinstance(number, float) and number.is_integer():
        number = int(number)
    return bool(number) if type.kind == "b" and number in (0, 1) else number
