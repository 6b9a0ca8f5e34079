"""The combinators as nodes of the IR."""

from collections.abc import Callable, Sequence

from soac import trees
from soac.combinators.backend import Fields, Operator
from soac.ir.nodes import Exp, Hist, Lambda, Monoid, Reduce, Scan, Scatter
from soac.ir.types import I64, Atom, Scalar, Var
from soac.rules.arrays import full
from soac.tracing import calls, values
from soac.tracing.failures import Raised
from soac.tracing.locations import refusal
from soac.tracing.trace import current
from soac.tracing.tracer import ScalarTracer, Tracer, View
from soac.tracing.values import as_tracer, describe, from_atom, is_numeric, own, scalar, whole


def _sizes(shape: Fields) -> tuple[Atom, ...]:
    return tuple(scalar(as_tracer(size), I64) for size in shape)


def _reading(arrays: Sequence[Tracer]) -> tuple[tuple[Atom, ...], Lambda]:
    """The shape and body of a combinator whose elements lie in these arrays. A scalar is the same at every index."""
    sizes = arrays[0].sizes
    return sizes, values.body_over(sizes, lambda index: [x.read(index[: x.ndim]) for x in arrays])


def _monoid(op: Operator) -> Monoid:
    def combine(*atoms: Atom) -> list[Atom]:
        fields, half = list(map(ScalarTracer, atoms)), len(op.neutral)
        return [x.read(()) for x in op.combine(fields[:half], fields[half:])]

    return current().monoid([x.read(()) for x in op.neutral], combine, op.commutative)


def _emit(exp: Exp) -> Fields:
    return [own(from_atom(x)) for x in current().emit(exp)]


class Traced:
    def value(self, x: object) -> Tracer:
        return as_tracer(x)

    def cast(self, x: Tracer, to: Scalar) -> Tracer:
        return x if x.element is to and not x.weak else values.copied(values.cast(x, to))

    def call(self, function: object, *args: object) -> object:
        try:
            return calls.call(function, *args)
        except Raised:
            raise refusal("the function raises on every path, so its result has no type") from None

    def element(self, array: Tracer, i: Tracer) -> Tracer:
        row = View(array.element, array.sizes[1:], lambda index: array.read([i.read(()), *index]))
        return row if row.sizes else ScalarTracer(row.read(()))

    def tabulate(self, shape: Fields, function: Callable[..., object]) -> object:
        outline: list[object] = []

        def at(index: Sequence[Atom]) -> list[Atom]:
            outline.append(result := function(*map(ScalarTracer, index)))
            if not all(is_numeric(x) and not as_tracer(x).sizes for x in trees.leaves(result)):
                help = "return scalars, or tuples of them; for an array, tabulate over one more axis"
                raise refusal(f"a function that returns {describe(result)} for each element is not supported", help)
            return [whole(as_tracer(x)) for x in trees.leaves(result)]

        arrays = values.tabulate(_sizes(shape), at)
        return trees.with_leaves(outline[0], arrays)

    def indices(self, n: object) -> Tracer:
        return values.tabulate(_sizes([n]), lambda index: index)[0]

    def full(self, shape: Fields, x: Tracer) -> Tracer:
        return full(tuple(shape), x)

    def reduce(self, op: Operator, arrays: Fields) -> Fields:
        return _emit(Reduce(*_reading(arrays), _monoid(op)))

    def scan(self, op: Operator, arrays: Fields, exclusive: bool, reverse: bool) -> Fields:
        monoid = _monoid(op)
        return _emit(Scan(*_reading(arrays), monoid, current().plain_post(monoid), exclusive, reverse))

    def update(self, dest: Fields, op: Operator | None, indices: Fields, values: Fields) -> Fields:
        arrays = tuple(x for x in map(whole, dest) if isinstance(x, Var))
        sizes, body = _reading([*indices, *values])
        return _emit(Scatter(sizes, body, arrays) if op is None else Hist(sizes, body, arrays, _monoid(op)))
