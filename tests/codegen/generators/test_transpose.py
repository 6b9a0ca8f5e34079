import numpy as np
import pytest
from compare import same
from launches import counted, kinds, launched

import soac


@soac.jit
def add_transposed(a, b):
    return a + b.T


def assert_whole_sectors_and_no_conflicts(launch, nbytes):
    assert (launch.kind, launch.counters.sectors * 32, launch.counters.bank_conflicts) == ("transpose", nbytes, 0)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_a_transposition_moves_whole_sectors_without_bank_conflicts(rng, dtype):
    for n, m in [(64, 96), (4, 1024), (1024, 2)][: 3 if dtype is np.float32 else 1]:
        a, b = (rng.integers(0, 99, shape).astype(dtype) for shape in ((n, m), (m, n)))
        got, (launch,) = counted(add_transposed, a, b)
        same(got, a + b.T)
        assert_whole_sectors_and_no_conflicts(launch, 3 * a.nbytes)


def test_tiles_stop_at_the_edges(gpu, rng):
    for n, m in (33, 31), (3, 701), (1025, 5), (17, 17):
        a, b = rng.random((n, m), dtype=np.float32), rng.random((m, n), dtype=np.float32)
        got, launches = launched(add_transposed, a, b)
        same(got, a + b.T)
        assert kinds(launches) == ["transpose"]


def test_batches_are_transposed_in_tiles(rng):
    a = rng.random((3, 32, 64), dtype=np.float32)
    got, (launch,) = counted(soac.jit(lambda a: soac.map(lambda m: m.T[::-1], a)), a)
    same(got, a.transpose(0, 2, 1)[:, ::-1])
    assert_whole_sectors_and_no_conflicts(launch, 2 * a.nbytes)


def test_a_fortran_argument_is_read_in_its_own_order(rng):
    a = rng.random((32, 3, 64), dtype=np.float32)
    got, (launch,) = counted(soac.jit(lambda x: x * 2), soac.to_device(a, "vgpu").T)
    same(got, a.T * 2)
    assert_whole_sectors_and_no_conflicts(launch, 2 * a.nbytes)
