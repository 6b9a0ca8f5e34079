"""The pull of each body on every other. No form makes use of a pull's being mutual."""

import math
from collections.abc import Callable

import numpy as np
from numba import prange
from numpy.random import Generator

from benchmarks.workloads.base import Array, Example, Forms, Staged, Values
from benchmarks.workloads.loops import f32, parallel, serial
from examples.nbody import SOFTENING, Body, accelerations

_PAIRS_IN_A_BLOCK = 1 << 15


def _in_blocks(*bodies: Values) -> tuple[Values, ...]:
    positions, mass = np.array(bodies[:3]), bodies[3]
    result, rows = np.empty_like(positions), 1 + _PAIRS_IN_A_BLOCK // len(mass)
    for start in range(0, len(mass), rows):
        gaps = positions[:, None] - positions[:, start : start + rows, None]
        squared = np.einsum("kij,kij->ij", gaps, gaps) + SOFTENING
        result[:, start : start + rows] = np.vecdot(gaps, mass / (squared * np.sqrt(squared)))
    return tuple(result)


def _pulls(rsqrt: Callable[[Array], Array], dx: Array, dy: Array, dz: Array, mass: Array) -> tuple[Array, ...]:
    inverse = rsqrt(dx * dx + dy * dy + dz * dz + SOFTENING)
    strength = mass * inverse * inverse * inverse
    return dx * strength, dy * strength, dz * strength


def _broadcast(rsqrt: Callable[[Array], Array]) -> Forms:
    def all_pairs(x: Array, y: Array, z: Array, mass: Array) -> tuple[Array, ...]:
        return tuple(part.sum(1) for part in _pulls(rsqrt, x - x[:, None], y - y[:, None], z - z[:, None], mass))

    return {"broadcast": all_pairs}


def _loop(x: Values, y: Values, z: Values, mass: Values) -> tuple[Values, ...]:
    ax, ay, az = np.empty_like(x), np.empty_like(x), np.empty_like(x)
    for i in prange(len(x)):
        sx = sy = sz = f32(0)
        for j in range(len(x)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            inverse = f32(1) / np.sqrt(dx * dx + dy * dy + dz * dz + f32(SOFTENING))
            strength = mass[j] * inverse * inverse * inverse
            sx, sy, sz = sx + dx * strength, sy + dy * strength, sz + dz * strength
        ax[i], ay[i], az[i] = sx, sy, sz
    return ax, ay, az


_serial_loop, _parallel_loop = serial(_loop), parallel(_loop)


class NBody(Example):
    name, tolerance = "n-body", 2e-5

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        count = max(2, math.isqrt(n))
        return *rng.standard_normal((3, count), f32), rng.random(count, f32)

    def reference(self, *inputs: Values) -> object:
        return _in_blocks(*(x.astype(np.float64) for x in inputs))

    def soac(self) -> Forms:
        return {"example": Staged(accelerations, lambda *inputs: (Body(*inputs),))}

    def numpy(self) -> Forms:
        return {"blocks": _in_blocks}

    def numba_serial(self) -> Forms:
        return {"loop": _serial_loop}

    def numba_parallel(self) -> Forms:
        return {"loop": _parallel_loop}

    def jax(self) -> Forms:
        """On a CPU, the broadcast form stores every pair."""
        import jax

        def by_sources(x: Array, y: Array, z: Array, mass: Array) -> Array:
            def add(totals: Array, by: Array) -> Array:
                pulls = _pulls(jax.lax.rsqrt, by[0] - x, by[1] - y, by[2] - z, by[3])
                return tuple(total + pull for total, pull in zip(totals, pulls, strict=True)), None

            return jax.lax.scan(add, (jax.numpy.zeros_like(x),) * 3, (x, y, z, mass))[0]

        return {"scan": by_sources}

    def jax_on_gpu(self) -> Forms:
        import jax

        return _broadcast(jax.lax.rsqrt)

    def torch_compile(self) -> Forms:
        import torch

        return _broadcast(torch.rsqrt)
