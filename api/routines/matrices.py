"""Matrices whose elements follow from where they stand: diagonals, triangles and powers."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from soac.ir.types import Atom, const
from soac.routines.axes import diagonal, require_rank
from soac.routines.joining import one_of
from soac.routines.operands import Array, array
from soac.routines.reshaping import flat
from soac.rules.copying import in_order
from soac.rules.shapes import integer, shape_for, sizes_of
from soac.tracing.layouts import laid_out
from soac.tracing.locations import located
from soac.tracing.sizes import check_room
from soac.tracing.table import rule
from soac.tracing.trace import current, op
from soac.tracing.tracer import ScalarTracer, View
from soac.tracing.values import copied, describe, element_type, promoted, tabulate


def _above(index: Sequence[Atom]) -> Atom:
    """The number of the diagonal on which an element lies."""
    return op("subtract", index[-1], index[-2])


def _marked(comparison: str, sizes: Sequence[Atom], k: object, dtype: DTypeLike) -> Array:
    offset, element = integer(k, "k"), element_type(dtype)
    return laid_out(tabulate(sizes, lambda i: [current().cast(op(comparison, _above(i), offset), element)])[0])


@rule(np.eye)
def _eye(N: object, M: object = None, k: object = 0, dtype: DTypeLike = float, order: str = "C") -> Array:
    return in_order(_marked("equal", shape_for((N, N if M is None else M)), k, dtype), order)


@rule(np.identity)
def _identity(n: object, dtype: DTypeLike = float) -> Array:
    return _eye(n, dtype=dtype)


@rule(np.tri)
def _tri(N: object, M: object = None, k: object = 0, dtype: DTypeLike = float) -> Array:
    sizes = [ScalarTracer(op("maximum", integer(size, "a size"), 0)) for size in (N, N if M is None else M)]
    return _marked("less_equal", shape_for(sizes), k, dtype)


def _triangle(is_upper: bool, m: object, k: object = 0) -> Array:
    x, offset = array(m), integer(k, "k")
    require_rank(x, 1)

    def at(index: Sequence[Atom]) -> list[Atom]:
        is_kept = op("less_equal", *(offset, _above(index))[:: 1 if is_upper else -1])
        return [op("select", is_kept, x.read(index[-x.ndim :]), const(0, x.element))]

    return tabulate(x.sizes * (2 if x.ndim == 1 else 1), at)[0]


rule(np.triu)(functools.partial(_triangle, True))
rule(np.tril)(functools.partial(_triangle, False))


@rule(np.diagflat)
def _diagflat(v: object, k: object = 0) -> Array:
    x, offset = flat(v), integer(k, "k")
    check_room(distance := op("maximum", offset, op("subtract", 0, offset)))
    (size,) = sizes_of(ScalarTracer(op("add", x.sizes[0], distance)))

    def at(index: Sequence[Atom]) -> list[Atom]:
        is_on = op("equal", _above(index), offset)
        return [one_of(is_on, lambda: x.read([op("minimum", *index)]), lambda: const(0, x.element))]

    return laid_out(tabulate([size, size], at)[0])


@rule(np.diag)
def _diag(v: object, k: object = 0) -> Array:
    x = array(v)
    if x.ndim not in (1, 2):
        raise located(ValueError, f"np.diag takes a 1-d or a 2-d array, not {describe(x)}")
    return _diagflat(x, k) if x.ndim == 1 else diagonal(x, k)


@rule(np.vander)
def _vander(x: object, N: object = None, increasing: bool = False) -> Array:
    """The powers are running products, which may be regrouped."""
    bases = array(x)
    if bases.ndim != 1:
        raise located(ValueError, f"np.vander takes a 1-d array, not {describe(bases)}")
    element, sizes = promoted(bases, np.dtype(int)), (*bases.sizes, *(bases.sizes if N is None else sizes_of([N])))

    def factor(index: Sequence[Atom]) -> Atom:
        return op("select", op("equal", index[1], 0), const(1, element), current().cast(bases.read(index[:1]), element))

    factors: Array = View(element, sizes, factor)
    return laid_out(copied(array(np.cumprod(factors, axis=1))[:, :: 1 if increasing else -1]))
