"""Time on the CPU, where every library keeps threads of its own, and the copy that shows what memory can do."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import prange

from benchmarks.measure import COPY, Entrant
from benchmarks.problem import Problem
from benchmarks.workloads.base import Group, Values
from benchmarks.workloads.loops import THREADS, parallel

LARGE = 2**22
"""From this many elements on, a flat problem is held against a copy."""

_WARM_UP_SECONDS = 0.002
_BATCH_SECONDS = 0.004
_NEEDS_NO_WARM_UP_SECONDS = 0.1
_NAP_SECONDS = 0.005
"""The system counts other threads' time only at its ticks, so a nap must hold one."""
_MOST_NAPS = 60


def settle() -> None:
    """Wait until the threads of the last entrant have stopped spinning."""
    for _ in range(_MOST_NAPS):
        used = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - used < _NAP_SECONDS / 5:
            return


@parallel
def _copy(dest: Values, source: Values) -> None:
    for i in prange(len(source)):
        dest[i] = source[i]


class HostClock:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(THREADS)

    def sample(self, entrant: Entrant, problem: Problem) -> float:
        """The warm-up wakes the entrant's own threads, and tells how many calls make a batch."""
        settle()
        calls, estimate = 1, entrant.on_host(1)
        if estimate > _NEEDS_NO_WARM_UP_SECONDS:
            return estimate
        while calls * estimate < _WARM_UP_SECONDS:
            calls *= 4
            estimate = entrant.on_host(calls)
        return entrant.on_host(1 + int(_BATCH_SECONDS / estimate))

    def copies(self, problem: Problem) -> tuple[int, Sequence[Entrant]]:
        """As many float32 values as the problem has elements, on all threads, into memory that has been touched."""
        if problem.size < LARGE or problem.workload.group != Group.FLAT:
            return 0, ()
        source, dest = np.ones(problem.size, np.float32), np.ones(problem.size, np.float32)
        parts = np.array_split(dest, THREADS), np.array_split(source, THREADS)
        _copy(dest, source)
        return 2 * source.nbytes, [
            Entrant(COPY, "Numba", lambda: _copy(dest, source)),
            Entrant(COPY, "np.copyto", lambda: list(self._pool.map(np.copyto, *parts))),
        ]
