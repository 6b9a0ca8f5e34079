"""Breadth-first search of a power-law graph, from its best-connected vertex. Every form searches from the top down."""

import numpy as np
from numba import prange
from numpy.random import Generator

from benchmarks.workloads import sparse
from benchmarks.workloads.base import Array, Example, Forms, Staged, Values, given
from benchmarks.workloads.loops import THREADS, parallel, serial
from examples.bfs import bfs

SOURCE = 0
u64 = np.uint64


def _by_frontiers(offsets: Values, targets: Values) -> Values:
    hops, level = np.full(len(offsets) - 1, -1, np.int32), 0
    hops[SOURCE] = 0
    while len(frontier := np.flatnonzero(hops == level)):
        level += 1
        ends = offsets[frontier + 1]
        degrees = ends - offsets[frontier]
        shifts = (ends - degrees.cumsum()).repeat(degrees)
        reached = targets.take(shifts + np.arange(len(shifts)))
        hops[reached.compress(hops.take(reached) < 0)] = level
    return hops


def _hops_from_tree(order: Values, parents: Values) -> Values:
    """SciPy gives the order of the search. A level ends where the parents leave the level before it."""
    hops = np.full(len(parents), -1, np.int32)
    place = np.empty_like(hops)
    place[order] = np.arange(len(order), dtype=np.int32)
    places_of_parents = place[parents[order[1:]]]
    start, end, level = 0, 1, 0
    while start < end:
        hops[order[start:end]] = level
        start, end, level = end, 1 + int(places_of_parents.searchsorted(np.int32(end))), level + 1
    return hops


@serial
def _visit(offsets: Values, targets: Values, frontier: Values, level: int, hops: Values, found: Values) -> int:
    count = 0
    for v in frontier:
        for edge in range(u64(offsets[v]), u64(offsets[v + 1])):
            w = np.uint32(targets[edge])
            if hops[w] < 0:
                hops[w], found[count] = level, w
                count += 1
    return count


@serial
def _with_a_queue(offsets: Values, targets: Values) -> Values:
    hops, queue = np.full(len(offsets) - 1, -1, np.int32), np.empty(len(offsets) - 1, np.int32)
    hops[SOURCE], queue[0] = 0, SOURCE
    start, end, level = 0, 1, 1
    while start < end:
        start, end = end, end + _visit(offsets, targets, queue[start:end], level, hops, queue[end:])
        level += 1
    return hops


@parallel
def _visit_in_turns(
    offsets: Values, targets: Values, frontier: Values, level: int, hops: Values, queues: Values
) -> Values:
    counts = np.empty(THREADS, np.int64)
    for t in prange(THREADS):
        counts[t] = _visit(offsets, targets, frontier[t::THREADS], level, hops, queues[t])
    return counts


def _in_private_queues(offsets: Values, targets: Values) -> Values:
    """Two threads may both find a vertex. They write the same level, and it is only visited twice."""
    hops, queues = np.full(len(offsets) - 1, -1, np.int32), np.empty((THREADS, len(offsets) - 1), np.int32)
    hops[SOURCE], frontier, level = 0, np.array([SOURCE], np.int32), 1
    while len(frontier):
        counts = _visit_in_turns(offsets, targets, frontier, level, hops, queues)
        frontier = np.concatenate([queue[:count] for queue, count in zip(queues, counts, strict=True)])
        level += 1
    return hops


class BreadthFirst(Example):
    name, dtype = "bfs", np.int32

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        return sparse.graph(rng, n // 4, directed=False)

    def reference(self, *inputs: Values) -> object:
        return _by_frontiers(*inputs)

    def soac(self) -> Forms:
        return {"example": given(bfs, SOURCE)}

    def numpy(self) -> Forms:
        return {"frontiers": _by_frontiers}

    def scipy(self) -> Forms:
        import scipy

        def prepare(offsets: Values, targets: Values) -> tuple[Array, ...]:
            return (sparse.square_matrix(scipy.sparse, offsets, targets, np.ones(len(targets))),)

        def search(graph: Array) -> Values:
            return _hops_from_tree(*scipy.sparse.csgraph.breadth_first_order(graph, SOURCE))

        return {"breadth_first_order": Staged(search, prepare)}

    def numba_serial(self) -> Forms:
        return {"queue": _with_a_queue}

    def numba_parallel(self) -> Forms:
        return {"private queues": _in_private_queues}

    def jax(self) -> Forms:
        """Its shapes are fixed, so each level looks at every edge."""
        import jax
        import jax.numpy as jnp

        def search(offsets: Array, sources: Array, targets: Array) -> Array:
            def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
                hops, level = state
                active = (sparse.jax_take(hops, sources) == level).astype(np.int8)
                reached = jnp.zeros(len(hops), np.int8).at[targets.astype(np.uint32)].max(active)
                return jnp.where((reached > 0) & (hops < 0), level + 1, hops), level + 1

            hops = jnp.full(len(offsets) - 1, -1).at[SOURCE].set(0)
            return jax.lax.while_loop(lambda state: (state[0] == state[1]).any(), step, (hops, 0))[0]

        return {"all edges": Staged(search, sparse.with_jax_rows)}

    def torch_eager(self) -> Forms:
        import torch

        def by_frontiers(offsets: Array, targets: Array) -> Array:
            hops, level = offsets.new_full((len(offsets) - 1,), -1), 0
            hops[SOURCE] = 0
            while len(frontier := (hops == level).nonzero()[:, 0]):
                level += 1
                ends = offsets[frontier + 1]
                degrees = ends - offsets[frontier]
                shifts = (ends - degrees.cumsum(0)).repeat_interleave(degrees)
                reached = targets.index_select(0, shifts + torch.arange(len(shifts), device=shifts.device))
                hops[reached[hops.index_select(0, reached) < 0]] = level
            return hops

        return {"frontiers": by_frontiers}
