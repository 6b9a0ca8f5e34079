"""The selective scan of a state-space model, on inputs laid out as Mamba has them."""

import math
from collections.abc import Callable
from types import ModuleType

import numpy as np
from numba import prange
from numpy.random import Generator

from benchmarks.workloads.base import Array, Example, Forms, Values
from benchmarks.workloads.loops import THREADS, Filling, bounds, exp, f32, parallel, serial
from examples.selective_scan import compose, selective_scan, selective_scan_in_numpy

STATES = 16
_LANES = 64
_TIMES_IN_A_BLOCK = 32


def _in_blocks(xp: ModuleType, x: Array, dt: Array, a: Array, b: Array, c: Array) -> Array:
    """In NumPy or torch. All but the recurrence itself is done for a block of times at once."""
    y, a = xp.empty_like(x), xp.stack(list(a.T))
    h = xp.zeros_like(a)
    for start in range(0, x.shape[1], _TIMES_IN_A_BLOCK):
        times = slice(start, start + _TIMES_IN_A_BLOCK)
        steps, inputs = (xp.stack(list(values[:, times].T))[:, None] for values in (dt, x))
        decays, states = xp.exp(steps * a), xp.stack(list(b[:, times].T))[:, :, None] * (steps * inputs)
        for decay, state in zip(decays, states, strict=True):
            state += decay * h
            h = state
        y[:, times] = (c[:, times].T[:, None] @ states)[:, 0].T
    return y


def _all_at_once(xp: ModuleType, scan: Callable[[tuple[Array, Array]], Array]) -> Forms:
    """For a GPU, where a loop over the times would launch kernels for each."""

    def associative(x: Array, dt: Array, a: Array, b: Array, c: Array) -> Array:
        return (scan((xp.exp(dt[:, None] * a[:, :, None]), (dt * x)[:, None] * b))[1] * c).sum(1)

    return {"associative": associative}


@serial
def _across_channels(x: Values, dt: Values, a: Values, b: Values, c: Values, y: Values) -> Values:
    """Each lane of a vector follows one channel through time."""
    steps, inputs, outputs = np.empty(_LANES, f32), np.empty(_LANES, f32), np.empty(_LANES, f32)
    for first in range(0, len(y), _LANES):
        xs, dts, ys = x[first:], dt[first:], y[first : first + _LANES]
        rates, h = a[first : first + len(ys)].T.copy(), np.zeros((STATES, _LANES), f32)
        for t in range(x.shape[1]):
            for d in range(len(ys)):
                steps[d], inputs[d], outputs[d] = dts[d, t], dts[d, t] * xs[d, t], 0
            for s in range(STATES):
                into, out_of = b[s, t], c[s, t]
                for d in range(len(ys)):
                    h[s, d] = state = exp(steps[d] * rates[s, d]) * h[s, d] + inputs[d] * into
                    outputs[d] += out_of * state
            for d in range(len(ys)):
                ys[d, t] = outputs[d]
    return y


@parallel
def _in_parts(x: Values, dt: Values, a: Values, b: Values, c: Values, y: Values) -> Values:
    for t in prange(THREADS):
        start, end = bounds(len(y), t, THREADS)
        _across_channels(x[start:], dt[start:], a[start:], b, c, y[start:end])
    return y


class SelectiveScan(Example):
    name, tolerance = "selective-scan", 1e-4

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """Steps from 0.001 to 0.1 and rates down to -16, as a new model has them."""
        channels, length = max(1, math.isqrt(n) // STATES), max(1, math.isqrt(n) * 125 // 128)
        x, dt = rng.standard_normal((channels, length), f32), 100 ** rng.random((channels, length), f32) / 1000
        return x, dt, -STATES * rng.random((channels, STATES), f32), *rng.standard_normal((2, STATES, length), f32)

    def reference(self, *inputs: Values) -> object:
        return selective_scan_in_numpy(*(x.astype(np.float64) for x in inputs))

    def soac(self) -> Forms:
        return {"example": selective_scan}

    def numpy(self) -> Forms:
        return {"blocks": lambda *inputs: _in_blocks(np, *inputs)}

    def numba_serial(self) -> Forms:
        return {"lanes": Filling(_across_channels)}

    def numba_parallel(self) -> Forms:
        return {"lanes": Filling(_in_parts)}

    def jax(self) -> Forms:
        import jax
        import jax.numpy as jnp

        def by_steps(x: Array, dt: Array, a: Array, b: Array, c: Array) -> Array:
            def step(h: Array, now: Array) -> Array:
                x, dt, b, c = now
                h = jnp.exp(dt * a.T) * h + b[:, None] * (dt * x)
                return h, c @ h

            return jax.lax.scan(step, jnp.zeros_like(a.T), (x.T, dt.T, b.T, c.T))[1].T

        return {"scan": by_steps}

    def jax_on_gpu(self) -> Forms:
        import jax

        return _all_at_once(jax.numpy, lambda maps: jax.lax.associative_scan(compose, maps, axis=2))

    def torch_eager(self) -> Forms:
        import torch

        return {"blocks": lambda *inputs: _in_blocks(torch, *inputs)}

    def torch_compile_on_gpu(self) -> Forms:
        import torch

        def scan(maps: tuple[Array, Array]) -> Array:
            mode = "pointwise" if maps[0].is_cuda else "generic"
            return torch._higher_order_ops.associative_scan(compose, maps, 2, combine_mode=mode)

        return _all_at_once(torch, scan)
