"""Many tridiagonal systems, one in each row. Their diagonals dominate, so none needs pivoting."""

from types import ModuleType

import numpy as np
from numba import prange
from numpy.random import Generator

from benchmarks.workloads.base import Array, Example, Forms, Values
from benchmarks.workloads.loops import THREADS, Filling, bounds, f32, parallel, serial
from examples.tridiagonal import solve

UNKNOWNS = 250
_AT_ONCE = 4
_BLOCK = 1 << 10


def _across_systems(xp: ModuleType, lower: Array, diagonal: Array, upper: Array, rhs: Array) -> Array:
    """Thomas's algorithm, on one column of all the systems at a time."""
    ratios: list[Array] = [0]
    xs: list[Array] = [0]
    for a, b, c, y in zip(lower.T, diagonal.T, upper.T, rhs.T, strict=True):
        scale = 1 / (b - a * ratios[-1])
        ratios.append(c * scale)
        xs.append((y - a * xs[-1]) * scale)
    for i in range(UNKNOWNS - 1, 0, -1):
        xs[i] -= ratios[i] * xs[i + 1]
    return xp.stack(xs[1:], 1)


def _in_blocks(*inputs: Values) -> Values:
    """The lines that one column touches stay in the cache for the next."""
    blocks = zip(*(np.split(x, range(_BLOCK, len(x), _BLOCK)) for x in inputs), strict=True)
    return np.concatenate([_across_systems(np, *block) for block in blocks])


@serial
def _interleaved(lower: Values, diagonal: Values, upper: Values, rhs: Values, x: Values) -> Values:
    """Some systems at once, so that one's division does not wait for the last. Past the end, the last is repeated."""
    ratios, values = np.zeros((UNKNOWNS + 1, _AT_ONCE), f32), np.zeros((UNKNOWNS + 1, _AT_ONCE), f32)
    for first in range(0, len(x), _AT_ONCE):
        for i in range(UNKNOWNS):
            for lane in range(_AT_ONCE):
                s = np.uint64(min(first + lane, len(x) - 1))
                a = lower[s, i]
                scale = f32(1) / (diagonal[s, i] - a * ratios[i, lane])
                ratios[i + 1, lane], values[i + 1, lane] = (
                    upper[s, i] * scale,
                    (rhs[s, i] - a * values[i, lane]) * scale,
                )
        for back in range(UNKNOWNS - 1):
            i = UNKNOWNS - 1 - back
            for lane in range(_AT_ONCE):
                values[i, lane] -= ratios[i, lane] * values[i + 1, lane]
        for lane in range(min(_AT_ONCE, len(x) - first)):
            row = x[first + lane]
            for i in range(UNKNOWNS):
                row[i] = values[i + 1, lane]
    return x


@parallel
def _in_parts(lower: Values, diagonal: Values, upper: Values, rhs: Values, x: Values) -> Values:
    for t in prange(THREADS):
        start, end = bounds(len(x), t, THREADS)
        _interleaved(lower[start:], diagonal[start:], upper[start:], rhs[start:], x[start:end])
    return x


class Tridiagonal(Example):
    name, tolerance = "tridiagonal", 1e-5

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        lower, diagonal, upper, rhs = 2 * rng.random((4, max(1, n // 4 // UNKNOWNS), UNKNOWNS), f32) - 1
        lower[:, 0] = upper[:, -1] = 0
        return lower, diagonal + 4, upper, rhs

    def reference(self, *inputs: Values) -> object:
        return _in_blocks(*(x.astype(np.float64) for x in inputs))

    def soac(self) -> Forms:
        return {"example": solve}

    def numpy(self) -> Forms:
        return {"columns": _in_blocks}

    def scipy(self) -> Forms:
        from scipy.linalg.lapack import sgtsv

        def as_one(lower: Values, diagonal: Values, upper: Values, rhs: Values) -> Array:
            """The zeros between the systems keep them apart."""
            return sgtsv(lower.ravel()[1:], diagonal.ravel(), upper.ravel()[:-1], rhs.ravel())[3].reshape(rhs.shape)

        return {"gtsv": as_one}

    def numba_serial(self) -> Forms:
        return {"interleaved": Filling(_interleaved)}

    def numba_parallel(self) -> Forms:
        return {"interleaved": Filling(_in_parts)}

    def jax(self) -> Forms:
        from jax import lax

        def forward(last: Array, column: Array) -> Array:
            (ratio, value), (a, b, c, y) = last, column
            scale = 1 / (b - a * ratio)
            return ((c * scale, (y - a * value) * scale),) * 2

        def by_columns(*inputs: Array) -> Array:
            zeros = np.zeros(len(inputs[0]), f32)
            _, swept = lax.scan(forward, (zeros, zeros), [x.T for x in inputs])
            return lax.scan(lambda x, column: (column[1] - column[0] * x,) * 2, zeros, swept, reverse=True)[1].T

        def by_library(lower: Array, diagonal: Array, upper: Array, rhs: Array) -> Array:
            return lax.linalg.tridiagonal_solve(lower, diagonal, upper, rhs[..., None])[..., 0]

        return {"columns": by_columns, "tridiagonal_solve": by_library}

    def torch_eager(self) -> Forms:
        import torch

        return {"columns": lambda *inputs: _across_systems(torch, *(x.T.contiguous().T for x in inputs))}
