"""Arrays repeated, whole or element by element."""

from collections.abc import Sequence

import numpy as np

from soac.combinators.checks import check_total
from soac.combinators.traced import nodes
from soac.ir.nodes import Hist
from soac.ir.types import I64, Atom, const
from soac.routines.operands import Array, array, one_axis
from soac.routines.padding import Move, moved, unless_inside
from soac.routines.reshaping import flat, with_axes
from soac.rules.arrays import full
from soac.rules.shapes import broadcast_to, flat_index, product, shape_for, sizes_of
from soac.tracing.layouts import laid_out
from soac.tracing.locations import located
from soac.tracing.sizes import ONE, ZERO
from soac.tracing.table import rule
from soac.tracing.trace import current, op
from soac.tracing.tracer import ScalarTracer, Tracer, View
from soac.tracing.values import as_ndarray, body_over, cast, copied, describe, require


@rule(np.tile)
def _tile(A: object, reps: object) -> Array:
    counts, x = sizes_of(reps), array(A)
    x, counts = with_axes(x, range(len(counts) - x.ndim)), (ONE,) * (x.ndim - len(counts)) + counts
    sizes = list(map(product, zip(x.sizes, counts, strict=True)))

    def wrapping(size: Atom, count: Atom) -> Move:
        return lambda i: i if count == ONE else ZERO if size == ONE else op("remainder", i, size)

    return as_ndarray(copied(moved(x, sizes, list(map(wrapping, x.sizes, counts)))))


@rule(np.repeat, np.ndarray.repeat)
def _repeat(a: object, repeats: object, axis: object = None) -> Array:
    x, counts = array(a), array(repeats)
    x = flat(x) if axis is None or not x.ndim else x
    k = one_axis(0 if axis is None else axis, x.ndim)
    if counts.ndim > 1:
        raise located(ValueError, f"repeats must be a number or a 1-d array, not {describe(counts)}")
    if not np.can_cast(counts.dtype, np.int64) and counts.ndim:
        raise located(TypeError, f"repeats must be integers within int64, not {counts.dtype}")
    counts = cast(counts, I64)
    size, source = _by_counts(broadcast_to(counts, [x.sizes[k]])) if counts.ndim else _evenly(x.sizes[k], counts)
    moves = [source if j == k else lambda i: i for j in range(x.ndim)]
    return laid_out(copied(moved(x, [*x.sizes[:k], size, *x.sizes[k + 1 :]], moves)))


def _evenly(size: Atom, times: Tracer) -> tuple[Atom, Move]:
    (count,) = sizes_of(times)
    return product([size, count]), lambda i: ZERO if size == ONE else op("floor_divide", i, count)


def _by_counts(counts: Array) -> tuple[Atom, Move]:
    """An element comes from the position that counts the runs which end at it or before."""
    trace = current()
    require(np.min(counts, initial=0) >= 0, ValueError, "repeats cannot be negative")
    check_total(np.sum(counts, dtype=np.float64))  # In floats, since integers could wrap around.
    (total,), ends = sizes_of(np.sum(counts)), array(np.cumsum(counts))
    adding = trace.monoid([ZERO], lambda a, b: [op("add", a, b)], commutative=True)
    marks = body_over(ends.sizes, lambda index: [ends.read(index), ONE])
    (ended,) = nodes.emit(Hist(ends.sizes, marks, nodes.variables([full(ScalarTracer(total), 0)]), adding))
    sources: Array = np.cumsum(ended)
    return total, lambda i: sources.read([i])


@rule(np.resize)
def _resize(a: object, new_shape: object) -> Array:
    x, sizes = flat(a), shape_for(new_shape)
    (size,), zero = x.sizes, const(0, x.element)

    def at(index: Sequence[Atom]) -> Atom:
        i = op("remainder", flat_index(index, sizes), size)
        return unless_inside(i, size, lambda: x.read([i]), lambda: zero)

    return laid_out(as_ndarray(copied(View(x.element, sizes, at))))
