import gc
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from soac.ir.errors import OutOfMemory
from soac.runtime.driver import Facts
from soac.runtime.pool import Pool

MEMORY = 1 << 30


class Bookkeeper:
    """The part of a driver that a pool uses, with addresses and no memory behind them."""

    def __init__(self, virtual=False):
        self.facts = Facts("test GPU", "sm_90", 1, MEMORY, 0, virtual)
        self.live, self.allocations, self._addresses = {}, 0, itertools.count(256, 256)

    @property
    def used(self):
        return sum(self.live.copy().values())

    def allocate(self, nbytes):
        assert nbytes > 0
        if self.used + nbytes > MEMORY:
            raise OutOfMemory
        self.allocations += 1
        self.live[address := next(self._addresses)] = nbytes
        return address

    def free(self, address):
        del self.live[address]


def test_a_block_is_big_enough_and_wastes_an_eighth_at_most(rng):
    pool = Pool(driver := Bookkeeper())
    for nbytes in (1, 511, 512, 513, 4096, 4097, *map(int, rng.integers(1, 1 << 26, 200))):
        buffer = pool.allocate(nbytes)
        assert nbytes <= driver.live[buffer.address] <= max(nbytes * 9 / 8, nbytes + 511)


def test_ten_thousand_calls_of_varying_sizes_keep_memory_flat(rng):
    pool, used = Pool(driver := Bookkeeper()), []
    for nbytes in rng.integers(0, 1 << 20, 10_000):
        pool.allocate(int(nbytes))
        used.append(driver.used)
    assert used[-1] <= 1.01 * used[1000] <= 16 << 20
    assert driver.allocations < 100


def test_idle_memory_is_bounded():
    pool = Pool(driver := Bookkeeper())
    buffers = [pool.allocate(MEMORY // 16) for _ in range(16)]
    del buffers
    assert 0 < pool.cached == driver.used <= MEMORY // 4


def test_idle_memory_is_given_back_when_the_device_is_full():
    pool = Pool(driver := Bookkeeper())
    pool.allocate(MEMORY // 8)
    whole = pool.allocate(MEMORY)
    assert list(driver.live) == [whole.address]


@pytest.mark.parametrize("nbytes", [MEMORY, 1 << 63, 1 << 200])
def test_too_large_a_request_names_its_size_and_the_next_works(nbytes):
    pool = Pool(Bookkeeper())
    held = pool.allocate(1)
    with pytest.raises(MemoryError, match=f"cannot allocate {nbytes:,} bytes on the test GPU"):
        pool.allocate(nbytes)
    assert pool.allocate(1).address != held.address


def test_memory_that_another_stream_may_use_is_not_kept():
    pool = Pool(driver := Bookkeeper())
    pool.lend(pool.allocate(100))
    assert driver.used == pool.cached == 0


def test_a_virtual_device_gets_exact_and_fresh_blocks():
    pool = Pool(driver := Bookkeeper(virtual=True))
    buffer = pool.allocate(5)
    assert driver.live == {buffer.address: 5}
    del buffer
    assert driver.live == {}


def test_no_block_has_two_owners_under_threads_and_finalisers():
    pool, owners = Pool(driver := Bookkeeper()), {}

    def churn(thread):
        for i in range(2000):
            buffer = pool.allocate(1 << 10 + i % 8)
            assert owners.setdefault(buffer.address, thread) == thread
            cycle = [buffer]
            cycle.append(cycle)
            if i % 100 == 0:
                pool.trim()
            del owners[buffer.address]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(churn, range(8)))
    finally:
        sys.setswitchinterval(interval)
    gc.collect()
    pool.trim()
    assert driver.live == {}
