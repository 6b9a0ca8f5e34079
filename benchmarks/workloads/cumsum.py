"""Prefix sums."""

import numpy as np
from numba import prange
from numpy.random import Generator

import soac
from benchmarks.workloads.base import Array, Forms, Values, Workload, any_int32, sixteenths
from benchmarks.workloads.loops import THREADS, Filling, bounds, parallel, serial


@serial
def _total(x: Values) -> Array:
    total = np.float32(0)
    for i in range(len(x)):
        total += x[i]
    return total


@serial
def _scan_from(total: Array, x: Values, sums: Values) -> None:
    """Four at a step, so that only one addition in four waits for the last."""
    for step in range(len(x) // 4):
        i = 4 * step
        two = x[i] + x[i + 1]
        three = two + x[i + 2]
        four = three + x[i + 3]
        sums[i], sums[i + 1], sums[i + 2] = total + x[i], total + two, total + three
        total += four
        sums[i + 3] = total
    for i in range(len(x) // 4 * 4, len(x)):
        total += x[i]
        sums[i] = total


@serial
def _one_pass(x: Values, sums: Values) -> Values:
    _scan_from(np.float32(0), x, sums)
    return sums


@parallel
def _two_passes(x: Values, sums: Values) -> Values:
    """The last chunk's total is not needed, so all threads share the summing of the others."""
    totals = np.empty((THREADS - 1) * THREADS, np.float32)
    for piece in prange(len(totals)):
        start, end = bounds(len(x), piece, THREADS * THREADS)
        totals[piece] = _total(x[start:end])
    for t in prange(THREADS):
        start, end = bounds(len(x), t, THREADS)
        _scan_from(_total(totals[: t * THREADS]), x[start:end], sums[start:end])
    return sums


class Cumsum(Workload):
    name, kind = "cumsum", "scan"
    memory_bound = grown = True
    cub = ("cumsum_float32",)

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        return (sixteenths(rng, n),)

    def reference(self, *inputs: Values) -> object:
        return inputs[0].cumsum(dtype=np.float64)

    def soac(self) -> Forms:
        return {"scan": lambda x: soac.scan(np.add, 0, x)}

    def numpy(self) -> Forms:
        return {"accumulate": np.add.accumulate}

    def numba_serial(self) -> Forms:
        return {"one pass": Filling(_one_pass)}

    def numba_parallel(self) -> Forms:
        return {"two passes": Filling(_two_passes)}

    def cupy(self) -> Forms:
        return {"cumsum": lambda x: x.cumsum(0, dtype=x.dtype)}

    jax_on_gpu = torch_eager = torch_compile = cupy

    def jax(self) -> Forms:
        import jax

        def by_steps(x: Array) -> Array:
            return jax.lax.scan(lambda total, value: (total + value, total + value), x.dtype.type(0), x)[1]

        return {"cumsum": jax.numpy.cumsum, "scan": by_steps}


class IntegerCumsum(Cumsum):
    name, devices, dtype = "cumsum-i32", ("gpu",), np.int32
    cub = ("cumsum_int32",)

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        return (any_int32(rng, n),)

    def reference(self, *inputs: Values) -> object:
        return inputs[0].cumsum(dtype=np.int32)
