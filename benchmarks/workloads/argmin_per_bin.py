"""Where each bin's least value first occurs: a histogram of pairs, with an operator that no library has built in."""

import numpy as np
from numba import prange
from numpy.random import Generator

import soac
from benchmarks.workloads.base import Array, Forms, Values, Workload
from benchmarks.workloads.loops import THREADS, bounds, parallel, serial

BINS = 1024
NOWHERE = 2**31 - 1
"""The result for an empty bin."""


def _by_pairs(index: Array, x: Array) -> Array:
    places = soac.iota(len(x), dtype=np.int32)
    return soac.hist(lambda a, b: min(a, b), (np.inf, NOWHERE), BINS, index, (x, places))[1]


def _two_passes(index: Values, x: Values) -> Values:
    least, first = np.full(BINS, np.inf, np.float32), np.full(BINS, NOWHERE)
    np.minimum.at(least, index, x)
    places = np.flatnonzero(x == least.take(index))
    np.minimum.at(first, index[places], places)
    return first


@serial
def _search(index: Values, x: Values, offset: int, least: Values, first: Values) -> None:
    least[:], first[:] = np.finfo(np.float32).max, NOWHERE
    for i in range(len(x)):
        b = np.uint32(index[i])
        if x[i] < least[b]:
            least[b], first[b] = x[i], offset + i


@serial
def _one_table(index: Values, x: Values) -> Values:
    first = np.empty(BINS, np.int32)
    _search(index, x, 0, np.empty(BINS, np.float32), first)
    return first


@parallel
def _in_private(index: Values, x: Values) -> Array:
    least, first = np.empty((THREADS, BINS), np.float32), np.empty((THREADS, BINS), np.int32)
    for t in prange(THREADS):
        start, end = bounds(len(x), t, THREADS)
        _search(index[start:end], x[start:end], start, least[t], first[t])
    for t in range(1, THREADS):
        for b in range(BINS):
            if least[t, b] < least[0, b]:
                least[0, b], first[0, b] = least[t, b], first[t, b]
    return first[0]


class ArgminPerBin(Workload):
    name, kind, devices, dtype = "argmin-per-bin", "histogram", ("cpu",), np.int32

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """Each value comes about four times in each bin of the whole."""
        return rng.integers(0, BINS, n, np.int32), rng.integers(0, max(2, 4 * n // BINS), n).astype(np.float32)

    def reference(self, *inputs: Values) -> object:
        return _two_passes(*inputs)

    def soac(self) -> Forms:
        return {"pairs": _by_pairs}

    def numpy(self) -> Forms:
        return {"minimum.at": _two_passes}

    def numba_serial(self) -> Forms:
        return {"loop": _one_table}

    def numba_parallel(self) -> Forms:
        return {"private": _in_private}

    def jax(self) -> Forms:
        import jax.numpy as jnp

        def scatter_min(index: Array, x: Array) -> Array:
            index, mode = index.astype(jnp.uint32), "promise_in_bounds"
            least = jnp.full(BINS, jnp.inf).at[index].min(x, mode=mode)
            places = jnp.where(x == least.at[index].get(mode=mode), jnp.arange(len(x)), NOWHERE)
            return jnp.full(BINS, NOWHERE).at[index].min(places, mode=mode)

        return {"scatter-min": scatter_min}

    def torch_eager(self) -> Forms:
        import torch

        def scatter_min(index: Array, x: Array) -> Array:
            index = index.long()
            least = torch.full((BINS,), torch.inf).scatter_reduce(0, index, x, "amin")
            places = torch.where(x == least[index], torch.arange(len(x), dtype=torch.int32), NOWHERE)
            return torch.full((BINS,), NOWHERE, dtype=torch.int32).scatter_reduce(0, index, places, "amin")

        return {"scatter-min": scatter_min}

    torch_compile = torch_eager
