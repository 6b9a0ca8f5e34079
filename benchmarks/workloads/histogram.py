"""How often each index occurs: bytes in 256 bins, and int32 indices in more."""

import numpy as np
from numba import prange
from numpy.random import Generator

import soac
from benchmarks.workloads.base import Array, Forms, Values, Workload
from benchmarks.workloads.loops import THREADS, bounds, parallel, serial

_BLOCK = 1 << 16


@serial
def _count(index: Values, counts: Values) -> Values:
    for i in range(len(index)):
        counts[np.uint32(index[i])] += 1
    return counts


@serial
def _count_bytes(index: Values, counts: Values) -> Values:
    """In four tables, so that a run of one value does not wait on one counter."""
    tables = np.zeros((4, 256 + 16), np.int32)
    for step in range(len(index) // 4):
        for lane in range(4):
            tables[lane, index[4 * step + lane]] += 1
    for b in range(256):
        counts[b] = tables[0, b] + tables[1, b] + tables[2, b] + tables[3, b]
    return _count(index[len(index) // 4 * 4 :], counts)


@parallel
def _bytes_in_private(index: Values) -> Values:
    tables = np.empty((THREADS, 256), np.int32)
    for t in prange(THREADS):
        start, end = bounds(len(index), t, THREADS)
        _count_bytes(index[start:end], tables[t])
    return _merge(tables, 0, 256)


@parallel
def _count_in_private(index: Values, tables: Values) -> Array:
    for t in prange(THREADS):
        start, end = bounds(len(index), t, THREADS)
        tables[t][:] = 0
        _count(index[start:end], tables[t])
    for t in prange(THREADS):
        start, end = bounds(tables.shape[1], t, THREADS)
        _merge(tables, start, end)
    return tables[0]


@serial
def _merge(tables: Values, start: int, end: int) -> Values:
    """Add some bins of the other tables to the first."""
    first = tables[0, start:end]
    for t in range(1, len(tables)):
        other = tables[t, start:end]
        for b in range(len(first)):
            first[b] += other[b]
    return first


class Histogram(Workload):
    kind, dtype = "histogram", np.int32

    def __init__(self, family: str, bins: int, skewed: bool) -> None:
        self.family, self.bins, self.skewed = family, bins, skewed
        self.name = f"{family}-{'skewed' if skewed else 'uniform'}"
        self.index_type = np.dtype(np.uint8 if bins == 256 else np.int32)
        self.cub = (f"histogram_{self.index_type}",)

    @property
    def program(self) -> str:
        return self.family

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """Skewed indices are log-uniform, so that bin `i` has a share near `1 / (i + 1)`, as words do."""
        if self.skewed:
            spread = np.float32(self.bins + 1) ** rng.random(n, np.float32) - 1
            return (np.minimum(spread, self.bins - 1).astype(self.index_type),)
        return (rng.integers(0, self.bins, n, self.index_type),)

    def reference(self, *inputs: Values) -> object:
        return np.bincount(inputs[0], minlength=self.bins)

    def soac(self) -> Forms:
        bins = self.bins
        return {"hist": lambda index: soac.hist(np.add, 0, bins, index, np.int32(1))}

    def numpy(self) -> Forms:
        bins = self.bins

        def in_blocks(index: Values) -> Array:
            """`bincount` first widens its indices; those of a block stay in the cache."""
            return sum(np.bincount(index[i : i + _BLOCK], minlength=bins) for i in range(0, len(index), _BLOCK))

        def add_at(index: Values) -> Values:
            counts = np.zeros(bins, np.int32)
            np.add.at(counts, index, np.int32(1))
            return counts

        other = {"blocks": in_blocks} if bins == 256 else {"add.at": add_at}
        return {"bincount": lambda index: np.bincount(index, minlength=bins), **other}

    def numba_serial(self) -> Forms:
        bins = self.bins
        forms = {"loop": lambda index: _count(index, np.zeros(bins, np.int32))}
        return forms | ({"four tables": lambda i: _count_bytes(i, np.empty(bins, np.int32))} if bins == 256 else {})

    def numba_parallel(self) -> Forms:
        shape = THREADS, self.bins
        if self.bins == 256:
            return {"private": _bytes_in_private}
        return {"private": lambda index: _count_in_private(index, np.empty(shape, np.int32))}

    def cupy(self) -> Forms:
        import cupy

        count = cupy.ElementwiseKernel("T bin", "raw int32 counts", "atomicAdd(&counts[(int)bin], 1)", "count")
        return {
            "bincount": lambda index: cupy.bincount(index, minlength=self.bins),
            "atomicAdd": lambda index: count(index, cupy.zeros(self.bins, np.int32)),
        }

    def jax(self) -> Forms:
        import jax.numpy as jnp

        def scatter_add(index: Array) -> Array:
            return jnp.zeros(self.bins, jnp.int32).at[index.astype(jnp.uint32)].add(1, mode="promise_in_bounds")

        return {"scatter-add": scatter_add}

    def torch_eager(self) -> Forms:
        bins = self.bins
        return {"bincount": lambda index: index.bincount(minlength=bins)}

    def torch_compile(self) -> Forms:
        import torch

        bins = self.bins

        def index_add(index: Array) -> Array:
            counts = torch.zeros(bins, dtype=torch.int32, device=index.device)
            return counts.index_add(0, index.long(), torch.ones_like(index, dtype=torch.int32))

        return {"index_add": index_add}
