"""k-means: three nested combinators find each point's centre, and a histogram of rows moves the centres.

Usage: python examples/kmeans.py [POINTS]
"""

import sys
from typing import Any

import numpy as np

import soac


def nearest(centres: Any, points: Any) -> Any:
    def label(point: Any) -> Any:
        distances = soac.map(lambda centre: soac.reduce(np.add, 0, (point - centre) ** 2), centres)
        candidates = distances, soac.iota(len(centres), dtype=np.int32)
        return soac.reduce(lambda a, b: b if b[0] < a[0] else a, (np.inf, 0), candidates)[1]

    return soac.map(label, points)


@soac.jit
def kmeans(points: Any, centres: Any, steps: Any) -> Any:
    """The centres after some of Lloyd's steps. One that no point is nearest to stays where it is."""
    for _ in range(steps):
        labels = nearest(centres, points)
        sums = soac.hist(np.add, 0, len(centres), labels, points)
        counts = soac.hist(np.add, 0, len(centres), labels, 1).astype(points.dtype)[:, None]
        centres = np.where(counts > 0, sums / counts, centres)
    return centres


def kmeans_in_numpy(points: Any, centres: Any, steps: int) -> Any:
    for _ in range(steps):
        labels = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
        groups = [points[labels == k] for k in range(len(centres))]
        centres = np.array([x.mean(0) if len(x) else old for x, old in zip(groups, centres, strict=True)])
    return centres


def main(count: int = 100_000, clusters: int = 8, steps: int = 10) -> None:
    rng = np.random.default_rng(0)
    truth = rng.uniform(-20, 20, (clusters, 5))
    points = rng.normal(truth[rng.integers(0, clusters, count)]).astype(np.float32)
    guess = rng.normal(truth, 2).astype(np.float32)

    centres = kmeans(points, guess, steps)
    np.testing.assert_allclose(centres, kmeans_in_numpy(points, guess, steps), atol=1e-3)
    print(f"Found {clusters} centres among {count:,} points, within {np.abs(centres - truth).max():.3f} of the truth.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
