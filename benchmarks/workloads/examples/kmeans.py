"""Some of Lloyd's steps. Every form measures each point against each centre; a peer may do so by a matrix product."""

from collections.abc import Callable

import numpy as np
from numba import prange
from numpy.random import Generator

from benchmarks.workloads.base import Array, Example, Forms, Staged, Values, given
from benchmarks.workloads.loops import THREADS, bounds, f32, parallel, serial
from examples.kmeans import kmeans

CLUSTERS, DIMENSIONS, STEPS = 32, 16, 5
_LANES = 256
_BLOCK = 1 << 12


def _repeat(step: Callable[[Array, Array], Array], points: Array, centres: Array) -> Array:
    for _ in range(STEPS):
        centres = step(points, centres)
    return centres


def _step_in_blocks(points: Values, centres: Values) -> Values:
    """Of `|p - c|^2 / 2`, only `|c|^2 / 2 - p @ c` depends on the centre."""
    sums, counts = np.zeros_like(centres), np.zeros(CLUSTERS, centres.dtype)
    halves, units = (centres**2).sum(1) / 2, np.eye(CLUSTERS, dtype=centres.dtype)
    for start in range(0, len(points), _BLOCK):
        block = points[start : start + _BLOCK]
        labels = (halves - block @ centres.T).argmin(1)
        sums += units.take(labels, 0).T @ block
        counts += np.bincount(labels, minlength=CLUSTERS)
    return np.where(counts[:, None] > 0, sums / counts.clip(1)[:, None], centres)


@serial
def _assign(points: Values, centres: Values, sums: Values, counts: Values) -> None:
    """A block of points is transposed, so that each lane of a vector measures one of them."""
    columns, least, labels = np.empty((DIMENSIONS, _LANES), f32), np.empty(_LANES, f32), np.empty(_LANES, np.uint32)
    sums[:], counts[:] = 0, 0
    for start in range(0, len(points), _LANES):
        block = points[start : start + _LANES]
        for i in range(len(block)):
            for d in range(DIMENSIONS):
                columns[d, i] = block[i, d]
        least[:] = np.finfo(f32).max
        for k in range(CLUSTERS):
            centre, half = centres[k], f32(0)
            for d in range(DIMENSIONS):
                half += f32(0.5) * centre[d] * centre[d]
            for i in range(len(block)):
                score = half
                for d in range(DIMENSIONS):
                    score -= columns[d, i] * centre[d]
                labels[i] = np.uint32(k) if score < least[i] else labels[i]
                least[i] = score if score < least[i] else least[i]
        for i in range(len(block)):
            label = labels[i]
            counts[label] += 1
            for d in range(DIMENSIONS):
                sums[label, d] += block[i, d]


@serial
def _move(sums: Values, counts: Values, centres: Values) -> None:
    for k in range(CLUSTERS):
        count = counts[:, k].sum()
        for d in range(DIMENSIONS if count else 0):
            centres[k, d] = sums[:, k, d].sum() / count


def _loop(points: Values, centres: Values, parts: int) -> Values:
    centres = centres.copy()
    sums, counts = np.empty((parts, CLUSTERS, DIMENSIONS), f32), np.empty((parts, 2 * CLUSTERS), np.int64)
    for _ in range(STEPS):
        for t in prange(parts):
            start, end = bounds(len(points), t, parts)
            _assign(points[start:end], centres, sums[t], counts[t])
        _move(sums, counts, centres)
    return centres


_serial_loop, _parallel_loop = serial(_loop), parallel(_loop)


def _steps_in_jax() -> Forms:
    import jax
    import jax.numpy as jnp

    def by_product(points: Array, centres: Array) -> Array:
        return ((centres**2).sum(1) / 2 - jnp.matmul(points, centres.T, precision="highest")).argmin(1)

    def moved(centres: Array, sums: Array, counts: Array) -> Array:
        return jnp.where(counts[:, None] > 0, sums / counts[:, None], centres)

    def scattering(points: Array, centres: Array) -> Array:
        labels = by_product(points, centres)
        return moved(centres, jax.ops.segment_sum(points, labels, CLUSTERS), jnp.bincount(labels, length=CLUSTERS))

    def summing(points: Array, centres: Array, labels: Array) -> Array:
        members = jax.nn.one_hot(labels, CLUSTERS)
        return moved(centres, jnp.matmul(members.T, points, precision="highest"), members.sum(0))

    def looped(step: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
        return lambda points, centres: jax.lax.fori_loop(0, STEPS, lambda _, now: step(points, now), centres)

    return {
        "product and scatter": looped(scattering),
        "two products": looped(lambda p, c: summing(p, c, by_product(p, c))),
        "differences and product": looped(lambda p, c: summing(p, c, ((p[:, None] - c) ** 2).sum(2).argmin(1))),
    }


def _steps_in_torch() -> Forms:
    import torch

    def by_product(points: Array, centres: Array) -> Array:
        return torch.addmm((centres**2).sum(1) / 2, points, centres.T, alpha=-1).min(1).indices

    def moved(centres: Array, sums: Array, counts: Array) -> Array:
        return torch.where(counts[:, None] > 0, sums / counts[:, None], centres)

    def scattering(points: Array, centres: Array) -> Array:
        labels = by_product(points, centres)
        counts = centres.new_zeros(CLUSTERS).index_add(0, labels, points.new_ones(len(points)))
        return moved(centres, torch.zeros_like(centres).index_add(0, labels, points), counts)

    def summing(points: Array, centres: Array, labels: Array) -> Array:
        members = (labels[:, None] == torch.arange(CLUSTERS, device=labels.device)).float()
        return moved(centres, members.T @ points, members.sum(0))

    steps = {
        "product and scatter": scattering,
        "two products": lambda p, c: summing(p, c, by_product(p, c)),
        "differences and product": lambda p, c: summing(p, c, ((p[:, None] - c) ** 2).sum(2).argmin(1)),
    }
    return {name: Staged(step, drive=_repeat) for name, step in steps.items()}


class KMeans(Example):
    name, tolerance = "k-means", 2e-3

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """Clusters that touch, and some points as the first centres, so that every step moves them."""
        truth = rng.uniform(-3, 3, (CLUSTERS, DIMENSIONS)).astype(f32)
        points = truth[rng.integers(0, CLUSTERS, max(2 * CLUSTERS, n // 64))]
        points += rng.standard_normal(points.shape, f32)
        return points, points[:CLUSTERS].copy()

    def reference(self, *inputs: Values) -> object:
        return _repeat(_step_in_blocks, *(x.astype(np.float64) for x in inputs))

    def soac(self) -> Forms:
        return {"example": given(kmeans, STEPS)}

    def numpy(self) -> Forms:
        return {"blocks": Staged(_step_in_blocks, drive=_repeat)}

    def scipy(self) -> Forms:
        from scipy.cluster.vq import kmeans2

        return {
            "kmeans2": lambda points, centres: kmeans2(points, centres, STEPS, minit="matrix", check_finite=False)[0]
        }

    def numba_serial(self) -> Forms:
        return {"lanes": given(_serial_loop, 1)}

    def numba_parallel(self) -> Forms:
        return {"lanes": given(_parallel_loop, THREADS)}

    def jax(self) -> Forms:
        return {name: form for name, form in _steps_in_jax().items() if name == "product and scatter"}

    def jax_on_gpu(self) -> Forms:
        return _steps_in_jax()

    def torch_eager(self) -> Forms:
        return {name: form for name, form in _steps_in_torch().items() if name.startswith(("product", "two"))}

    def torch_compile(self) -> Forms:
        return {name: form for name, form in _steps_in_torch().items() if name == "two products"}

    def torch_compile_on_gpu(self) -> Forms:
        return _steps_in_torch()
