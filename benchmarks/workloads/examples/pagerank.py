"""Some steps of PageRank, on a graph whose links in and links out both follow a power law."""

from collections.abc import Callable
from types import ModuleType

import numpy as np
from numba import prange
from numpy.random import Generator

from benchmarks.workloads import sparse
from benchmarks.workloads.base import Array, Example, Forms, Staged, Values, given
from benchmarks.workloads.loops import THREADS, f32, parallel, serial
from examples.pagerank import DAMPING, pagerank, pagerank_in_numpy

STEPS = 10


def _iterate(xp: ModuleType, receive: Callable[[Array], Array], degrees: Array) -> Array:
    """In any library, given how it sums the shares that come to each page."""
    n, degrees = len(degrees), xp.asarray(degrees, dtype=xp.float32)
    weights, dangling = DAMPING / degrees.clip(1, None), (1 - degrees).clip(0, None)
    ranks = xp.full_like(degrees, 1 / n)
    for _ in range(STEPS):
        ranks = receive(ranks * weights) + (DAMPING * (ranks * dangling).sum() + 1 - DAMPING) / n
    return ranks


def _by_matrix(xp: ModuleType, matrix: Callable[[Array, Array, Array], Array]) -> Forms:
    def prepare(offsets: Array, sources: Array, degrees: Array) -> tuple[Array, ...]:
        return matrix(offsets, sources, xp.ones_like(sources, dtype=xp.float32)), degrees

    return {"CSR": Staged(lambda links, degrees: _iterate(xp, lambda shares: links @ shares, degrees), prepare)}


@serial
def _share(ranks: Values, degrees: Values, shares: Values) -> Array:
    """Gives the rank of the pages with no link."""
    stranded = f32(0)
    for i in range(len(ranks)):
        shares[i] = ranks[i] / f32(max(degrees[i], 1))
        stranded += ranks[i] * f32(degrees[i] == 0)
    return stranded


@serial
def _receive(offsets: Values, sources: Values, shares: Values, base: Array, ranks: Values) -> None:
    for i in range(len(ranks)):
        total = f32(0)
        for j in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            total += shares[np.uint32(sources[j])]
        ranks[i] = f32(DAMPING) * total + base


def _loop(offsets: Values, sources: Values, degrees: Values, parts: int) -> Values:
    n = len(degrees)
    ranks, shares = np.full(n, 1 / n, f32), np.empty(n, f32)
    for _ in range(STEPS):
        stranded = 0.0
        for t in prange(parts):
            first, end = sparse.balanced_bounds(offsets, t, parts)
            stranded += _share(ranks[first:end], degrees[first:end], shares[first:end])
        base = f32((DAMPING * stranded + 1 - DAMPING) / n)
        for t in prange(parts):
            first, end = sparse.balanced_bounds(offsets, t, parts)
            _receive(offsets[first:], sources, shares, base, ranks[first:end])
    return ranks


_serial_loop, _parallel_loop = serial(_loop), parallel(_loop)


class PageRank(Example):
    name, tolerance = "pagerank", 1e-3

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        offsets, sources = sparse.graph(rng, n // 4, directed=True)
        return offsets, sources, np.bincount(sources, minlength=len(offsets) - 1).astype(np.int32)

    def reference(self, *inputs: Values) -> object:
        offsets, sources, degrees = inputs
        return pagerank_in_numpy(offsets, sources, degrees, STEPS)

    def allowed_error(self, answer: Values) -> Values:
        return self.tolerance * answer

    def soac(self) -> Forms:
        return {"example": given(pagerank, STEPS)}

    def numpy(self) -> Forms:
        def by_reduceat(offsets: Values, sources: Values, degrees: Values) -> Array:
            return _iterate(np, lambda shares: sparse.sums_by_reduceat(offsets, shares.take(sources)), degrees)

        return {"reduceat": Staged(by_reduceat, lambda offsets, sources, ds: (offsets, sources.astype(np.intp), ds))}

    def scipy(self) -> Forms:
        import scipy

        return _by_matrix(np, lambda *parts: sparse.square_matrix(scipy.sparse, *parts))

    def numba_serial(self) -> Forms:
        return {"loop": given(_serial_loop, 1)}

    def numba_parallel(self) -> Forms:
        return {"balanced": given(_parallel_loop, THREADS)}

    def cupy(self) -> Forms:
        import cupy
        import cupyx.scipy.sparse

        return _by_matrix(cupy, lambda *parts: sparse.square_matrix(cupyx.scipy.sparse, *parts))

    def jax(self) -> Forms:
        import jax.numpy as jnp

        def by_segments(_: Array, rows: Array, sources: Array, degrees: Array) -> Array:
            return _iterate(jnp, lambda x: sparse.jax_sums(rows, sparse.jax_take(x, sources), len(x)), degrees)

        return {"segment_sum": Staged(by_segments, sparse.with_jax_rows)}

    def torch_eager(self) -> Forms:
        import torch

        return _by_matrix(torch, sparse.torch_matrix)
