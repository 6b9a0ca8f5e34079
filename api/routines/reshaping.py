"""The same elements in another shape. The IR has no reshape: a read works its way back to the old index."""

import functools
from collections.abc import Sequence

import numpy as np

from soac.ir.spans import SIZE
from soac.ir.types import FALSE, TRUE, Atom, Const
from soac.routines.operands import Array, array, constant, only, some_axes
from soac.rules.copying import order_of
from soac.rules.parts import flattened
from soac.rules.shapes import flat_index, integer, listed, product, split_index
from soac.tracing.layouts import Order, is_dense, laid_out, reshapes_in_place
from soac.tracing.locations import located, refusal
from soac.tracing.sizes import ONE, ZERO
from soac.tracing.table import rule
from soac.tracing.trace import current, op
from soac.tracing.tracer import Part, Regrouped, Tracer
from soac.tracing.values import as_ndarray, copied, is_ndarray, require
from soac.tracing.view_or_copy import ViewOrCopy


def _groups(old: Sequence[Atom], new: Sequence[Atom], order: Order) -> list[tuple[list[int], list[int]]]:
    """Runs of old and new axes that hold the same elements. Axes of size 1 are in none."""
    way = 1 if order == "C" else -1
    before, after = ([k for k, size in enumerate(sizes) if size != ONE][::way] for sizes in (old, new))
    groups = []
    for end in (0, -1):
        while before and after and old[before[end]] == new[after[end]]:
            groups.append(([before.pop(end)], [after.pop(end)]))
    return [*groups, (before, after)]


def _moved(source: Sequence[Atom], dest: Sequence[Atom], order: Order, index: Sequence[Atom]) -> list[Atom]:
    """An element's index in one shape, from its index in another."""
    found: dict[int, Atom] = {}
    for before, after in _groups(source, dest, order):
        position = flat_index([index[k] for k in before], [source[k] for k in before])
        found.update(zip(after, split_index(position, [dest[k] for k in after]), strict=True))
    return [found.get(axis, ZERO) for axis in range(len(dest))]


def regrouped(x: Tracer, sizes: Sequence[Atom], order: Order = "C") -> Part:
    """A view in a shape that is known to have as many elements."""
    return Regrouped(
        x, sizes, functools.partial(_moved, sizes, x.sizes, order), functools.partial(_moved, x.sizes, sizes, order)
    )


def _unknown(size: Atom) -> Atom:
    """Whether a size is negative, and so left to be worked out."""
    trace, is_negative = current(), op("less", size, 0)
    name = None if isinstance(is_negative, Const) else trace.guard_name(is_negative)
    if name is None:
        return is_negative
    if trace.guards.decide(name):
        return TRUE
    trace.check(op("less_equal", 0, size), ValueError, "a size cannot be negative, but is {}", size)
    trace.narrow(size, SIZE._replace(high=trace.spans[size].high))
    return FALSE


def _without_common(old: Sequence[Atom], new: Sequence[Atom]) -> tuple[list[Atom], list[Atom]]:
    before, after = list(old), list[Atom]()
    for size in new:
        (before.remove if size in before else after.append)(size)
    return before, after


def folded(name: str, first: Atom, others: Sequence[Atom]) -> Atom:
    return functools.reduce(functools.partial(op, name), others, first)


def _new_sizes(x: Tracer, shape: object) -> list[Atom]:
    trace, given = current(), [integer(size, "a size") for size in listed(shape)]
    flags = list(map(_unknown, given))
    known = [op("select", flag, ONE, op("maximum", size, 0)) for flag, size in zip(flags, given, strict=True)]
    count = folded("add", ZERO, [op("select", flag, ONE, ZERO) for flag in flags])
    trace.check(op("less_equal", count, 1), ValueError, "only one size of a new shape can be unknown")
    old, new = _without_common(x.sizes, [size for size in known if size != ONE])
    # Dividing by one size after another cannot overflow, as multiplying them could.
    rest, total = folded("floor_divide", product(old), new), product(x.sizes)
    sizes = [op("select", flag, op("maximum", rest, 0), size) for flag, size in zip(flags, known, strict=True)]
    conditions = [op("select", op("less", 0, count), op("less", 0, size), TRUE) for size in known]
    if new or (old and count != ONE):
        found, least = folded("multiply", ONE, sizes), folded("minimum", ONE, sizes)
        fits = op("select", op("less", 0, total), op("less", 0, rest), op("equal", least, 0))
        conditions += [fits, op("equal", found, total)]
    message = f"an array of size {{}} cannot be reshaped to ({', '.join('{}' for _ in given)})"
    for condition in conditions:
        trace.check(condition, ValueError, message, total, *given)
    return [ONE] * len(sizes) if total == ONE else sizes


def _reshaped(x: Tracer, sizes: Sequence[Atom], order: Order) -> Tracer:
    view = regrouped(as_ndarray(x), sizes, order)
    if not (sizes or is_ndarray(x)):
        return x
    merged, split = _groups(x.sizes, sizes, order)[-1]
    if len(merged) <= 1 and len(split) <= 1:
        return view
    return ViewOrCopy(view, lambda: len(merged) <= 1 or reshapes_in_place(x, sizes, order), order)


@rule(np.reshape)
def reshape(a: object, /, shape: object, order: object = "C", *, copy: object = None) -> Array:
    only("copy", copy, None, True)
    x = array(a)
    if order in ("K", "k"):
        raise located(ValueError, "order 'K' is not permitted for reshaping")
    sizes, way = _new_sizes(x, shape), order_of(x, order or "C")
    return _new(regrouped(x, sizes, way), way) if copy else _reshaped(x, sizes, way)


def _new(view: Tracer, order: Order) -> Tracer:
    return laid_out(as_ndarray(copied(view)), order)


@rule(np.ndarray.reshape)
def _reshape_method(a: Tracer, *shape: object, order: object = "C", copy: object = None) -> Array:
    if not shape:
        raise located(TypeError, "reshape needs a shape")
    return reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


def flat(a: object) -> Array:
    """The elements in C order, for a routine that reads them at once."""
    return flattened(array(a))


@rule(np.ravel, np.ndarray.ravel)
def _ravel(a: object, order: object = "C") -> Array:
    x = as_ndarray(array(a))
    way = order_of(x, order or "C")
    return ViewOrCopy(regrouped(x, [product(x.sizes)], way), lambda: is_dense(x, way), "C")


@rule(np.ndarray.flatten)
def _flatten(a: Tracer, order: object = "C") -> Array:
    return _new(regrouped(a, [product(a.sizes)], order_of(a, order or "C")), "C")


def with_axes(x: Tracer, places: Sequence[int]) -> Array:
    """A view with new axes of size 1, at these places among its own."""
    kept = [axis for axis in range(x.ndim + len(places)) if axis not in places]
    sizes = [x.sizes[kept.index(axis)] if axis in kept else ONE for axis in range(x.ndim + len(places))]
    return Part(as_ndarray(x), sizes, lambda index: [index[axis] for axis in kept]) if places else as_ndarray(x)


@rule(np.expand_dims)
def _expand_dims(a: object, axis: object) -> Array:
    x, axes = array(a), listed(constant(axis, "axis"))
    return with_axes(x, some_axes(axes, x.ndim + len(axes)))


def _is_one(size: Atom) -> bool:
    trace, is_one = current(), op("equal", size, 1)
    if isinstance(is_one, Const):
        return bool(is_one.value)
    if (name := trace.guard_name(is_one)) is None:
        raise refusal("the rank of this result depends on a size that is not known before the call", "give axis=")
    return trace.guards.decide(name)


@rule(np.squeeze, np.ndarray.squeeze)
def _squeeze(a: object, axis: object = None) -> Array:
    """Without `axis=`, the sizes must follow from the arguments' shapes."""
    x = array(a)
    if not x.ndim and axis in (None, 0, -1):
        return x
    axes = [k for k in range(x.ndim) if _is_one(x.sizes[k])] if axis is None else some_axes(axis, x.ndim)
    for k in axes:
        require(x.shape[k] == 1, ValueError, f"axis {k} cannot be squeezed out: its size is {{}}", x.shape[k])
    kept = [k for k in range(x.ndim) if k not in axes]

    def place(index: Sequence[Atom]) -> list[Atom]:
        return [index[kept.index(k)] if k in kept else ZERO for k in range(x.ndim)]

    return Part(x, [x.sizes[k] for k in kept], place)


def at_least(rank: int, a: object) -> Array:
    """New axes come first, but for the third of three, which comes last."""
    x = array(a)
    return with_axes(x, {1: (0, 2), 2: (2,)}[x.ndim] if rank == 3 and 0 < x.ndim < 3 else range(rank - x.ndim))


def _each_at_least(rank: int, *arys: object) -> object:
    results = tuple(at_least(rank, a) for a in arys)
    return results[0] if len(results) == 1 else results


for _rank, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    rule(_function)(functools.partial(_each_at_least, _rank))
