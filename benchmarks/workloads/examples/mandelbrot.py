"""Escape times over the whole Mandelbrot set. No form knows its shape or its symmetry."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numba
import numpy as np
from numba import prange
from numpy.random import Generator

from benchmarks.workloads.base import Array, Example, Forms, Staged, Values, given
from benchmarks.workloads.loops import THREADS, Filling, f32, parallel
from examples.mandelbrot import mandelbrot

LIMIT = 256
_UNROLLED = 8
_LANES = 32
_ROWS_IN_A_BLOCK = 32

State: TypeAlias = tuple[Array, Array, Array]


def _advance(real: Array, imag: Array, steps: Array, x: Array, y: Array, count: int = _UNROLLED) -> State:
    """Some steps with no branch. A point that has escaped never comes back, even as it overflows."""
    for _ in range(count):
        rr, ii = real * real, imag * imag
        real, imag, steps = rr - ii + x, (real + real) * imag + y, steps + (rr + ii <= 4)
    return real, imag, steps


def _by_survivors(xs: Values, ys: Values) -> Values:
    """After every few steps, the points that have escaped are dropped."""
    result = np.empty((len(ys), len(xs)), np.int32)
    for start in range(0, len(ys), _ROWS_IN_A_BLOCK):
        block = result[start : start + _ROWS_IN_A_BLOCK].reshape(-1)
        x, y = (grid.ravel() for grid in np.meshgrid(xs, ys[start : start + _ROWS_IN_A_BLOCK]))
        real, imag, places = x, y, np.arange(len(x))
        for done in range(0, LIMIT, _UNROLLED):
            with np.errstate(all="ignore"):
                real, imag, steps = _advance(real, imag, np.uint8(0), x, y)
            block[places] = steps + np.int32(done)
            left = np.flatnonzero(steps == _UNROLLED)
            real, imag, x, y, places = (values.take(left) for values in (real, imag, x, y, places))
    return result


@numba.njit(fastmath={"contract"}, error_model="numpy")  # type: ignore[untyped-decorator]
def _rows(xs: Values, ys: Values, first: int, stride: int, result: Values) -> None:
    """Neighbours step together, in vectors, until all have escaped. That needs infinities, so no other fast math."""
    reals, imags = np.empty(_LANES, f32), np.empty(_LANES, f32)
    for i in range(first, len(ys), stride):
        for start in range(0, len(xs), _LANES):
            x, y, counts = xs[start : start + _LANES], ys[i], result[i, start : start + _LANES]
            for j in range(len(x)):
                reals[j], imags[j], counts[j] = x[j], y, 0
            for done in range(_UNROLLED, LIMIT + 1, _UNROLLED):
                most = np.int32(0)
                for j in range(len(x)):
                    real, imag, steps = reals[j], imags[j], counts[j]
                    for _ in range(_UNROLLED):
                        ii = imag * imag
                        steps = np.int32(steps + (real * real + ii <= f32(4)))
                        real, imag = real * real + (x[j] - ii), (real + real) * imag + y
                    reals[j], imags[j], counts[j], most = real, imag, steps, max(most, steps)
                if most < done:
                    break


def _on_one_thread(xs: Values, ys: Values, result: Values) -> Values:
    _rows(xs, ys, 0, 1, result)
    return result


@parallel
def _in_turns(xs: Values, ys: Values, result: Values) -> Values:
    for t in prange(THREADS):
        _rows(xs, ys, np.int64(t), THREADS, result)
    return result


def _grid(xs: Values, ys: Values) -> tuple[Values, ...]:
    return (np.empty((len(ys), len(xs)), np.int32),)


class Mandelbrot(Example):
    name, dtype, strays = "mandelbrot", np.int32, 0.01

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        side, shift = max(2, math.isqrt(n) // 4), rng.random() / 100
        return np.linspace(-2 + shift, 0.6, side, dtype=f32), np.linspace(-1.2, 1.2 + shift, side, dtype=f32)

    def reference(self, *inputs: Values) -> object:
        """In float32, like the forms. One that fuses a multiplication and an addition strays near the set's edge."""
        return _by_survivors(*inputs)

    def soac(self) -> Forms:
        return {"example": given(mandelbrot, LIMIT)}

    def numpy(self) -> Forms:
        return {"survivors": _by_survivors}

    def numba_serial(self) -> Forms:
        return {"lanes": Filling(_on_one_thread, _grid)}

    def numba_parallel(self) -> Forms:
        return {"lanes": Filling(_in_turns, _grid)}

    def jax(self) -> Forms:
        import jax
        import jax.numpy as jnp

        def whole_grid(xs: Array, ys: Array) -> Array:
            x, y = jnp.meshgrid(xs, ys)

            def step(_: Array, state: State) -> State:
                return _advance(*state, xs, ys[:, None])

            return jax.lax.fori_loop(0, LIMIT // _UNROLLED, step, (x, y, jnp.zeros(x.shape, np.int32)))[2]

        return {"whole grid": whole_grid}

    def torch_compile(self) -> Forms:
        """Two steps to a kernel. The time to compile it multiplies with each step."""
        import torch

        def whole_grid(advance: Callable[..., State], xs: Array, ys: Array) -> Array:
            imag, real = (grid.contiguous() for grid in torch.meshgrid(ys, xs, indexing="ij"))
            state = real, imag, torch.zeros_like(real)
            for _ in range(LIMIT // 2):
                state = advance(*state, xs, ys[:, None], 2)
            return state[2].int()

        return {"whole grid": Staged(_advance, drive=whole_grid)}
