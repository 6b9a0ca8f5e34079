"""The largest sum of a run of int32 values, which may be empty: a reduction whose operator does not commute."""

import numpy as np
from numba import prange
from numpy.random import Generator

import soac
from benchmarks.workloads.base import Array, Forms, Values, Workload
from benchmarks.workloads.loops import THREADS, bounds, parallel, serial


def _join(a: Array, b: Array) -> Array:
    """Each side is its best run, best prefix, best suffix and total."""
    return max(a[0], b[0], a[2] + b[1]), max(a[1], a[3] + b[1]), max(b[2], a[2] + b[3]), a[3] + b[3]


def _by_reduction(x: Array) -> Array:
    gain = np.maximum(x, 0)
    return soac.reduce(_join, (0, 0, 0, 0), (gain, gain, gain, x))[0]


def _by_prefixes(x: Values) -> Array:
    """The best run ends where a prefix sum stands highest above the lowest before it."""
    sums = np.zeros(len(x) + 1, x.dtype)
    np.cumsum(x, dtype=x.dtype, out=sums[1:])
    lows = np.minimum.accumulate(sums)
    return np.subtract(sums, lows, out=lows).max()


@serial
def _summarise(x: Values) -> Array:
    """By prefix sums, whose chains of dependent steps are half as long as Kadane's."""
    best = highest = lowest = total = 0
    for i in range(len(x)):
        total += x[i]
        lowest, highest = min(lowest, total), max(highest, total)
        best = max(best, total - lowest)
    return best, highest, total - lowest, total


@serial
def _kadane(x: Values) -> int:
    best = run = 0
    for i in range(len(x)):
        run = max(run + x[i], 0)
        best = max(best, run)
    return best


@parallel
def _in_chunks(x: Values) -> int:
    parts = np.empty((THREADS, 4), np.int64)
    for t in prange(THREADS):
        start, end = bounds(len(x), t, THREADS)
        parts[t, 0], parts[t, 1], parts[t, 2], parts[t, 3] = _summarise(x[start:end])
    best = run = 0
    for t in range(THREADS):
        best = max(best, parts[t, 0], run + parts[t, 1])
        run = max(parts[t, 2], run + parts[t, 3])
    return best


class MaxSegmentSum(Workload):
    name, kind, devices, dtype = "segment-sum", "reduce", ("cpu",), np.int32
    grown = True

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """With no drift, the best run spans much of the array, and so many chunks."""
        return (rng.integers(-100, 101, n, np.int32),)

    def reference(self, *inputs: Values) -> object:
        return _by_prefixes(inputs[0].astype(np.int64))

    def soac(self) -> Forms:
        return {"reduce": _by_reduction}

    def numpy(self) -> Forms:
        return {"prefixes": _by_prefixes}

    def numba_serial(self) -> Forms:
        return {"Kadane": _kadane}

    def numba_parallel(self) -> Forms:
        return {"chunks": _in_chunks}

    def jax(self) -> Forms:
        from jax import lax

        def step(state: Array, value: Array) -> Array:
            run = lax.max(state[1] + value, 0)
            return (lax.max(state[0], run), run), None

        def by_prefixes(x: Array) -> Array:
            sums = x.cumsum()
            return (sums - lax.min(lax.cummin(sums), 0)).max()

        return {"Kadane": lambda x: lax.scan(step, (0, 0), x)[0][0], "prefixes": by_prefixes}

    def torch_eager(self) -> Forms:
        def by_prefixes(x: Array) -> Array:
            sums = x.cumsum(0, dtype=x.dtype)
            return sums.sub_(sums.cummin(0).values.clamp_(max=0)).max()

        return {"prefixes": by_prefixes}

    torch_compile = torch_eager
