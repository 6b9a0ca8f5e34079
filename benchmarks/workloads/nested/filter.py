"""The positive elements, in their order. They are half of all, so no branch on them can be predicted."""

from collections.abc import Callable

import numpy as np
from numba import prange
from numpy.random import Generator

import soac
from benchmarks.workloads.base import Array, Forms, Nested, Staged, Values
from benchmarks.workloads.loops import THREADS, Filling, bounds, parallel, serial

_BLOCK = 1 << 15


def _in_blocks(x: Values) -> Values:
    """The mask and the indices of a block stay in the cache."""
    kept, count = np.empty_like(x), 0
    for start in range(0, len(x), _BLOCK):
        block = x[start : start + _BLOCK]
        places = np.flatnonzero(block > 0)
        block.take(places, out=kept[count : count + len(places)], mode="wrap")
        count += len(places)
    return kept[:count]


@serial
def _keep(x: Values, kept: Values) -> Values:
    """With no branch: every element is stored, and the next overwrites it unless it is kept."""
    end, count = len(x), np.uint64(0)
    while end and not x[end - 1] > 0:
        end -= 1
    for i in range(end):
        value = x[i]
        kept[count] = value
        count += np.uint64(value > 0)
    return kept[:count]


@serial
def _count(x: Values) -> int:
    count = 0
    for i in range(len(x)):
        count += x[i] > 0
    return count


@parallel
def _two_passes(x: Values, kept: Values) -> Values:
    places = np.empty(THREADS + 1, np.int64)
    for t in prange(THREADS):
        start, end = bounds(len(x), t, THREADS)
        places[t + 1] = _count(x[start:end])
    places[0] = 0
    for k in range(THREADS):
        places[k + 1] += places[k]
    for t in prange(THREADS):
        start, end = bounds(len(x), t, THREADS)
        _keep(x[start:end], kept[places[t] :])
    return kept[: places[THREADS]]


def filter_in_jax(choose: Callable[..., tuple[Array, ...]]) -> Staged:
    """`choose` gives flags, then the arrays to filter. Compiled shapes are fixed, so those are cut to length after."""
    import jax

    def padded(*inputs: Array) -> tuple[Array, ...]:
        flags, *arrays = choose(*inputs)
        counts = flags.cumsum()
        places = jax.numpy.where(flags, counts - 1, len(flags))
        return counts[-1], *(jax.numpy.zeros_like(x).at[places].set(x, mode="drop") for x in arrays)

    def cut(kernel: Callable[..., Array], *inputs: Array) -> Array:
        count, *arrays = kernel(*inputs)
        return jax.block_until_ready(tuple(x[: int(count)] for x in arrays))

    return Staged(padded, drive=cut)


class Filter(Nested):
    name, cub = "filter", ("select_if",)

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        return (rng.random(n, np.float32) - 0.5,)

    def reference(self, *inputs: Values) -> object:
        return inputs[0][inputs[0] > 0]

    def soac(self) -> Forms:
        return {"filter": lambda x: soac.filter(lambda value: value > 0, x)}

    def numpy(self) -> Forms:
        return {"compress": lambda x: x.compress(x > 0), "blocks": _in_blocks}

    def numba_serial(self) -> Forms:
        return {"no branch": Filling(_keep)}

    def numba_parallel(self) -> Forms:
        return {"two passes": Filling(_two_passes)}

    def cupy(self) -> Forms:
        return {"mask": lambda x: x[x > 0]}

    torch_eager = cupy

    def jax(self) -> Forms:
        return {"scatter": filter_in_jax(lambda x: (x > 0, x))}
