"""How much of a device's memory soac holds, and how much it may."""

from __future__ import annotations

import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from soac.ir.errors import DeviceError, OutOfMemory
from soac.runtime.gauge import Gauge
from soac.runtime.pool import Buffer, Pool
from soac.runtime.settings import CAP, byte_size

if TYPE_CHECKING:
    from soac.runtime.driver import Driver, Marker, Stream


_POLL_SECONDS = 1e-4


class Budget:
    """All memory for arrays comes through here: the pools' blocks, and what users allocate."""

    def __init__(self, driver: Driver, name: str) -> None:
        self.driver, self._name = driver, name
        self._gauge = Gauge()
        self._sizes: dict[int, int] = {}
        self._parked: deque[tuple[list[Marker], Callable[[], None]]] = deque()
        self._pools: list[weakref.ref[Pool]] = []

    @property
    def capacity(self) -> int:
        memory = self.driver.facts.memory
        return min(byte_size(CAP, memory), memory)

    @property
    def held(self) -> int:
        """The bytes in use. Idle blocks do not count, since they make way."""
        self._unpark()
        return self._gauge.level - self._idle

    @property
    def available(self) -> int:
        """The bytes that could still be allocated. On a real GPU, other libraries and processes take their share."""
        room = max(0, self.capacity - self.held)
        return room if self.driver.facts.virtual else min(room, self.driver.unused_memory() + self._idle)

    @property
    def peak(self) -> int:
        """The most that has been taken from the driver at once, idle blocks included."""
        return self._gauge.peak

    def reset_peak(self) -> None:
        """Give back the idle blocks, and count the peak from now."""
        self.trim()
        self._gauge.peak = self._gauge.level

    def allocate(self, nbytes: int) -> Buffer:
        """A buffer that belongs to no lane. It is freed once all work on the device has ended."""
        return Buffer.owning(self.claim(nbytes), self.release)

    def claim(self, nbytes: int) -> int:
        """The address of new memory, or 0 for no bytes."""
        if nbytes == 0:
            return 0
        self._unpark()
        capacity = self.capacity
        if 0 < nbytes <= capacity:
            if address := self._try_claim(nbytes, capacity):
                return address
            self.trim()
            if address := self._try_claim(nbytes, capacity):
                return address
        origin = f" ({CAP})" if capacity < self.driver.facts.memory else ""
        state = f"which has {capacity:,} in all{origin} and {self.available:,} available"
        raise OutOfMemory(f"cannot allocate {nbytes:,} bytes on {self._name}, {state}")

    def _try_claim(self, nbytes: int, capacity: int) -> int | None:
        if not self._gauge.add(nbytes, capacity):
            return None
        address = None
        try:
            with suppress(OutOfMemory):
                address = self.driver.allocate(nbytes)
                self._sizes[address] = nbytes
        finally:
            if address is None:
                self._gauge.remove(nbytes)
        return address

    def release(self, address: int, stream: Stream | None = None) -> None:
        """Free what was claimed, after a stream's work so far or else after all work."""
        if address:
            nbytes = self._sizes.pop(address)
            self.driver.free(address, stream)
            self._gauge.remove(nbytes)

    def open_pool(self, stream: Stream) -> Pool:
        """A pool whose idle blocks make way for all others. It takes over the stream."""
        pool = Pool(self, stream)
        self._pools.append(weakref.ref(pool, self._pools.remove))
        return pool

    def park(self, streams: Sequence[Stream], release: Callable[[], None]) -> None:
        """Put off a release until some streams have done what they now hold. Nothing waits for that."""
        with suppress(DeviceError):  # A broken device is reported by the next other call.
            self._parked.append(([self.driver.record(stream) for stream in streams], release))
            self._unpark()

    def trim(self) -> None:
        """Give back all that no array uses, waiting for the lanes that have yet to finish with some of it."""
        for _ in range(len(self._parked)):
            self._unpark_first(wait=True)
        for pool in self._open_pools():
            pool.trim()

    def _unpark(self) -> None:
        for _ in range(len(self._parked)):
            self._unpark_first(wait=False)

    def _unpark_first(self, wait: bool) -> None:
        try:
            markers, release = entry = self._parked.popleft()
        except IndexError:
            return
        passed = False
        try:
            # A wait proper would take a stream's failure away from its owner.
            while not (passed := all(map(self.driver.passed, markers))) and wait:
                time.sleep(_POLL_SECONDS)
        finally:
            if not passed:
                self._parked.append(entry)
        if passed:
            for marker in markers:
                self.driver.destroy(marker)
            release()

    def _open_pools(self) -> list[Pool]:
        return [pool for reference in self._pools.copy() if (pool := reference())]

    @property
    def _idle(self) -> int:
        return sum(pool.idle_bytes for pool in self._open_pools())
