"""`2.5 * x + y`: the simplest map, and on a tiny array the cost of a call."""

import numpy as np
from numba import prange
from numpy.random import Generator

from benchmarks.workloads.base import Array, Forms, Kind, Values, Workload
from benchmarks.workloads.loops import Filling, parallel, serial

ALPHA = 2.5
_ALPHA32 = np.float32(ALPHA)


def saxpy(x: Array, y: Array) -> Array:
    return ALPHA * x + y


def _in_place(x: Values, y: Values) -> Values:
    z: Values = x * _ALPHA32
    z += y
    return z


def _loop(x: Values, y: Values, z: Values) -> Values:
    for i in prange(len(x)):
        z[i] = _ALPHA32 * x[i] + y[i]
    return z


_serial_loop, _parallel_loop = serial(_loop), parallel(_loop)


@serial
def _allocating(x: Values, y: Values) -> Values:
    return _serial_loop(x, y, np.empty_like(x))


class Saxpy(Workload):
    name, tolerance = "saxpy", 1e-6
    kind: Kind = "map"
    memory_bound = grown = True
    cub = ("saxpy",)

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        return rng.random(n, np.float32), rng.random(n, np.float32)

    def reference(self, *inputs: Values) -> object:
        return saxpy(inputs[0].astype(np.float64), inputs[1])

    def soac(self) -> Forms:
        return {"map": saxpy}

    def numpy(self) -> Forms:
        return {"in place": _in_place}

    def numexpr(self) -> Forms:
        import numexpr

        compiled = numexpr.NumExpr("a * x + y", [(name, float) for name in "axy"])
        return {"precompiled": lambda x, y: compiled(_ALPHA32, x, y, ex_uses_vml=False)}

    def numba_serial(self) -> Forms:
        return {"loop": Filling(_serial_loop), "allocating": _allocating}

    def numba_parallel(self) -> Forms:
        return {"loop": Filling(_parallel_loop)}

    def cupy(self) -> Forms:
        import cupy

        kernel = cupy.ElementwiseKernel("float32 x, float32 y", "float32 z", f"z = {ALPHA}f * x + y", "saxpy")
        return {"ElementwiseKernel": kernel}

    def jax(self) -> Forms:
        return {"map": saxpy}

    def torch_eager(self) -> Forms:
        return {"add": lambda x, y: y.add(x, alpha=ALPHA)}

    def torch_compile(self) -> Forms:
        return {"map": saxpy}


class WarmCall(Saxpy):
    name, kind = "warm-call", "call"
    memory_bound = grown = False

    def sizes(self, asked: tuple[int, ...]) -> tuple[int, ...]:
        return (16,)
