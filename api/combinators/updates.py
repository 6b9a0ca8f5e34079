"""The combinators that put values where their indices say."""

from soac import trees
from soac.combinators.backend import Backend, Fields, Function, Give, Value
from soac.combinators.calling import ACCUMULATOR, backend, combinator, updating
from soac.combinators.checks import (
    arrays_in,
    check_callable,
    check_integer,
    check_shape,
    common_length,
    elements_at,
    index_arrays,
    rank,
    size,
)
from soac.combinators.elements import Elements
from soac.ir.frozen import frozen
from soac.ir.types import I64
from soac.tracing.locations import refusal


def _bins(on: Backend, dest: object, arrays: Fields, axes: int) -> Elements:
    """What a destination holds at an index of its first axes."""
    if (fewest := min(map(rank, arrays))) < axes:
        raise refusal(f"there are indices for {axes} axes, but dest has {fewest}")
    message = "the arrays of dest must have one shape, but have sizes {} and {}"
    for x in arrays[1:]:
        check_shape(arrays[0].shape[:axes], x.shape[:axes], message)
    return Elements.of(on, dest, arrays, axes)


def _updates(on: Backend, dest: object, idx: object, vals: object) -> tuple[Elements, Fields, Fields, Fields]:
    """The type of the bins, and the arrays of the destination, the indices and the values."""
    arrays, indices = arrays_in(on, dest, "dest"), index_arrays(on, idx)
    elements = _bins(on, dest, arrays, len(indices))
    values = elements.stored(vals, "vals", 1)
    common_length([*indices, *values])
    return elements, arrays, indices, values


@combinator
def hist(op: Function, ne: object, bins: object, idx: object, vals: object) -> object:
    """Combine each value into the bin that its index names. `op` must be commutative too.

    An index outside `0 <= i < bins` is ignored. `vals` may be a scalar, which then counts for every index.
    """
    on = backend()
    length, values = size(on, bins, "bins"), arrays_in(on, vals, "vals", scalars=True)
    indices, elements = index_arrays(on, idx), Elements.of(on, vals, values)
    if len(indices) > 1:
        raise refusal(f"idx has {len(indices)} arrays, but the bins have one axis", "use soac.reduce_by_index")
    common_length([*indices, *values])
    operator = elements.operator(op, ne, True)
    dest = [on.full([length, *sizes], x) for x, sizes in zip(operator.neutral, operator.shapes, strict=True)]
    return elements.narrowed(on.update(dest, operator, indices, elements.widened.cast(values)))


@combinator
def reduce_by_index(dest: object, op: Function, ne: object, idx: object, vals: object) -> object:
    """`hist` on top of a copy of `dest`. For several dimensions, `idx` is a tuple of arrays."""
    on = backend()
    elements, arrays, indices, values = _updates(on, dest, idx, vals)
    operator, wide = elements.operator(op, ne, True), elements.widened
    return elements.narrowed(on.update(wide.cast(arrays), operator, indices, wide.cast(values)))


@combinator
def scatter(dest: object, idx: object, vals: object) -> object:
    """A copy of `dest` with each value written at its index. Outside indices are ignored; among duplicates any wins."""
    on = backend()
    elements, arrays, indices, values = _updates(on, dest, idx, vals)
    return elements.tree(on.update(arrays, None, indices, values))


@frozen
class Accumulator:
    """What the function of `accumulate` is given. It can be added to, but not read."""

    _bins: Elements
    _arrays: Fields
    _give: Give

    def update(self, i: object, v: object) -> None:
        """Combine `v` into `dest[i]`. `i` is a tuple for several axes, and is ignored if it lies outside."""
        if ACCUMULATOR.get() is not self:
            help = "update it in f or in a helper, under loops and branches, but not inside another combinator"
            raise refusal("an accumulator can be updated only by the function that it was given to", help)
        on, index = self._bins.backend, trees.leaves(i)
        for x in index:
            check_integer(x, "an index")
        if len(index) > (axes := rank(self._arrays[0]) - len(self._bins.shapes[0])):
            raise refusal(f"there are indices for {len(index)} axes, but the bins of dest have {axes}")
        elements = Elements.of(on, self._bins.structure, self._arrays, len(index))
        values = elements.widened.cast(elements.stored(v, "v", 0))
        self._give([on.cast(on.value(x), I64) for x in index], values)


@combinator
def accumulate(dest: object, op: Function, ne: object, f: Function, *xs: object) -> object:
    """A copy of `dest` into which `f(acc, *x)`, for each element, combines values with `acc.update(i, v)`.

    `f` may update any number of times, in loops and branches. `op` must be commutative too.
    """
    on = backend()
    check_callable(f, "soac.accumulate(dest, op, ne, f, xs)")
    arrays, (n, at) = arrays_in(on, dest, "dest"), elements_at(on, xs, "each argument after f")
    neutral = Elements.of(on, dest, arrays).fields(ne, "ne is")
    # The operator takes the smallest elements that the arrays and `ne` allow: as a rule, scalars.
    axes = max(1, min(rank(x) - rank(y) for x, y in zip(arrays, neutral, strict=True)))
    bins = _bins(on, dest, arrays, axes)

    def step(i: Value, give: Give) -> None:
        accumulator = Accumulator(bins, arrays, give)
        with updating(accumulator):
            on.call(f, accumulator, *at(i))

    return bins.narrowed(on.accumulate(bins.widened.cast(arrays), bins.operator(op, ne, True), n, step))
