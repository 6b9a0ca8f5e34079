"""Arguments are read where they lie, and results come from a pool."""

import gc
import pickle
import sys

import numpy as np
import pytest
from compare import same

import soac
from soac.runtime.cpu.machine import machine
from soac.runtime.cpu.state import Block

pytestmark = pytest.mark.usefixtures("cpu")

increment = soac.jit(lambda x: x + 1)


def idle_bytes():
    total, address = 0, machine().heap.idle
    while address:
        block = Block.from_address(address)
        total, address = total + block.capacity, block.next
    return total


@pytest.mark.parametrize("n", [0, 5, 100_000])
def test_a_result_owns_its_memory_as_numpys_own_do(n):
    result = increment(np.arange(n))
    result.flags.writeable = False
    result.flags.writeable = True
    assert result.base is None
    for size in (n + 3, 3 * n + 50_000, n):
        result.resize(size, refcheck=False)
        same(result, np.append(np.arange(n) + 1, np.zeros(size - n, int)))


def test_a_result_is_an_ordinary_array_that_outlives_its_function():
    result = soac.jit(lambda x: x * 2)(np.arange(6).reshape(2, 3))
    gc.collect()
    result[0, 0] = 7
    assert type(result) is np.ndarray
    assert result.flags.c_contiguous
    same(pickle.loads(pickle.dumps(result)), np.array([[7, 2, 4], [6, 8, 10]]))


def test_no_two_results_share_memory():
    @soac.jit
    def f(x, twice):
        y = x + 1
        return x, y, y, y if twice else y * 2

    x = np.arange(5)
    results = [x, *f(x, True)]
    same(results, [x, x, x + 1, x + 1, x + 1])
    assert not any(np.shares_memory(a, b) for j, a in enumerate(results) for b in results[:j])


def test_a_large_result_is_reused_only_once_every_view_of_it_has_gone():
    x = np.zeros(123_457)
    first = increment(x)
    address, view = first.ctypes.data, first[5:]
    del first
    second = increment(x + 5)
    assert second.ctypes.data != address
    assert (view == 1).all()
    del view
    assert increment(x).ctypes.data == address


def test_the_pool_stays_within_its_limit():
    heap = machine().heap
    before, heap.limit = heap.limit, 5_000_000
    try:
        for n in range(100_000, 900_000, 50_000):
            increment(np.zeros(n))
            assert idle_bytes() <= heap.limit or n == 100_000
        assert idle_bytes() > 0
    finally:
        heap.limit = before


def test_a_call_that_fails_gives_its_memory_back():
    f = soac.jit(lambda x, i: soac.scan(np.add, 0, x)[i])
    x = np.zeros(234_567)
    f(x, np.array([0]))
    idle = idle_bytes()
    for _ in range(3):
        with pytest.raises(IndexError):
            f(x, np.array([10**9]))
    assert idle_bytes() == idle


def test_calls_leak_no_references():
    f, x = soac.jit(lambda x, k: (x * k, soac.reduce(np.add, 0, x), x[k])), np.ones(3, np.uint16)

    def calls():
        for k in [1, 7] * 300:
            with soac.profile(), pytest.raises(IndexError) if k == 7 else np.errstate():
                f(x, k)
        gc.collect()
        return sys.getrefcount(x), sys.getrefcount(x.dtype), sys.getallocatedblocks()

    before, after = calls(), calls()
    assert before[:2] == after[:2]
    assert after[2] - before[2] < 100


@pytest.mark.parametrize("shape", [(2**55,), (2**40, 2**40)])
def test_too_large_a_result_is_an_error(shape):
    with pytest.raises(soac.OutOfMemory, match="cannot allocate"):
        soac.jit(lambda shape: soac.tabulate(shape, lambda *index: index[0]))(shape)
    with pytest.raises(soac.OutOfMemory, match="cannot allocate"):
        soac.jit(lambda x: soac.tabulate(shape, lambda *index: index[0] * x))(1j)


def test_strided_arguments_are_not_copied():
    huge = np.broadcast_to(np.arange(3), (2**50, 3))
    same(soac.jit(lambda m: m[-1] + m[5])(huge), np.array([0, 2, 4]))


def test_layouts_that_must_be_copied_are():
    packed = np.zeros(300, [("z", "c8"), ("tag", "f4")])
    packed["z"] = values = (np.arange(300) * (1 + 2j)).astype(np.complex64)
    shifted = np.frombuffer(b"\0" + values.tobytes(), np.complex64, offset=1)
    for x in (packed["z"], shifted, values.astype(">c8"), values[::-1][::-1]):
        same(increment(x), values + 1)


def test_booleans_may_hold_any_byte():
    flags = np.arange(200, dtype=np.uint8).view(bool)
    same(soac.jit(lambda f: soac.reduce(np.add, 0, f.astype(int)))(flags), np.int64(199))


def test_a_device_array_gives_a_device_array():
    total, doubled = soac.jit(lambda x: (soac.reduce(np.add, 0, x), x * 2))(soac.to_device(np.arange(9))[::2])
    assert (total.device, doubled.device) == ("cpu", "cpu")
    same(soac.jit(lambda x, s: x + s)(doubled, total), np.arange(0, 18, 4) + 20)
