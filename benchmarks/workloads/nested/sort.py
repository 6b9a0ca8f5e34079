"""Floats in order, and the indices that put them in order with ties kept as they were."""

import numpy as np
from numba import prange
from numpy.random import Generator

import soac
from benchmarks.workloads.base import Array, Forms, Nested, Values
from benchmarks.workloads.loops import THREADS, Filling, bounds, parallel, serial

_BITS = 11
"""In a digit of the radix sort, which makes three passes."""
_DIGITS = 1 << _BITS
u32, u64 = np.uint32, np.uint64


def _by_packed_sort(x: Values) -> Values:
    """NumPy's stable sort is not vectorised. With its index in its low bits, no key is tied, and any sort will do."""
    bits = x.view(np.int32)
    packed = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(x))
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed


@serial
def _digit(item: Array, shift: int) -> Array:
    """Of the float in an item's low 32 bits, mapped to an unsigned number with the same order."""
    key = u32(u32(item) ^ u32(np.int32(item) >> 31 | -(2**31)))
    return u64(key) >> u64(shift) & u64(_DIGITS - 1)


@serial
def _count(items: Values, shift: int, counts: Values) -> None:
    counts[:] = 0
    for i in range(len(items)):
        counts[_digit(items[i], shift)] += 1


@serial
def _counts_to_places(counts: Values) -> None:
    place = 0
    for digit in range(_DIGITS):
        for part in range(len(counts)):
            counts[part, digit], place = place, place + counts[part, digit]


@serial
def _move(items: Values, shift: int, places: Values, dest: Values) -> None:
    for i in range(len(items)):
        item = items[i]
        digit = _digit(item, shift)
        place = places[digit]
        dest[place], places[digit] = item, place + 1


def _radix_passes(items: Values, result: Values, spare: Values, parts: int) -> None:
    """From `items` to `result`, to `spare` and back. `spare` may be `items`."""
    counts = np.empty((parts, _DIGITS), u32)
    for step in range(3):
        source = items if step == 0 else result if step == 1 else spare
        dest = spare if step == 1 else result
        for t in prange(parts):
            start, end = bounds(len(items), t, parts)
            _count(source[start:end], step * _BITS, counts[t])
        _counts_to_places(counts)
        for t in prange(parts):
            start, end = bounds(len(items), t, parts)
            _move(source[start:end], step * _BITS, counts[t], dest)


def _pack(bits: Values, items: Values) -> None:
    for i in prange(len(bits)):
        items[i] = u64(i) << u64(32) | u64(bits[i])


def _unpack(items: Values) -> None:
    for i in prange(len(items)):
        items[i] >>= u64(32)


class _Radix:
    """The radix sorts, on one thread or on all."""

    def __init__(self, threads: int) -> None:
        jit = serial if threads == 1 else parallel
        self._threads, self._passes, self._pack, self._unpack = threads, jit(_radix_passes), jit(_pack), jit(_unpack)

    def sort(self, x: Values, result: Values, spare: Values) -> Values:
        self._passes(x.view(u32), result.view(u32), spare.view(u32), self._threads)
        return result

    def argsort(self, x: Values, result: Values, spare: Values) -> Values:
        self._pack(x.view(u32), spare)
        self._passes(spare, result, spare, self._threads)
        self._unpack(result)
        return result.view(np.int64)


_ON_ONE, _ON_ALL = _Radix(1), _Radix(THREADS)


class Sort(Nested):
    name = "sort"
    cub: tuple[str, ...] = ("radix_sort",)

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """Every bit varies, and most keys have a twin, so an unstable order shows."""
        return (rng.choice(rng.standard_normal(n // 8).astype(np.float32), n // 4),)

    def reference(self, *inputs: Values) -> object:
        return np.sort(inputs[0])

    def soac(self) -> Forms:
        return {"sort": lambda x: soac.sort(x)}

    def numpy(self) -> Forms:
        return {"sort": np.sort}

    def _by_radix(self, radix: _Radix) -> Filling:
        return Filling(radix.sort, lambda x: (np.empty_like(x), np.empty_like(x)))

    def numba_serial(self) -> Forms:
        return {"radix": self._by_radix(_ON_ONE)}

    def numba_parallel(self) -> Forms:
        return {"radix": self._by_radix(_ON_ALL)}

    def cupy(self) -> Forms:
        import cupy

        return {"sort": cupy.sort}

    def jax(self) -> Forms:
        import jax.numpy as jnp

        return {"sort": lambda x: jnp.sort(x, stable=False)}

    def torch_eager(self) -> Forms:
        return {"sort": lambda x: x.sort().values}


class Argsort(Sort):
    name, dtype, cub = "argsort", np.int64, ("pairs_int32", "pairs_int64")

    def reference(self, *inputs: Values) -> object:
        return np.argsort(inputs[0], kind="stable")

    def soac(self) -> Forms:
        return {"argsort": lambda x: soac.argsort(x)}

    def numpy(self) -> Forms:
        return {"packed sort": _by_packed_sort}

    def _by_radix(self, radix: _Radix) -> Filling:
        return Filling(radix.argsort, lambda x: (np.empty(len(x), u64), np.empty(len(x), u64)))

    def cupy(self) -> Forms:
        return {"argsort": lambda x: x.argsort()}

    def jax(self) -> Forms:
        return {"argsort": lambda x: x.argsort(stable=True)}

    def torch_eager(self) -> Forms:
        return {"argsort": lambda x: x.argsort(stable=True)}
