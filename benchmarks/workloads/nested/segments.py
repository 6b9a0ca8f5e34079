"""The sum of each segment of an array, given where the segments start."""

import numpy as np
from numba import prange
from numpy.random import Generator

import soac
from benchmarks.workloads import sparse
from benchmarks.workloads.base import Array, Forms, Nested, Staged, Values, sixteenths
from benchmarks.workloads.loops import THREADS, Filling, parallel, serial


@serial
def _sum_segments(offsets: Values, xs: Values, sums: Values) -> Values:
    for i in range(len(sums)):
        total = np.float32(0)
        for j in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            total += xs[j]
        sums[i] = total
    return sums


@parallel
def _balanced(offsets: Values, xs: Values, sums: Values) -> Values:
    for t in prange(THREADS):
        first, end = sparse.balanced_bounds(offsets, t, THREADS)
        _sum_segments(offsets[first:], xs, sums[first:end])
    return sums


class SegmentedReduce(Nested):
    name, cub = "segmented-reduce", ("segments",)
    mean_length = sparse.MEAN_DEGREE

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """The lengths follow a power law."""
        count = max(2, n // self.mean_length)
        return sparse.offsets_of(np.bincount(sparse.power_law(rng, count, n), minlength=count)), sixteenths(rng, n)

    def reference(self, *inputs: Values) -> object:
        return sparse.exact_sums(*inputs)

    def soac(self) -> Forms:
        return {"segmented_reduce": lambda offsets, xs: soac.segmented_reduce(np.add, 0, offsets, xs)}

    def numpy(self) -> Forms:
        return {"reduceat": sparse.sums_by_reduceat}

    def numba_serial(self) -> Forms:
        return {"loop": Filling(_sum_segments, sparse.one_for_each_row)}

    def numba_parallel(self) -> Forms:
        return {"balanced": Filling(_balanced, sparse.one_for_each_row)}

    def jax(self) -> Forms:
        def by_rows(offsets: Array, rows: Array, xs: Array) -> Array:
            return sparse.jax_sums(rows, xs, len(offsets) - 1)

        return {"segment_sum": Staged(by_rows, sparse.with_jax_rows)}

    def torch_eager(self) -> Forms:
        import torch

        return {"segment_reduce": lambda offsets, xs: torch.segment_reduce(xs, "sum", offsets=offsets, unsafe=True)}


class LongSegments(SegmentedReduce):
    """CUB gives each segment a group of threads, so it is at its best here and not on short ones."""

    name, devices, mean_length = "segmented-long", ("gpu",), 8192
