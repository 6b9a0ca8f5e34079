"""The sum of each row of a tall matrix."""

import numpy as np
from numba import prange
from numpy.random import Generator

import soac
from benchmarks.workloads.base import Forms, Nested, Values, sixteenths
from benchmarks.workloads.loops import Filling, parallel, serial

COLUMNS = 100


def _loop(m: Values, sums: Values) -> Values:
    for i in prange(len(m)):
        total = np.float32(0)
        for j in range(COLUMNS):
            total += m[i, j]
        sums[i] = total
    return sums


def _one_for_each_row(m: Values) -> tuple[Values, ...]:
    return (np.empty(len(m), m.dtype),)


_serial_loop, _parallel_loop = serial(_loop), parallel(_loop)


class RowSums(Nested):
    name, cub = "row-sums", ("rows",)

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        return (sixteenths(rng, max(1, n // COLUMNS) * COLUMNS).reshape(-1, COLUMNS),)

    def reference(self, *inputs: Values) -> object:
        return inputs[0].sum(1, np.float64)

    def soac(self) -> Forms:
        return {"map of reduce": lambda m: soac.map(lambda row: soac.reduce(np.add, 0, row), m)}

    def numpy(self) -> Forms:
        return {"einsum": lambda m: np.einsum("ij->i", m), "BLAS": lambda m: m @ np.ones(COLUMNS, m.dtype)}

    def numba_serial(self) -> Forms:
        return {"loop": Filling(_serial_loop, _one_for_each_row)}

    def numba_parallel(self) -> Forms:
        return {"loop": Filling(_parallel_loop, _one_for_each_row)}

    def cupy(self) -> Forms:
        return {"sum": lambda m: m.sum(1)}

    jax = torch_compile = cupy

    def torch_eager(self) -> Forms:
        return {"sum": lambda m: m.sum(1), "BLAS": lambda m: m @ m.new_ones(COLUMNS)}
