"""`h[i] = a[i] * h[i - 1] + b[i]`, as a scan and as a reduction. The operator does not commute."""

from collections.abc import Callable

import numba
import numpy as np
from numba import prange
from numpy.random import Generator

import soac
from benchmarks.workloads.base import Array, Forms, Values, Workload, any_int32
from benchmarks.workloads.loops import Filling, parallel, serial

_BLOCK = 1 << 13
"""Short enough that the product of its factors is never a subnormal number, which is slow to multiply."""


def then(f: tuple[Array, Array], g: tuple[Array, Array]) -> tuple[Array, Array]:
    """Compose two maps `h -> a * h + b`, each given as `(a, b)`."""
    return f[0] * g[0], f[1] * g[0] + g[1]


def _step_through(a: Values, b: Values, h: Values) -> None:
    for i in range(len(a)):
        h[i + 1] = a[i] * h[i] + b[i]


def _exactly(a: Values, b: Values) -> Values:
    """One step at a time: floats in double precision, integers wrapping round."""
    h = np.zeros(len(a) + 1, np.float64 if a.dtype.kind == "f" else a.dtype)
    _compiled_steps(a, b, h)
    return h[1:]


_compiled_steps = numba.njit(_step_through)


def _scan_by_halving(empty_like: Callable[[Array], Array]) -> Callable[[Array, Array], Array]:
    """A scan for libraries that have none: solve for the odd places, and fill in the even ones."""

    def scan(a: Array, b: Array) -> Array:
        h = empty_like(b)
        h[0] = b[0]
        if len(b) > 1:
            h[1::2] = scan(*then((a[:-1:2], b[:-1:2]), (a[1::2], b[1::2])))
            h[2::2] = a[2::2] * h[1:-1:2] + b[2::2]
        return h

    return scan


def compose_by_halving(a: Array, b: Array) -> Array:
    """An ordered reduction for libraries that have none. The length must be a power of two."""
    while len(a) > 1:
        a, b = then((a[0::2], b[0::2]), (a[1::2], b[1::2]))
    return b[0]


_then = serial(then)


@serial
def _compose(a: Values, b: Values) -> Array:
    """Four at a step, so that only one step in four waits for the last."""
    f = np.float32(1), np.float32(0)
    for step in range(len(a) // 4):
        i = 4 * step
        f = _then(
            f, _then(_then((a[i], b[i]), (a[i + 1], b[i + 1])), _then((a[i + 2], b[i + 2]), (a[i + 3], b[i + 3])))
        )
    for i in range(len(a) // 4 * 4, len(a)):
        f = _then(f, (a[i], b[i]))
    return f


@serial
def _scan_from(value: Array, a: Values, b: Values, h: Values) -> None:
    """Two at a step, likewise."""
    for step in range(len(a) // 2):
        i = 2 * step
        factor, term = _then((a[i], b[i]), (a[i + 1], b[i + 1]))
        h[i] = a[i] * value + b[i]
        value = factor * value + term
        h[i + 1] = value
    if len(a) % 2:
        h[-1] = a[-1] * value + b[-1]


@serial
def _one_pass(a: Values, b: Values, h: Values) -> Values:
    _scan_from(np.float32(0), a, b, h)
    return h


@parallel
def _two_passes(a: Values, b: Values, h: Values) -> Values:
    blocks = (len(a) + _BLOCK - 1) // _BLOCK
    factors, carries = np.empty(blocks, np.float32), np.empty(blocks, np.float32)
    for k in prange(blocks - 1):
        start, end = k * _BLOCK, (k + 1) * _BLOCK
        factors[k + 1], carries[k + 1] = _compose(a[start:end], b[start:end])
    carries[0] = 0
    for j in range(1, blocks):
        carries[j] += factors[j] * carries[j - 1]
    for k in prange(blocks):
        start, end = k * _BLOCK, (k + 1) * _BLOCK
        _scan_from(carries[k], a[start:end], b[start:end], h[start:end])
    return h


class Recurrence(Workload):
    name, kind, tolerance = "recurrence", "scan", 1e-3
    memory_bound = True
    cub = ("recurrence",)

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """Each value lingers over several tiles, so a wrong carry shows."""
        return 1 - rng.random(n, np.float32) / 8192, rng.random(n, np.float32) - 0.5

    def reference(self, *inputs: Values) -> object:
        return _exactly(*inputs)

    def soac(self) -> Forms:
        return {"scan": lambda a, b: soac.scan(then, (1, 0), (a, b))[1]}

    def numpy(self) -> Forms:
        return {"halving": _scan_by_halving(np.empty_like)}

    def numba_serial(self) -> Forms:
        return {"one pass": Filling(_one_pass)}

    def numba_parallel(self) -> Forms:
        return {"two passes": Filling(_two_passes)}

    def jax(self) -> Forms:
        from jax import lax

        def by_steps(a: Array, b: Array) -> Array:
            return lax.scan(lambda h, f: (f[0] * h + f[1],) * 2, np.float32(0), (a, b))[1]

        return {"scan": by_steps}

    def jax_on_gpu(self) -> Forms:
        from jax import lax

        return {"associative": lambda a, b: lax.associative_scan(then, (a, b))[1]}

    def torch_eager(self) -> Forms:
        import torch

        return {"halving": _scan_by_halving(torch.empty_like)}

    def torch_compile_on_gpu(self) -> Forms:
        """On a CPU it has no such kernel. The halving that stands in is slow to compile, and far from the best."""
        import torch

        def associative(a: Array, b: Array) -> Array:
            mode = "pointwise" if a.is_cuda else "generic"
            return torch._higher_order_ops.associative_scan(then, (a, b), 0, combine_mode=mode)[1]

        return {"associative": associative}


class Compose(Workload):
    name, kind, devices, dtype = "compose", "reduce", ("gpu",), np.int32
    cub = ("compose",)

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """Odd factors lose no bits, so every element and its place count."""
        return any_int32(rng, n) | 1, any_int32(rng, n)

    def reference(self, *inputs: Values) -> object:
        return _exactly(*inputs)[-1]

    def soac(self) -> Forms:
        return {"reduce": lambda a, b: soac.reduce(then, (1, 0), (a, b))[1]}

    def cupy(self) -> Forms:
        return {"halving": compose_by_halving}

    jax = torch_compile = cupy
