"""Every version of the sort on every machine, and what makes it fast on a GPU."""

import numpy as np
import pytest
from sorting import awkward_keys, same_bits, stable_order

import soac

SIZES = (0, 1, 2, 33, 257, 4608, 4609, 6145, 7680, 7681, 20_011)


def sort_and_argsort(x, descending):
    return soac.sort(x, descending=descending), soac.argsort(x, descending=descending)


@pytest.mark.parametrize(("dtype", "descending"), [("f4", False), ("f8", True), ("i2", True)])
def test_keys_keep_their_bits_and_their_order_at_every_edge(machine, rng, dtype, descending):
    f = soac.jit(sort_and_argsort, static_argnames="descending")
    for n in SIZES:
        order = stable_order(x := awkward_keys(rng, dtype, n), descending)
        same_bits(f(x, descending), (x[order], order))


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "u8"])
def test_one_value_travels_with_any_key(machine, rng, dtype):
    f = soac.jit(lambda x, y: soac.sort((x, y), key=lambda row: row[0]), tuning={"force_onesweep": 1, "force_radix": 1})
    for n in (0, 1, 9001):
        x, y = awkward_keys(rng, dtype, n), awkward_keys(rng, "f4", 2 * n).view(np.complex64)
        same_bits(f(x, y), (x[stable_order(x)], y[stable_order(x)]))


def test_many_wide_values_follow_a_computed_key_by_64_bit_positions(machine, rng):
    f = soac.jit(lambda *xs: soac.sort(xs, key=lambda row: row[0] % 1000, descending=True), tuning={"force_wide": 1})
    for n in (0, 5, 10_007):
        xs = [rng.integers(0, 9999, n).astype(type) for type in (np.int32, bool, np.complex128, np.float16) * 5]
        same_bits(f(*xs), [x[stable_order(xs[0] % 1000, descending=True)] for x in xs])


def test_a_failed_check_is_raised_and_the_next_call_is_right(machine, rng):
    f = soac.jit(lambda table, index: soac.sort(index, key=lambda i: table[i]), tuning={"force_onesweep": 1})
    table, index = rng.integers(0, 9, 50, np.uint8), rng.integers(0, 50, 9000)
    with pytest.raises(IndexError, match="77"):
        f(table, np.insert(index, 5000, 77))
    same_bits(f(table, index), index[stable_order(table[index])])


def test_a_gpu_reads_keys_once_and_then_moves_them_once_for_each_digit(rng):
    f, x = soac.jit(lambda x: soac.sort(x)), rng.integers(0, 2**32, 16 * 7680, np.uint32)
    with soac.device("vgpu"), soac.profile() as profile:
        same_bits(f(x), np.sort(x))
    count, *passes = profile.launches
    assert [launch.kind for launch in profile.launches] == ["sort_count", *["sort_pass"] * 4]
    assert len({launch.kernel for launch in passes}) == 1
    assert x.nbytes <= count.counters.bytes_read <= 1.02 * x.nbytes
    for launch in passes:
        assert x.nbytes <= launch.counters.bytes_written <= 1.15 * x.nbytes
        assert launch.counters.sectors * 32 <= 1.6 * 2 * x.nbytes
        # A row of keys goes to shared memory by its digits four times, and 32 random places are three or so to a bank.
        assert launch.counters.bank_conflicts <= 4 * 2.5 * len(x) / 32


@pytest.mark.parametrize("signature", ["f32[n]", "f64[n]"])
def test_two_groups_fit_a_multiprocessor_without_spills(signature):
    for kernel in soac.jit(lambda x: soac.sort(x)).lower(signature=signature, arch="sm_90").kernels:
        assert kernel.spill_bytes == 0
        assert kernel.registers <= 80


def test_a_small_array_is_one_launch(rng):
    with soac.device("vgpu"), soac.profile() as profile:
        soac.sort(rng.random(7680, np.float32))
    assert [launch.kind for launch in profile.launches] == ["sort_group"]
