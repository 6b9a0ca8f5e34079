"""The mean and the variance of data far from zero, where a plain sum of squares in float32 is all rounding error."""

from collections.abc import Callable

import numpy as np
from numba import prange
from numpy.random import Generator

import soac
from benchmarks.workloads.base import Array, Forms, Values, Workload
from benchmarks.workloads.loops import parallel, serial

_BLOCK = 1 << 13


def _two_passes(x: Array) -> Array:
    mean = soac.reduce(np.add, 0, x) / len(x)
    return mean, soac.reduce(np.add, 0, (x - mean) ** 2) / len(x)


def _shifted(total: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """One pass: measured from any one sample, the data lie near zero."""

    def moments(x: Array) -> Array:
        d = x - x[0]
        offset = total(d) / len(x)
        return x[0] + offset, total(d * d) / len(x) - offset * offset

    return moments


def _in_double(x: Array) -> Array:
    wide = x.astype(np.float64)
    mean = soac.reduce(np.add, 0, wide) / len(x)
    return mean, soac.reduce(np.add, 0, wide * wide) / len(x) - mean * mean


def _in_blocks(x: Values) -> tuple[float, float]:
    """Shifted, with a temporary that stays in the cache."""
    total = squares = 0.0
    for start in range(0, len(x), 8 * _BLOCK):
        d = x[start : start + 8 * _BLOCK] - x[0]
        total, squares = total + float(d.sum()), squares + float(d.dot(d))
    return x[0] + total / len(x), squares / len(x) - (total / len(x)) ** 2


@serial
def _block_sums(x: Values, shift: Array) -> Array:
    total = squares = np.float32(0)
    for i in range(len(x)):
        total += x[i] - shift
        squares += (x[i] - shift) * (x[i] - shift)
    return total, squares


def _loop(x: Values) -> tuple[float, float]:
    """Shifted, in float32 within a block and in float64 across them."""
    total = squares = 0.0
    for block in prange((len(x) + _BLOCK - 1) // _BLOCK):
        sums = _block_sums(x[block * _BLOCK : (block + 1) * _BLOCK], x[0])
        total += sums[0]
        squares += sums[1]
    return x[0] + total / len(x), squares / len(x) - (total / len(x)) ** 2


_serial_loop, _parallel_loop = serial(_loop), parallel(_loop)


class MeanVariance(Workload):
    name, kind, devices, tolerance = "mean-variance", "reduce", ("cpu",), 1e-3
    memory_bound = True

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        return (10_000 + rng.standard_normal(n, np.float32),)

    def reference(self, *inputs: Values) -> object:
        return inputs[0].mean(dtype=np.float64), inputs[0].var(dtype=np.float64)

    def soac(self) -> Forms:
        shifted = _shifted(lambda x: soac.reduce(np.add, 0, x))
        return {"two passes": _two_passes, "shifted": shifted, "float64": _in_double}

    def numpy(self) -> Forms:
        return {"shifted blocks": _in_blocks}

    def numba_serial(self) -> Forms:
        return {"shifted blocks": _serial_loop}

    def numba_parallel(self) -> Forms:
        return {"shifted blocks": _parallel_loop}

    def jax(self) -> Forms:
        return {"var": lambda x: (x.mean(), x.var()), "shifted": _shifted(lambda x: x.sum())}

    def torch_eager(self) -> Forms:
        import torch

        return {"var_mean": lambda x: torch.var_mean(x, correction=0)[::-1], "shifted": _shifted(torch.sum)}

    def torch_compile(self) -> Forms:
        return self.torch_eager()
