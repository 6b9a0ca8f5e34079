"""The plainest reductions."""

import numpy as np
from numba import prange
from numpy.random import Generator

import soac
from benchmarks.workloads.base import Array, Forms, Values, Workload, sixteenths
from benchmarks.workloads.loops import parallel, serial


def _loop(x: Values, y: Values) -> Array:
    total = np.float32(0)
    for i in prange(len(x)):
        total += x[i] * y[i]
    return total


_serial_loop, _parallel_loop = serial(_loop), parallel(_loop)


class Dot(Workload):
    name, kind = "dot", "reduce"
    memory_bound = grown = True
    cub = ("dot_zipped", "dot_wide")

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        return sixteenths(rng, n), sixteenths(rng, n)

    def reference(self, *inputs: Values) -> object:
        return (inputs[0] * inputs[1]).sum(dtype=np.float64)

    def soac(self) -> Forms:
        return {"reduce": lambda x, y: soac.reduce(np.add, 0, x * y)}

    def numpy(self) -> Forms:
        return {"BLAS": np.dot}

    def numexpr(self) -> Forms:
        import numexpr

        compiled = numexpr.NumExpr("sum(x * y)", [(name, float) for name in "xy"])
        return {"precompiled": lambda x, y: compiled(x, y, ex_uses_vml=False)}

    def numba_serial(self) -> Forms:
        return {"loop": _serial_loop}

    def numba_parallel(self) -> Forms:
        return {"loop": _parallel_loop}

    def cupy(self) -> Forms:
        return {"dot": lambda x, y: x.dot(y)}

    def jax(self) -> Forms:
        return {"sum": lambda x, y: (x * y).sum(), "dot": lambda x, y: x.dot(y, precision="highest")}

    def torch_eager(self) -> Forms:
        return {"dot": lambda x, y: x.dot(y)}

    def torch_compile(self) -> Forms:
        return {"sum": lambda x, y: (x * y).sum()}


class Sum(Workload):
    name, kind, devices, tolerance = "sum", "reduce", ("gpu",), 2e-5
    cub = ("sum",)

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        return (rng.random(n, np.float32),)

    def reference(self, *inputs: Values) -> object:
        return inputs[0].sum(dtype=np.float64)

    def soac(self) -> Forms:
        return {"reduce": lambda x: soac.reduce(np.add, 0, x)}

    def cupy(self) -> Forms:
        return {"sum": lambda x: x.sum()}

    jax = torch_eager = torch_compile = cupy
