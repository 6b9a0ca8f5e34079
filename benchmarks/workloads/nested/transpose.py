"""A matrix's transpose, as a new array in C order."""

import math

import numpy as np
from numba import prange
from numpy.random import Generator

import soac
from benchmarks.workloads.base import Forms, Nested, Values
from benchmarks.workloads.loops import Filling, parallel, serial

_TILE = 256


def _in_strips(m: Values) -> Values:
    """The lines that a strip reads stay in the cache until all their elements are used."""
    result = np.empty(m.shape[::-1], m.dtype)
    for start in range(0, len(m), _TILE):
        result[:, start : start + _TILE] = m[start : start + _TILE].T
    return result


def _in_tiles(m: Values, result: Values) -> Values:
    rows, columns = m.shape
    for band in prange((columns + _TILE - 1) // _TILE):
        for top in range(0, rows, _TILE):
            for j in range(np.uint64(band * _TILE), np.uint64(min(columns, (band + 1) * _TILE))):
                for i in range(np.uint64(top), np.uint64(min(rows, top + _TILE))):
                    result[j, i] = m[i, j]
    return result


def _turned(m: Values) -> tuple[Values, ...]:
    return (np.empty(m.shape[::-1], m.dtype),)


_serial_tiles, _parallel_tiles = serial(_in_tiles), parallel(_in_tiles)


class Transpose(Nested):
    name = "transpose"

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """Nearly square. Sides that are powers of two would crowd a column into a few sets of the cache."""
        rows = max(1, math.isqrt(n) * 125 // 128)
        return (rng.random((rows, n // rows), np.float32),)

    def reference(self, *inputs: Values) -> object:
        return inputs[0].T.copy()

    def soac(self) -> Forms:
        return {"map": lambda m: soac.map(lambda column: column, m.T)}

    def numpy(self) -> Forms:
        return {"copy": lambda m: m.T.copy(), "strips": _in_strips}

    def numba_serial(self) -> Forms:
        return {"tiles": Filling(_serial_tiles, _turned)}

    def numba_parallel(self) -> Forms:
        return {"tiles": Filling(_parallel_tiles, _turned)}

    def cupy(self) -> Forms:
        return {"copy": lambda m: m.T.copy(order="C")}

    def jax(self) -> Forms:
        return {"transpose": lambda m: m.T}

    def torch_eager(self) -> Forms:
        return {"contiguous": lambda m: m.T.contiguous()}

    torch_compile = torch_eager
