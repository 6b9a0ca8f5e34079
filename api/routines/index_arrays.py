"""Arrays of indices: for a mesh, a triangle or a diagonal, and between flat positions and those on each axis."""

from collections.abc import Sequence

import numpy as np

from soac.ir.types import BOOL, Atom
from soac.routines.operands import Array, array, constant
from soac.routines.reshaping import folded
from soac.routines.selecting import as_indices, brought_inside, counting, flatnonzero
from soac.rules.masks import positions
from soac.rules.shapes import elementwise, flat_index, integer, sizes_of, split_index
from soac.tracing.locations import located
from soac.tracing.sizes import ONE, check_room
from soac.tracing.table import rule
from soac.tracing.trace import current, op
from soac.tracing.tracer import Part, Tracer, View
from soac.tracing.values import copied, require


@rule(np.ix_)
def _ix(*args: object) -> tuple[Tracer, ...]:
    def along(axis: int, value: object) -> Tracer:
        x = as_indices(value) if isinstance(value, list | tuple | range) and not value else array(value)
        require(x.ndim == 1, ValueError, "each sequence of indices must have 1 dimension, not {}", x.ndim)
        x = flatnonzero(x) if x.element is BOOL else x
        return Part(x, [x.sizes[0] if k == axis else ONE for k in range(len(args))], lambda index: [index[axis]])

    return tuple(along(*pair) for pair in enumerate(args))


def _way(order: object) -> int:
    if constant(order, "order") not in ("C", "F"):
        raise located(ValueError, "order must be 'C' or 'F'")
    return 1 if order == "C" else -1


def _inside(i: Atom, size: Atom) -> Atom:
    is_inside = op("bitwise_and", op("less_equal", 0, i), op("less", i, size))
    current().check(is_inside, ValueError, "index {} is out of bounds for size {}", i, size)
    return i


def _grid(shape: object) -> Sequence[Atom]:
    """The sizes of a grid. Only its positions are numbered, so it may be larger than any array."""
    check_room(*(sizes := sizes_of(shape)), most=np.iinfo(np.int64).max)
    return sizes


@rule(np.unravel_index)
def _unravel_index(indices: object, shape: object, order: object = "C") -> tuple[Tracer, ...]:
    way, sizes = _way(order), _grid(shape)
    total = folded("multiply", ONE, sizes)
    return tuple(elementwise(lambda i: split_index(_inside(i, total), sizes[::way])[::way], [as_indices(indices)]))


@rule(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Array, dims: object, mode: object = "raise", order: object = "C") -> Tracer:
    way, sizes = _way(order), _grid(dims)
    modes = mode if isinstance(mode, tuple | list) else [mode] * len(sizes)
    count = multi_index.shape[0] if isinstance(multi_index, Tracer) else len(multi_index)
    for found in (count, len(modes)):
        require(found == len(sizes), ValueError, "there are {} axes, but {} indices or modes", len(sizes), found)
    indices = [brought_inside(as_indices(multi_index[k]), size, modes[k]) for k, size in enumerate(sizes)]
    return elementwise(lambda *i: [flat_index(list(map(_inside, i, sizes))[::way], sizes[::way])], indices)[0]


def _triangle(is_upper: bool, n: object, k: object, m: object) -> tuple[Tracer, ...]:
    sizes = [op("maximum", integer(size, "a size"), 0) for size in (n, n if m is None else m)]
    offset = integer(k, "k")

    def holds(index: Sequence[Atom]) -> Atom:
        distance = op("subtract", index[1], index[0])
        return op("less_equal", offset, distance) if is_upper else op("less_equal", distance, offset)

    return tuple(positions(View(BOOL, sizes, holds)))


@rule(np.triu_indices)
def _triu_indices(n: object, k: object = 0, m: object = None) -> tuple[Tracer, ...]:
    return _triangle(True, n, k, m)


@rule(np.tril_indices)
def _tril_indices(n: object, k: object = 0, m: object = None) -> tuple[Tracer, ...]:
    return _triangle(False, n, k, m)


def _matrix(arr: object) -> Array:
    require((x := array(arr)).ndim == 2, ValueError, "the array must have 2 dimensions, not {}", x.ndim)
    return x


@rule(np.triu_indices_from)
def _triu_indices_from(arr: object, k: object = 0) -> tuple[Tracer, ...]:
    n, m = _matrix(arr).shape
    return _triangle(True, n, k, m)


@rule(np.tril_indices_from)
def _tril_indices_from(arr: object, k: object = 0) -> tuple[Tracer, ...]:
    n, m = _matrix(arr).shape
    return _triangle(False, n, k, m)


@rule(np.diag_indices)
def _diag_indices(n: object, ndim: int = 2) -> tuple[Tracer, ...]:
    return (copied(counting(op("maximum", integer(n, "a size"), 0))),) * int(constant(ndim, "ndim"))


@rule(np.diag_indices_from)
def _diag_indices_from(arr: object) -> tuple[Tracer, ...]:
    x = array(arr)
    require(x.ndim >= 2, ValueError, "an array with a diagonal has at least 2 dimensions, not {}", x.ndim)
    for size in x.shape[1:]:
        require(size == x.shape[0], ValueError, "all axes must have one size, not {} and {}", x.shape[0], size)
    return _diag_indices(x.shape[0], x.ndim)
