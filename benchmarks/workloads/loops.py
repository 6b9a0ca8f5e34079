"""What the hand-written Numba loops share.

They count from zero over slices, or index with unsigned numbers, so that no test for a negative index stays in a loop.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numba
import numpy as np

from benchmarks.workloads.base import Values

Function = TypeVar("Function", bound=Callable[..., Any])

THREADS: int = numba.config.NUMBA_DEFAULT_NUM_THREADS
"""How many every library gets: one for each CPU that this process may run on."""


def serial(function: Function) -> Function:
    return cast(Function, numba.njit(function, fastmath=True, error_model="numpy"))


def parallel(function: Function) -> Function:
    return cast(Function, numba.njit(function, fastmath=True, error_model="numpy", parallel=True))


@serial
def bounds(n: int, part: int, parts: int) -> tuple[int, int]:
    """Where one of some equal parts of `range(n)` starts and ends."""
    return n * part // parts, n * (part + 1) // parts


@dataclass(frozen=True, slots=True)
class Filling:
    """A loop that takes its inputs, then arrays like the first to fill and return.

    They come from NumPy, which asks for huge pages. Those that Numba allocates take much longer to touch.
    """

    loop: Callable[..., object]
    results: int = 1

    def __call__(self, *inputs: Values) -> object:
        if self.results == 1:
            return self.loop(*inputs, np.empty_like(inputs[0]))
        return self.loop(*inputs, *self.allocate(inputs[0]))

    def allocate(self, like: Values) -> list[Values]:
        return [np.empty_like(like) for _ in range(self.results)]
