"""Breadth-first search: a loop whose arrays change their sizes, and whose work follows the edges of the frontier.

Usage: python examples/bfs.py [VERTICES]
"""

import sys
from collections import deque
from typing import Any

import numpy as np

import soac


@soac.jit
def bfs(offsets: Any, targets: Any, source: Any) -> Any:
    """The hops from `source` to each vertex, or -1. The edges of `v` lead to `targets[offsets[v]:offsets[v + 1]]`."""
    hops = np.full(len(offsets) - 1, -1, np.int32)
    hops[source] = level = 0
    frontier = np.full(1, source, targets.dtype)
    while len(frontier) > 0:
        level += 1
        reached = soac.expand(lambda v: offsets[v + 1] - offsets[v], lambda v, k: targets[offsets[v] + k], frontier)
        fresh = soac.filter(lambda v: hops[v] < 0, reached)  # noqa: B023
        # Several edges may reach one vertex. Each writes its ticket there, and the one whose ticket stays goes on.
        tickets = soac.iota(len(fresh), dtype=np.int32)
        hops = soac.scatter(hops, fresh, tickets)
        frontier, _ = soac.filter(lambda edge: hops[edge[0]] == edge[1], (fresh, tickets))  # noqa: B023
        hops = soac.scatter(hops, frontier, level)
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
