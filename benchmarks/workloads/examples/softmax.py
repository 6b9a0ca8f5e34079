"""The softmax of each row of a classifier's scores."""

import numpy as np
from numba import prange
from numpy.random import Generator

from benchmarks.workloads.base import Array, Example, Forms, Values
from benchmarks.workloads.loops import Filling, exp, f32, parallel, serial
from examples.softmax import softmax

CLASSES = 1000
_ROWS_IN_A_BLOCK = 64


def _in_blocks(scores: Values, dtype: type[np.floating] = f32) -> Values:
    """A block stays in the cache through all five passes."""
    weights = np.empty_like(scores, dtype)
    for start in range(0, len(scores), _ROWS_IN_A_BLOCK):
        x, block = scores[start : start + _ROWS_IN_A_BLOCK], weights[start : start + _ROWS_IN_A_BLOCK]
        np.exp(np.subtract(x, x.max(1, keepdims=True), out=block, dtype=dtype), out=block)
        block *= 1 / block.sum(1, keepdims=True)
    return weights


@serial
def _greatest(x: Values) -> Array:
    """Among integers with the floats' order, since only their maximum is vectorised."""
    bits, top = x.view(np.int32), np.int32(-(2**31))
    for j in range(len(bits)):
        top = max(top, np.int32(bits[j] ^ (bits[j] >> 31 & 0x7FFFFFFF)))
    return np.int32(top ^ (top >> 31 & 0x7FFFFFFF)).view(f32)


@serial
def _row(x: Values, weights: Values) -> None:
    top, total = _greatest(x), f32(0)
    for j in range(len(x)):
        weights[j] = weight = exp(x[j] - top)
        total += weight
    scale = f32(1) / total
    for j in range(len(x)):
        weights[j] *= scale


def _loop(scores: Values, weights: Values) -> Values:
    for i in prange(len(scores)):
        _row(scores[i], weights[i])
    return weights


_serial_loop, _parallel_loop = serial(_loop), parallel(_loop)


class Softmax(Example):
    name, tolerance = "softmax", 2e-5

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """So large that a form which does not subtract the maximum overflows."""
        return (100 + 3 * rng.standard_normal((max(1, n // CLASSES), CLASSES), f32),)

    def reference(self, *inputs: Values) -> object:
        return _in_blocks(inputs[0], np.float64)

    def allowed_error(self, answer: Values) -> Values:
        return self.tolerance * answer

    def soac(self) -> Forms:
        return {"example": softmax}

    def numpy(self) -> Forms:
        return {"blocks": _in_blocks}

    def scipy(self) -> Forms:
        import scipy

        return {"softmax": lambda scores: scipy.special.softmax(scores, 1)}

    def numba_serial(self) -> Forms:
        return {"loop": Filling(_serial_loop)}

    def numba_parallel(self) -> Forms:
        return {"loop": Filling(_parallel_loop)}

    def jax(self) -> Forms:
        import jax

        return {"softmax": jax.nn.softmax}

    def torch_eager(self) -> Forms:
        return {"softmax": lambda scores: scores.softmax(1)}

    torch_compile = torch_eager
