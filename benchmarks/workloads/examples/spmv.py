"""A sparse matrix times a vector. The lengths of its rows follow a power law, and so do those of its columns."""

import operator
from types import ModuleType

import numpy as np
from numba import prange
from numpy.random import Generator

from benchmarks.workloads import sparse
from benchmarks.workloads.base import Array, Example, Forms, Staged, Values, sixteenths
from benchmarks.workloads.loops import THREADS, Filling, parallel, serial
from examples.spmv import spmv, spmv_in_numpy


@serial
def _multiply(offsets: Values, columns: Values, values: Values, x: Values, y: Values) -> Values:
    for i in range(len(y)):
        total = np.float32(0)
        for j in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            total += values[j] * x[np.uint32(columns[j])]
        y[i] = total
    return y


@parallel
def _balanced(offsets: Values, columns: Values, values: Values, x: Values, y: Values) -> Values:
    for t in prange(THREADS):
        first, end = sparse.balanced_bounds(offsets, t, THREADS)
        _multiply(offsets[first:], columns, values, x, y[first:end])
    return y


def _by_reduceat(offsets: Values, columns: Values, values: Values, x: Values) -> Values:
    products = x.take(columns)
    products *= values
    return sparse.sums_by_reduceat(offsets, products)


def _as_a_matrix(module: ModuleType) -> Forms:
    return {"CSR": Staged(operator.matmul, lambda *inputs: (sparse.square_matrix(module, *inputs[:3]), inputs[3]))}


class SparseProduct(Example):
    name = "spmv"

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        offsets, columns = sparse.graph(rng, n // 2, directed=True)
        return offsets, columns, sixteenths(rng, len(columns)), sixteenths(rng, len(offsets) - 1)

    def reference(self, *inputs: Values) -> object:
        return spmv_in_numpy(*inputs)

    def soac(self) -> Forms:
        return {"example": spmv}

    def numpy(self) -> Forms:
        return {"reduceat": _by_reduceat}

    def scipy(self) -> Forms:
        import scipy

        return _as_a_matrix(scipy.sparse)

    def numba_serial(self) -> Forms:
        return {"loop": Filling(_multiply, sparse.one_for_each_row)}

    def numba_parallel(self) -> Forms:
        return {"balanced": Filling(_balanced, sparse.one_for_each_row)}

    def cupy(self) -> Forms:
        import cupyx.scipy.sparse

        return _as_a_matrix(cupyx.scipy.sparse)

    def jax(self) -> Forms:
        def multiply(offsets: Array, rows: Array, columns: Array, values: Array, x: Array) -> Array:
            return sparse.jax_sums(rows, values * sparse.jax_take(x, columns), len(offsets) - 1)

        return {"segment_sum": Staged(multiply, sparse.with_jax_rows)}

    def torch_eager(self) -> Forms:
        return {"CSR": Staged(operator.matmul, lambda *inputs: (sparse.torch_matrix(*inputs[:3]), inputs[3]))}
