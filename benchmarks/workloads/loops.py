"""What the hand-written Numba loops share.

They count from zero over slices, or index with unsigned numbers, so that no test for a negative index stays in a loop.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numba
import numpy as np

from benchmarks.workloads.base import Array, Values

Function = TypeVar("Function", bound=Callable[..., Any])

THREADS: int = numba.config.NUMBA_DEFAULT_NUM_THREADS
"""How many every library gets: one for each CPU that this process may run on."""

f32 = np.float32


def serial(function: Function) -> Function:
    return cast(Function, numba.njit(function, fastmath=True, error_model="numpy"))


def parallel(function: Function) -> Function:
    return cast(Function, numba.njit(function, fastmath=True, error_model="numpy", parallel=True))


@serial
def bounds(n: int, part: int, parts: int) -> tuple[int, int]:
    """Where one of some equal parts of `range(n)` starts and ends."""
    return n * part // parts, n * (part + 1) // parts


@serial
def exp(x: Array) -> Array:
    """Of a float32 up to 88, within a few ulp. A loop that calls the C library's is not vectorised; with this it is."""
    x = max(x, f32(-87))
    whole = np.floor(x * f32(1.442695) + f32(0.5))
    r = x - whole * f32(0.6931472)
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    power_of_two = np.int32((np.int32(whole) + 127) << 23).view(f32)
    return (f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))) * power_of_two


def _like_the_first(*inputs: Values) -> tuple[Values, ...]:
    return (np.empty_like(inputs[0]),)


@dataclass(frozen=True, slots=True)
class Filling:
    """A loop that takes its inputs, then the arrays that `allocate` makes for them, which it fills and returns.

    They come from NumPy, which asks for huge pages. Those that Numba allocates take much longer to touch.
    """

    loop: Callable[..., object]
    allocate: Callable[..., tuple[Values, ...]] = _like_the_first

    def __call__(self, *inputs: Values) -> object:
        # The shortest way, since the cost of a warm call is measured through here.
        if self.allocate is _like_the_first:
            return self.loop(*inputs, np.empty_like(inputs[0]))
        return self.loop(*inputs, *self.allocate(*inputs))
