"""Device memory, reused in the order of one stream.

A block may be handed out again as soon as its last owner drops it, because whatever uses it next is enqueued behind
whatever used it last. Blocks come back from finalisers, on any thread and between any two bytecodes, so the pool takes
no lock: a block changes hands by one `append` or `pop`.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from soac.ir.errors import OutOfMemory
from soac.runtime.driver import Driver


class Buffer:
    """Owns a block of device memory until its last reference goes."""

    __slots__ = ("__weakref__", "address", "release", "size")

    def __init__(self, address: int, size: int, release: Callable[[int, int], None]) -> None:
        self.address = address
        self.size = size
        self.release = release

    def __del__(self) -> None:
        self.release(self.address, self.size)

    def __reduce__(self) -> str:
        raise TypeError("device memory cannot be copied or pickled; use to_numpy()")


class Pool:
    """Keeps freed blocks by size, up to a quarter of the device's memory.

    Sizes are rounded up to one of eight steps between powers of two. On a virtual GPU nothing is rounded or kept, since
    either would hide a kernel's stray access.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver, exact = driver, driver.facts.virtual
        self._limit = 0 if exact else driver.facts.memory // 4
        self._slack = [0 if exact else (1 << max(bits - 4, 9)) - 1 for bits in range(65)]
        self._idle: defaultdict[int, list[int]] = defaultdict(list)
        self._release = self._recycle
        self.cached = 0
        """The bytes kept for reuse."""

    def allocate(self, nbytes: int) -> Buffer:
        """A buffer with unspecified contents. An empty one has address 0."""
        try:
            size = ((nbytes - 1) | self._slack[nbytes.bit_length()]) + 1
            address = self._idle[size].pop()
        except IndexError:
            return self._grow(nbytes)
        self.cached -= size
        return Buffer(address, size, self._release)

    def lend(self, buffer: Buffer) -> None:
        """Note that other streams may use a buffer, so that this stream's order cannot make its reuse safe."""
        if buffer.release is self._release:
            buffer.release = self._discard

    def trim(self) -> None:
        """Give every idle block back to the driver."""
        self.cached = 0
        for addresses in self._idle.copy().values():
            with suppress(IndexError):
                while True:
                    self._driver.free(addresses.pop())

    def _grow(self, nbytes: int) -> Buffer:
        facts = self._driver.facts
        refusal = f"cannot allocate {nbytes:,} bytes on the {facts.model}, which has {facts.memory:,} in all"
        if not 0 <= nbytes <= facts.memory:
            raise OutOfMemory(refusal)
        size = ((nbytes - 1) | self._slack[nbytes.bit_length()]) + 1
        if not 0 < size <= self._limit:
            self._idle.pop(size, None)
            size, release = nbytes, self._discard
        else:
            release = self._release
        try:
            address = self._driver.allocate(size) if size else 0
        except OutOfMemory:
            self.trim()
            try:
                address = self._driver.allocate(size)
            except OutOfMemory as error:
                raise OutOfMemory(refusal) from error
        return Buffer(address, size, release)

    def _recycle(self, address: int, size: int) -> None:
        if self.cached + size > self._limit:
            self.trim()
        self.cached += size
        self._idle[size].append(address)

    def _discard(self, address: int, size: int) -> None:
        if size:
            self._driver.free(address)
