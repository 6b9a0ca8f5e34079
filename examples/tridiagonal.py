"""Many tridiagonal systems at once: a map around ordinary loops that fill local arrays.

Usage: python examples/tridiagonal.py [SYSTEMS]
"""

import sys
from typing import Any

import numpy as np

import soac


def thomas(lower: Any, diagonal: Any, upper: Any, rhs: Any) -> Any:
    """Gaussian elimination without pivoting. `lower[0]` and `upper[-1]` lie outside the matrix, and must be finite."""
    ratios, x = np.empty_like(rhs), np.empty_like(rhs)
    ratio = value = 0
    for i in range(len(x)):
        scale = 1 / (diagonal[i] - lower[i] * ratio)
        ratios[i] = ratio = upper[i] * scale
        x[i] = value = (rhs[i] - lower[i] * value) * scale
    for i in range(len(x) - 2, -1, -1):
        x[i] = value = x[i] - ratios[i] * value
    return x


@soac.jit
def solve(lower: Any, diagonal: Any, upper: Any, rhs: Any) -> Any:
    """Each row of the arguments is one system."""
    assert lower.shape == diagonal.shape == upper.shape == rhs.shape
    return soac.map(thomas, lower, diagonal, upper, rhs)


def solve_in_numpy(lower: Any, diagonal: Any, upper: Any, rhs: Any) -> Any:
    n = rhs.shape[1]
    matrices = lower[..., None] * np.eye(n, k=-1) + diagonal[..., None] * np.eye(n) + upper[..., None] * np.eye(n, k=1)
    return np.linalg.solve(matrices, rhs[..., None])[..., 0]


def main(systems: int = 2000, unknowns: int = 50) -> None:
    lower, diagonal, upper, rhs = np.random.default_rng(0).uniform(-1, 1, (4, systems, unknowns)).astype(np.float32)
    problem = lower, diagonal + 4, upper, rhs

    np.testing.assert_allclose(solve(*problem), solve_in_numpy(*problem), atol=1e-6)
    print(f"Solved {systems:,} systems of {unknowns} unknowns.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
