"""Device memory, reused in the order of one stream.

A block may be handed out again as soon as its last owner drops it, because whatever uses it next is enqueued behind
whatever used it last. Blocks come back from finalisers, on any thread and between any two bytecodes, so the pool takes
no lock: a block changes hands by one `append` or `pop`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from soac.ir.errors import OutOfMemory
from soac.runtime.driver import Driver


class Buffer:
    """Owns device memory until its last reference goes. It has no `__init__`, which a warm call would notice."""

    __slots__ = ("__weakref__", "address", "release")
    address: int
    release: Callable[[int], None]

    @staticmethod
    def owning(address: int, release: Callable[[int], None]) -> Buffer:
        """A buffer that calls `release(address)` when it goes."""
        buffer = Buffer()
        buffer.address, buffer.release = address, release
        return buffer

    def __del__(self) -> None:
        self.release(self.address)

    def __reduce__(self) -> str:
        raise TypeError("device memory cannot be copied or pickled; use to_numpy()")


@dataclass(slots=True, eq=False)
class _Bin:
    """The idle blocks of one size."""

    pool: Pool
    size: int
    idle: list[int] = field(default_factory=list)

    def recycle(self, address: int) -> None:
        pool = self.pool
        if pool.cached + self.size > pool.limit:
            pool.trim()
        pool.cached += self.size
        self.idle.append(address)


class Pool:
    """Keeps freed blocks by size, up to a quarter of the device's memory.

    Sizes are rounded up to one of eight steps between powers of two. On a virtual GPU nothing is rounded or kept, since
    either would hide a kernel's stray access.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._bins: dict[int, _Bin] = {}
        self._bin_for = functools.lru_cache(maxsize=4096)(self._find_bin)
        self.limit = 0 if driver.facts.virtual else driver.facts.memory // 4
        self.cached = 0
        """The bytes kept for reuse."""

    def allocate(self, nbytes: int) -> Buffer:
        """A buffer with unspecified contents. An empty one has address 0."""
        if (bin := self._bin_for(nbytes)) is None:
            return Buffer.owning(self._claim(nbytes), self._discard)
        try:
            address = bin.idle.pop()
            self.cached -= bin.size
        except IndexError:
            address = self._claim(bin.size)
        buffer = Buffer()
        buffer.address, buffer.release = address, bin.recycle
        return buffer

    def lend(self, buffer: Buffer) -> None:
        """Note that other streams may use a buffer, so that this stream's order cannot make its reuse safe."""
        if isinstance(getattr(buffer.release, "__self__", None), _Bin):
            buffer.release = self._discard

    def trim(self) -> None:
        """Give every idle block back to the driver."""
        self.cached = 0
        for bin in self._bins.copy().values():
            with suppress(IndexError):
                while True:
                    self._driver.free(bin.idle.pop())

    def _find_bin(self, nbytes: int) -> _Bin | None:
        step = 1 << max(nbytes.bit_length() - 4, 9)
        size = -(-nbytes // step) * step
        return self._bins.setdefault(size, _Bin(self, size)) if 0 < size <= self.limit else None

    def _claim(self, nbytes: int) -> int:
        """New memory from the driver, for which idle blocks make way."""
        facts = self._driver.facts
        if nbytes == 0:
            return 0
        if 0 < nbytes <= facts.memory:
            for _ in range(2):
                try:
                    return self._driver.allocate(nbytes)
                except OutOfMemory:
                    self.trim()
        raise OutOfMemory(f"cannot allocate {nbytes:,} bytes on the {facts.model}, which has {facts.memory:,} in all")

    def _discard(self, address: int) -> None:
        if address:
            self._driver.free(address)
