"""The combinators. All work along axis 0, and a tuple of arrays of one length stands for an array of tuples."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from soac import trees
from soac.combinators.backend import Backend, Fields, Value
from soac.combinators.calling import backend, combinator
from soac.combinators.elements import Elements, arrays_in, common_length, index_arrays, rank, refuse_rows, size
from soac.tracing.locations import located, refusal
from soac.tracing.values import describe, element_type, require

Function = Callable[..., Any]


@combinator
def map(f: Function, *xs: object) -> object:
    """`f` on each element. With several arrays, `f` takes an element of each. An element of an n-d array is a row."""
    on = backend()
    if not callable(f):
        raise located(TypeError, f"{describe(f)} is not callable", "the function comes first: soac.map(f, xs)")
    arrays = [array for x in xs or [()] for array in arrays_in(on, x, "each argument after f")]

    def at(i: Value) -> object:
        elements = trees.with_leaves(xs, [on.element(x, i) for x in arrays])
        assert isinstance(elements, tuple)
        return on.call(f, *elements)

    return on.tabulate([common_length(arrays)], at)


@combinator
def tabulate(shape: object, f: Function) -> object:
    """`f(i, j, ...)` at every index of `shape`, which is an integer or a tuple. Each index is an int64."""
    on = backend()
    sizes = [size(on, x, "a size") for x in (shape if isinstance(shape, tuple | list) else [shape])]
    return on.tabulate(sizes, lambda *index: on.call(f, *index))


@combinator
def iota(n: object, start: Value = 0, step: Value = 1, dtype: DTypeLike = np.int64) -> object:
    """`start + i * step` for each `i < n`, converted to `dtype`."""
    on = backend()
    if rank(on.value(start)) or rank(on.value(step)):
        raise located(TypeError, f"start and step must be scalars, not {describe(start)} and {describe(step)}")
    values = on.indices(size(on, n, "n"))
    values = values if type(step) is int and step == 1 else values * step
    values = values if type(start) is int and start == 0 else values + start
    return on.cast(values, element_type(dtype))


@combinator
def replicate(n: object, x: object) -> object:
    """`n` copies of `x`, which is a scalar, an array or a tuple of them."""
    on = backend()
    length, fields = size(on, n, "n"), arrays_in(on, x, "x", scalars=True)
    return trees.with_leaves(x, [on.full([length, *(field.shape if rank(field) else ())], field) for field in fields])


def _operands(on: Backend, xs: object) -> tuple[Elements, Fields]:
    arrays = arrays_in(on, xs, "xs")
    refuse_rows(arrays)
    common_length(arrays)
    elements = Elements.of(on, xs, arrays)
    return elements, elements.widened.cast(arrays)


@combinator
def reduce(op: Function, ne: object, xs: object, *, commutative: bool | None = None) -> object:
    """`ne op xs[0] op xs[1] op ...`, where `op` is associative and `ne` is its neutral element.

    The operands keep their order unless `commutative` is true, or the compiler proves that it makes no difference.
    """
    on = backend()
    elements, arrays = _operands(on, xs)
    return elements.tree(elements.cast(on.reduce(elements.operator(op, ne, bool(commutative)), arrays)))


@combinator
def scan(op: Function, ne: object, xs: object, *, exclusive: bool = False, reverse: bool = False) -> object:
    """The reduction of each prefix: up to and including each element, or without it if `exclusive`.

    With `reverse`, element `i` is `xs[i] op xs[i + 1] op ... op ne`.
    """
    on = backend()
    elements, arrays = _operands(on, xs)
    return elements.tree(
        elements.cast(on.scan(elements.operator(op, ne, False), arrays, bool(exclusive), bool(reverse)))
    )


def _updates(on: Backend, idx: object, values: Fields, dimensions: int) -> Fields:
    """The index arrays, checked against the values and the rank of the destination."""
    indices = index_arrays(on, idx)
    if len(indices) != dimensions:
        help = "give a tuple with an index array for each axis; rows as values are not supported"
        raise refusal(f"idx has {len(indices)} arrays, but the destination has {dimensions} dimensions", help)
    refuse_rows(values)
    common_length([*indices, *values])
    return indices


def _destination(on: Backend, dest: object) -> tuple[Elements, Fields]:
    first, *others = arrays = arrays_in(on, dest, "dest")
    for other in others:
        if other.ndim != first.ndim:
            raise refusal(f"the arrays of dest must have one shape, but are {describe(dest)}")
        for a, b in zip(first.shape, other.shape, strict=True):
            require(a == b, ValueError, "the arrays of dest must have one shape, but have sizes {} and {}", a, b)
    return Elements.of(on, dest, arrays), arrays


@combinator
def hist(op: Function, ne: object, bins: object, idx: object, vals: object) -> object:
    """Combine each value into the bin that its index names. `op` must be commutative too.

    An index outside `0 <= i < bins` is ignored. `vals` may be a scalar, which then counts for every index.
    """
    on = backend()
    length, values = size(on, bins, "bins"), arrays_in(on, vals, "vals", scalars=True)
    indices, elements = _updates(on, idx, values, 1), Elements.of(on, vals, values)
    operator = elements.operator(op, ne, True)
    dest = [on.full([length], x) for x in operator.neutral]
    return elements.tree(elements.cast(on.update(dest, operator, indices, elements.widened.cast(values))))


@combinator
def reduce_by_index(dest: object, op: Function, ne: object, idx: object, vals: object) -> object:
    """`hist` on top of a copy of `dest`. For several dimensions, `idx` is a tuple of arrays."""
    on = backend()
    elements, arrays = _destination(on, dest)
    values, wide = elements.stored(vals), elements.widened
    indices, operator = _updates(on, idx, values, arrays[0].ndim), elements.operator(op, ne, True)
    return elements.tree(elements.cast(on.update(wide.cast(arrays), operator, indices, wide.cast(values))))


@combinator
def scatter(dest: object, idx: object, vals: object) -> object:
    """A copy of `dest` with each value written at its index. Outside indices are ignored; among duplicates any wins."""
    on = backend()
    elements, arrays = _destination(on, dest)
    values = elements.stored(vals)
    return elements.tree(on.update(arrays, None, _updates(on, idx, values, arrays[0].ndim), values))
