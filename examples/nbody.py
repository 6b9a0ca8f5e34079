"""Gravity between all pairs of bodies: a reduction inside a map, over an array of named tuples.

Usage: python examples/nbody.py [BODIES]
"""

import sys
from typing import Any, NamedTuple

import numpy as np

import soac

SOFTENING = 0.01
"""Added to each squared distance, which also keeps a body from pulling itself."""


class Body(NamedTuple):
    x: Any
    y: Any
    z: Any
    mass: Any


def pull(on: Body, by: Body) -> Any:
    dx, dy, dz = by.x - on.x, by.y - on.y, by.z - on.z
    squared = dx * dx + dy * dy + dz * dz + SOFTENING
    strength = by.mass / (squared * np.sqrt(squared))
    return dx * strength, dy * strength, dz * strength


def add(a: Any, b: Any) -> Any:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@soac.jit
def accelerations(bodies: Body) -> Any:
    """Three arrays, for x, y and z."""
    return soac.map(lambda on: soac.reduce(add, (0, 0, 0), soac.map(lambda by: pull(on, by), bodies)), bodies)


def accelerations_in_numpy(bodies: Body) -> Any:
    positions = np.array(bodies[:3], np.float64)
    gaps = positions[:, None, :] - positions[:, :, None]
    return (gaps * bodies.mass / ((gaps**2).sum(0) + SOFTENING) ** 1.5).sum(2)


def main(count: int = 2000) -> None:
    rng = np.random.default_rng(0)
    x, y, z = rng.normal(size=(3, count)).astype(np.float32)
    bodies = Body(x, y, z, mass=rng.random(count, np.float32) / count)

    found = accelerations(bodies)
    np.testing.assert_allclose(found, accelerations_in_numpy(bodies), atol=1e-5)
    print(f"Among {count:,} bodies, the greatest acceleration is {np.linalg.norm(found, axis=0).max():.3f}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
