"""Breadth-first search: a loop whose arrays change their sizes, and whose work follows the edges of the frontier.

Usage: python examples/bfs.py [VERTICES]
"""

import sys
from collections import deque
from typing import Any

import numpy as np

import soac


def visit(hops: Any, fresh: Any, level: Any) -> Any:
    """The hops with some vertices at a new level, and those vertices without their repeats."""
    if len(fresh) > len(hops) // 32:
        # It pays to look at every vertex, since that leaves them in order, and their edges are then read in order too.
        hops = soac.scatter(hops, fresh, level)
        return hops, soac.filter(lambda v: hops[v] == level, soac.iota(len(hops), dtype=fresh.dtype))
    # Each repeat of a vertex writes its ticket there, and the one whose ticket stays goes on.
    tickets = soac.iota(len(fresh), dtype=np.int32)
    claims = soac.scatter(hops, fresh, tickets)
    frontier, _ = soac.filter(lambda entry: claims[entry[0]] == entry[1], (fresh, tickets))
    return soac.scatter(claims, frontier, level), frontier


@soac.jit
def bfs(offsets: Any, targets: Any, source: Any) -> Any:
    """The hops from `source` to each vertex, or -1. The edges of `v` lead to `targets[offsets[v]:offsets[v + 1]]`."""
    hops = np.full(len(offsets) - 1, -1, np.int32)
    hops[source] = level = 0
    frontier = np.full(1, source, targets.dtype)
    while len(frontier) > 0:
        level += 1
        edges = offsets[frontier], offsets[frontier + 1]
        reached = soac.expand(lambda span: span[1] - span[0], lambda span, k: targets[span[0] + k], edges)
        hops, frontier = visit(hops, soac.filter(lambda v: hops[v] < 0, reached), level)
    return hops


def bfs_in_python(offsets: Any, targets: Any, source: int) -> Any:
    hops, queue = np.full(len(offsets) - 1, -1, np.int32), deque([source])
    hops[source] = 0
    while queue:
        v = queue.popleft()
        for w in targets[offsets[v] : offsets[v + 1]]:
            if hops[w] < 0:
                hops[w] = hops[v] + 1
                queue.append(w)
    return hops


def main(vertices: int = 100_000) -> None:
    rng = np.random.default_rng(0)
    degrees = np.minimum(rng.zipf(2, vertices), vertices)
    offsets = np.append(0, degrees.cumsum())
    targets = rng.integers(0, vertices, offsets[-1], np.int32)
    source = int(degrees.argmax())

    hops = bfs(offsets, targets, source)
    np.testing.assert_array_equal(hops, bfs_in_python(offsets, targets, source))
    print(f"Reached {np.count_nonzero(hops >= 0):,} of {vertices:,} vertices, in at most {hops.max()} hops.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
