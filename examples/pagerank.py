"""PageRank: a loop around a map whose rows have unequal lengths.

Usage: python examples/pagerank.py [PAGES]
"""

import sys
from typing import Any

import numpy as np

import soac

DAMPING = 0.85


@soac.jit
def pagerank(offsets: Any, sources: Any, degrees: Any, steps: Any) -> Any:
    """Page `p` has links from `sources[offsets[p]:offsets[p + 1]]`, and `degrees[p]` links of its own."""
    n = len(degrees)

    def step(ranks: Any) -> Any:
        shares = ranks / np.maximum(degrees, 1).astype(np.float32)
        stranded = soac.reduce(np.add, 0, ranks * (degrees == 0))

        def rank(low: Any, high: Any) -> Any:
            received = soac.reduce(np.add, 0, shares[sources[low:high]])
            return DAMPING * (received + stranded / n) + (1 - DAMPING) / n

        return soac.map(rank, offsets[:-1], offsets[1:])

    ranks = np.full(n, 1 / n, np.float32)
    for _ in range(steps):
        ranks = step(ranks)
    return ranks


def pagerank_in_numpy(offsets: Any, sources: Any, degrees: Any, steps: int) -> Any:
    n = len(degrees)
    ranks, targets = np.full(n, 1 / n), np.repeat(np.arange(n), np.diff(offsets))
    for _ in range(steps):
        received = np.bincount(targets, (ranks / np.maximum(degrees, 1))[sources], n)
        ranks = DAMPING * (received + ranks[degrees == 0].sum() / n) + (1 - DAMPING) / n
    return ranks


def main(pages: int = 100_000, steps: int = 20) -> None:
    rng = np.random.default_rng(0)
    offsets = np.append(0, np.minimum(rng.zipf(2, pages) - 1, pages).cumsum())
    sources = rng.integers(0, pages, offsets[-1], np.int32)
    degrees = np.bincount(sources, minlength=pages).astype(np.int32)

    ranks = pagerank(offsets, sources, degrees, steps)
    np.testing.assert_allclose(ranks, pagerank_in_numpy(offsets, sources, degrees, steps), rtol=1e-4)
    print(f"Of {pages:,} pages, number {ranks.argmax():,} ranks first, with {ranks.max():.2%} of all visits.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
