"""Arrays rolled and padded. Each is a map that finds where an element comes from.

Away from the edges that is the element's own index, moved by a constant. The test for it is kept in a form that the
CPU's inner loop makes once for each vector, and any division stays behind it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from soac.ir.types import TRUE, Atom, Const, const
from soac.routines.joining import joined, one_of
from soac.routines.operands import Array, array, as_array, constant, only
from soac.routines.reshaping import flat, regrouped
from soac.rules.shapes import broadcast_to, integer, listed, sizes_of
from soac.tracing.layouts import laid_after, laid_like, laid_out
from soac.tracing.locations import located
from soac.tracing.sizes import ZERO, check_room
from soac.tracing.table import rule
from soac.tracing.trace import current, op
from soac.tracing.tracer import ScalarTracer, Tracer, View
from soac.tracing.values import as_ndarray, as_tracer, cast, copied

_NARROW = 3

Move = Callable[[Atom], Atom]
"""From a position along an axis of the result to one of the source."""


def moved(x: Tracer, sizes: Sequence[Atom], moves: Sequence[Move]) -> Tracer:
    return View(x.element, sizes, lambda index: x.read([move(i) for move, i in zip(moves, index, strict=True)]))


def _rotation(size: Atom, shift: Atom) -> Move:
    """The shift is taken the short way round, so that few elements wrap."""

    def raised(i: Atom) -> Atom:
        return op("select", op("less", i, 0), op("add", i, size), i)

    def lowered(i: Atom) -> Atom:
        return op("select", op("less", i, size), i, op("subtract", i, size))

    if shift == ZERO:
        return lambda i: i
    if isinstance(shift, Const):
        steps = op("remainder", abs(shift.value), size)
        return lambda i: raised(op("subtract", i, steps)) if shift.value > 0 else lowered(op("add", i, steps))
    ahead = op("remainder", shift, size)
    steps = op("select", op("less", op("add", ahead, ahead), size), ahead, op("subtract", ahead, size))
    return lambda i: lowered(raised(op("subtract", i, steps)))


@rule(np.roll)
def _roll(a: object, shift: object, axis: object = None) -> Array:
    x = array(a)
    if axis is None and x.ndim != 1:
        return laid_out(as_ndarray(copied(regrouped(_roll(flat(x), shift), x.sizes))))
    shifts = [integer(k, "a shift") for k in listed(shift)]
    axes = list(normalize_axis_tuple(0 if axis is None else constant(axis, "axis"), x.ndim, None, True))
    shifts, axes = shifts * (len(axes) if len(shifts) == 1 else 1), axes * (len(shifts) if len(axes) == 1 else 1)
    if len(shifts) != len(axes):
        raise located(ValueError, f"there are {len(shifts)} shifts for {len(axes)} axes")
    totals: list[Atom] = [ZERO] * x.ndim
    for k, steps in zip(axes, shifts, strict=True):
        totals[k] = op("add", totals[k], steps)
    return laid_like(copied(moved(x, x.sizes, list(map(_rotation, x.sizes, totals)))), [x])


def _pairs(given: Any, rank: int, name: str) -> list[list[Any]]:
    """Something for each end of each axis."""
    rows = [listed(row) for row in listed(given)]
    if array(given).ndim < 2:
        rows = [[row[0] for row in rows]]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise located(ValueError, f"{name} must be a number, a pair, or a pair for each of {rank} axes")
    return [[row[0], row[-1]] for row in rows * (rank if len(rows) == 1 else 1)]


def unless_inside(i: Atom, size: Atom, inside: Callable[[], Atom], outside: Callable[[], Atom]) -> Atom:
    return one_of(op("bitwise_and", op("less_equal", 0, i), op("less", i, size)), inside, outside)


def _reflected(i: Atom, size: Atom) -> Atom:
    period = op("multiply", op("subtract", size, 1), 2)
    return op("minimum", phase := op("remainder", i, period), op("subtract", period, phase))


def _mirrored(i: Atom, size: Atom) -> Atom:
    period = op("multiply", size, 2)
    return op("minimum", phase := op("remainder", i, period), op("subtract", op("subtract", period, 1), phase))


_BEYOND: dict[str, Callable[[Atom, Atom], Atom]] = {
    "edge": lambda i, size: op("select", op("less", i, 0), ZERO, op("subtract", size, 1)),
    "reflect": _reflected,
    "symmetric": _mirrored,
    "wrap": lambda i, size: op("remainder", i, size),
}
"""For each mode, where an element beyond the ends of an axis comes from."""


def _extended(x: Tracer, axis: int, widths: Sequence[Atom], mode: str, values: Sequence[Atom]) -> Tracer:
    size, extra = x.sizes[axis], op("add", *widths)

    def at(index: Sequence[Atom]) -> Atom:
        i = op("subtract", index[axis], widths[0])

        def read(place: Atom) -> Atom:
            return x.read([*index[:axis], place, *index[axis + 1 :]])

        if mode not in _BEYOND:
            return unless_inside(i, size, lambda: read(i), lambda: op("select", op("less", i, 0), *values))
        if not all(isinstance(width, Const) and width.value <= _NARROW for width in widths):
            return read(unless_inside(i, size, lambda: i, lambda: _BEYOND[mode](i, size)))
        # The sources of so few elements are worked out once, outside the kernel.
        place, (before, after) = i, (current().spans[width].high for width in widths)
        for k in range(before):
            place = op("select", op("less", i, -k), _BEYOND[mode](const(-k - 1), size), place)
        for k in range(after):
            end = op("add", size, k)
            place = op("select", op("less", i, end), place, _BEYOND[mode](end, size))
        return read(place)

    (longer,) = sizes_of(ScalarTracer(op("add", size, extra)))
    return View(x.element, [*x.sizes[:axis], longer, *x.sizes[axis + 1 :]], at)


_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}


def _with_statistic(x: Tracer, axis: int, widths: Sequence[Atom], mode: str) -> Tracer:
    value = _STATISTICS[mode](x, axis=axis, keepdims=True)
    value = np.rint(value) if x.element.kind in "iu" and value.element.kind == "f" else value
    before, after = (broadcast_to(value, [*x.sizes[:axis], width, *x.sizes[axis + 1 :]]) for width in widths)
    return as_tracer(joined([before, x, after], axis, x.element))


@rule(np.pad)
def _pad(
    array: object,
    pad_width: object,
    mode: str = "constant",
    *,
    constant_values: object = None,
    reflect_type: str = "even",
) -> Array:
    """Any named mode but linear_ramp, with no odd reflection."""
    only("mode", mode, "constant", "empty", *_BEYOND, *_STATISTICS)
    only("reflect_type", reflect_type, "even")
    if constant_values is not None and mode != "constant":
        raise located(ValueError, f"the mode {mode!r} takes no constant_values=")
    x = source = as_array(array)
    values = _pairs(0 if constant_values is None else constant_values, x.ndim, "constant_values")
    for axis, pair in enumerate(_pairs(pad_width, x.ndim, "pad_width")):
        ends = [cast(as_array(value), x.element).read(()) for value in values[axis]]
        if (widths := sizes_of(pair)) == (ZERO, ZERO):
            continue
        for width in widths:
            check_room(width)
        if mode not in ("constant", "empty"):
            can_pad = op("select", op("less", 0, x.sizes[axis]), TRUE, op("equal", op("maximum", *widths), 0))
            current().check(can_pad, ValueError, f"an empty axis cannot be padded in the mode {mode!r}")
        x = _with_statistic(x, axis, widths, mode) if mode in _STATISTICS else _extended(x, axis, widths, mode, ends)
    return laid_after(as_ndarray(copied(x)), source)
