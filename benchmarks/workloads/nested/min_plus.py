"""`c[i, j] = min(a[i, :] + b[:, j])`: a matrix product that no BLAS has, and one step towards all shortest paths."""

import numpy as np
from numba import prange
from numpy.random import Generator

import soac
from benchmarks.workloads.base import Array, Forms, Nested, Values
from benchmarks.workloads.loops import Filling, parallel, serial

_PANEL = 128


def _min_plus(a: Array, b: Array) -> Array:
    return soac.map(lambda row: soac.map(lambda column: soac.reduce(np.minimum, np.inf, row + column), b.T), a)


def _by_rows(a: Values, b: Values) -> Values:
    sums, c = np.empty_like(b), np.empty((len(a), b.shape[1]), a.dtype)
    for row, least in zip(a, c, strict=True):
        np.add(row[:, None], b, out=sums).min(0, out=least)
    return c


@serial
def _least(x: Array, y: Array) -> Array:
    """One instruction, where `min` also looks for NaN."""
    return x if x < y else y


@serial
def _relax(a: Values, b: Values, i: int, first: int, end: int, c: Values) -> None:
    """Two rows of `c` by four of `b` at a time, so that each load and store serves several sums."""
    other = min(i + 1, len(a) - 1)
    upper, lower = c[i], c[other]
    for k in range(first, end, 4):
        k0, k1, k2, k3 = k, min(k + 1, end - 1), min(k + 2, end - 1), min(k + 3, end - 1)
        p0, p1, p2, p3 = a[i, k0], a[i, k1], a[i, k2], a[i, k3]
        q0, q1, q2, q3 = a[other, k0], a[other, k1], a[other, k2], a[other, k3]
        row0, row1, row2, row3 = b[k0], b[k1], b[k2], b[k3]
        for j in range(len(upper)):
            b0, b1, b2, b3 = row0[j], row1[j], row2[j], row3[j]
            upper[j] = _least(_least(_least(p0 + b0, p1 + b1), _least(p2 + b2, p3 + b3)), upper[j])
            lower[j] = _least(_least(_least(q0 + b0, q1 + b1), _least(q2 + b2, q3 + b3)), lower[j])


def _in_panels(a: Values, b: Values, c: Values) -> Values:
    """A panel of `b` stays in the cache while every row of `a` meets it."""
    c[:] = np.finfo(np.float32).max
    for first in range(0, len(b), _PANEL):
        for pair in prange((len(a) + 1) // 2):
            _relax(a, b, 2 * int(np.int64(pair)), first, min(len(b), first + _PANEL), c)
    return c


_serial_panels, _parallel_panels = serial(_in_panels), parallel(_in_panels)


class MinPlus(Nested):
    name = "min-plus"

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        side = round(2.5 * n ** (1 / 3))
        return rng.random((side, side), np.float32), rng.random((side, side), np.float32)

    def reference(self, *inputs: Values) -> object:
        """Each sum is rounded once, and the least of them is exact."""
        a, b = inputs
        return np.array([(row[:, None] + b).min(0) for row in a])

    def soac(self) -> Forms:
        return {"nest": _min_plus}

    def numpy(self) -> Forms:
        return {"rows": _by_rows}

    def numba_serial(self) -> Forms:
        return {"panels": Filling(_serial_panels)}

    def numba_parallel(self) -> Forms:
        return {"panels": Filling(_parallel_panels)}

    def jax(self) -> Forms:
        import jax

        def by_steps(a: Array, b: Array) -> Array:
            def relax(c: Array, edge: tuple[Array, Array]) -> tuple[Array, None]:
                return jax.numpy.minimum(c, edge[0][:, None] + edge[1]), None

            return jax.lax.scan(relax, jax.numpy.full_like(a, np.inf), (a.T, b), unroll=8)[0]

        return {"steps": by_steps}

    def jax_on_gpu(self) -> Forms:
        return {"broadcast": lambda a, b: (a[:, :, None] + b).min(1)}

    def torch_compile(self) -> Forms:
        return {"broadcast": lambda a, b: (a[:, :, None] + b).amin(1)}
