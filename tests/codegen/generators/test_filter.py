"""Filters on every machine, and what makes them fast on a GPU."""

import numpy as np
import pytest
from compare import same

import soac

EDGES = (0, 1, 31, 32, 33, 895, 896, 897, 7167, 7168, 7169, 32767, 32768, 32769)


@soac.jit
def doubled_below(x, limit):
    return soac.filter(lambda v: v < limit, x * 2)


@pytest.mark.parametrize("limit", [0, 0.01, 1, 2])
def test_kept_elements_stay_in_order_at_every_edge(machine, rng, limit):
    for n in (*EDGES, 300_001):
        x = rng.random(n, np.float32)
        same(doubled_below(x, np.float32(limit)), (x * 2)[x * 2 < np.float32(limit)])


def test_fields_of_every_width_stay_together(machine, rng):
    f = soac.jit(lambda keep, *xs: soac.filter(lambda row: row[0], (keep, *xs)))
    types = (np.int8, bool, np.float16, np.int32, np.float64, np.complex64, np.complex128)
    for n in (0, 33, 5003):
        xs = [rng.integers(0, 3, n).astype(type) for type in (bool, *types)]
        same(f(*xs), [x[xs[0]] for x in xs])


def test_a_strided_array_is_filtered_as_its_copy_is(machine, rng):
    x = rng.integers(0, 256, 40_001, np.uint8)
    same(soac.filter(lambda v: v > 99, soac.to_device(x)[::-2] if machine != "cpu" else x[::-2]), x[::-2][x[::-2] > 99])


def test_a_failed_check_is_raised_and_the_next_call_is_right(machine, rng):
    f = soac.jit(lambda table, index: soac.filter(lambda i: table[i] > 0, index))
    table, index = rng.integers(-1, 2, 50), rng.integers(0, 50, 70_000)
    with pytest.raises(IndexError, match="77"):
        f(table, np.insert(index, 20_000, 77))
    same(f(table, index), index[table[index] > 0])


def test_a_count_alone_needs_no_field(machine):
    assert soac.jit(lambda n: len(soac.filter(lambda i: i % 3 == 0, soac.iota(n))))(100_000) == 33_334


def test_map_filter_is_one_launch_that_reads_its_input_once(rng):
    x = rng.random(2**19, np.float32)
    with soac.device("vgpu"), soac.profile() as profile:
        least = x.nbytes + doubled_below(x, np.float32(1)).nbytes
    (launch,), (kernel,) = profile.launches, doubled_below.lower(x, np.float32(1), arch="sm_90").kernels
    # The rest is the look-back, which reads more the more groups are running at once.
    assert x.nbytes <= launch.counters.bytes_read <= 1.06 * x.nbytes
    assert launch.counters.sectors * 32 <= 1.1 * least
    assert (launch.counters.bank_conflicts, kernel.spill_bytes) == (0, 0)
    assert kernel.registers <= 64
