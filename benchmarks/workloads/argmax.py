"""The index of the first maximum. There are ties, and no NaNs."""

import numpy as np
from numba import prange
from numpy.random import Generator

import soac
from benchmarks.workloads.base import Array, Forms, Values, Workload
from benchmarks.workloads.loops import parallel, serial

_BLOCK = 1 << 11


def _in_order(x: Array) -> Array:
    return soac.reduce(lambda a, b: b if b[0] > a[0] else a, (-np.inf, 0), (x, soac.iota(len(x))))[1]


def _in_any_order(x: Array) -> Array:
    def better(a: Array, b: Array) -> Array:
        return b if b[0] > a[0] or (b[0] == a[0] and b[1] < a[1]) else a

    return soac.reduce(better, (-np.inf, len(x)), (x, soac.iota(len(x))), commutative=True)[1]


@serial
def _key(bits: Array) -> Array:
    """An integer that orders as the float with these bits does. Numba vectorises no maximum of floats."""
    return np.int32(-(bits & 0x7FFFFFFF) if bits < 0 else bits)


@serial
def _largest(bits: Values) -> Array:
    best = _key(bits[0])
    for i in range(len(bits)):
        best = max(best, _key(bits[i]))
    return best


def _by_blocks(x: Values) -> int:
    """A maximum vectorises and an argmax does not, so find the block first."""
    bits, tops = x.view(np.int32), np.empty((len(x) + _BLOCK - 1) // _BLOCK, np.int32)
    for block in prange(len(tops)):
        tops[block] = _largest(bits[block * _BLOCK : (block + 1) * _BLOCK])
    return _locate(bits, tops)


@serial
def _locate(bits: Values, tops: Values) -> int:
    block, i = int(tops.argmax()), 0
    rest, top = bits[block * _BLOCK :], tops[block]
    while _key(rest[i]) != top:
        i += 1
    return block * _BLOCK + i


_serial_blocks, _parallel_blocks = serial(_by_blocks), parallel(_by_blocks)


class Argmax(Workload):
    name, kind, devices, dtype = "argmax", "reduce", ("cpu",), np.int64
    memory_bound = True

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """Each value comes about four times in the whole."""
        return (rng.integers(-2 * n, 2 * n + 1, n).astype(np.float32),)

    def reference(self, *inputs: Values) -> object:
        return np.flatnonzero(inputs[0] == inputs[0].max())[0]

    def soac(self) -> Forms:
        return {"in order": _in_order, "commutative": _in_any_order}

    def numpy(self) -> Forms:
        return {"argmax": np.ndarray.argmax}

    def numba_serial(self) -> Forms:
        return {"blocks": _serial_blocks}

    def numba_parallel(self) -> Forms:
        return {"blocks": _parallel_blocks}

    def jax(self) -> Forms:
        import jax.numpy as jnp

        return {"argmax": jnp.argmax, "max, min": lambda x: jnp.where(x == x.max(), jnp.arange(len(x)), len(x)).min()}

    def torch_eager(self) -> Forms:
        return {"argmax": lambda x: x.argmax()}

    torch_compile = torch_eager
