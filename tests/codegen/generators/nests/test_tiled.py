import numpy as np
import pytest
from compare import same
from launches import counted, kinds, launched, spills
from recurrences import compose, recurrence

import soac

TILED = {"force_tiled": 1}


def product(a, b):
    return soac.map(lambda r: soac.map(lambda c: soac.reduce(np.add, 0, r * c), b.T), a)


def test_a_tiled_product_reads_a_sixteenth_as_much_without_conflicts_or_spills(rng):
    a, b = rng.integers(0, 9, (2, 128, 128)).astype(np.float32)
    _, (naive,) = counted(soac.jit(product, tuning={"force_thread": 1}), a, b)
    for f, tiles in (soac.jit(product), 4), (soac.jit(product, tuning={"enough_tiles": 1}), 1):
        got, (launch,) = counted(f, a, b)
        same(got, a @ b)
        assert (launch.kind, launch.grid, launch.counters.bank_conflicts) == ("nest_tiled", tiles, 0)
        assert launch.counters.bytes_read * 16 <= naive.counters.bytes_read
        assert launch.counters.sectors * 32 == launch.counters.bytes_read + launch.counters.bytes_written
        assert spills(f.lower(a, b), [launch]) == [0]


def test_a_long_sum_of_products_has_a_small_rounding_error(gpu):
    a = np.full((1, 30_000), 0.1, np.float32)
    same(soac.jit(product, tuning=TILED)(a, np.ones((30_000, 1), np.float32)), np.full((1, 1), 3000, np.float32), 4e-6)


def test_batches_of_any_size_are_left_folds_that_see_no_padding(gpu, rng):
    def careful(f, g):
        assert f[0] % 2 == 1
        assert g[0] % 2 == 1
        return compose(f, g)

    def pairs(a, b):
        return soac.map(lambda r: soac.map(lambda c: soac.reduce(careful, (1, 0), (r, r + c))[1], b), a)

    f = soac.jit(lambda a, b: soac.map(pairs, a, b), tuning=TILED)
    for n, m, k in (1, 1, 1), (65, 3, 17), (37, 70, 32):
        a, b = rng.integers(0, 99, (2, n, k), dtype=np.int32) | 1, rng.integers(0, 99, (2, m, k), dtype=np.int32)
        got, launches = launched(f, a, b)
        factors, terms = (np.moveaxis(x, -1, 0) for x in np.broadcast_arrays(a[:, :, None], a[:, :, None] + b[:, None]))
        same(got, recurrence(factors, terms)[-1])
        assert kinds(launches) == ["nest_tiled"]


def test_bodies_share_the_reads_that_do_not_depend_on_the_row(rng):
    def pulls(x, mass):
        return soac.map(lambda p: soac.reduce(np.add, 0, abs(x - p) * mass) + p, x)

    x, mass = rng.integers(0, 99, (2, 1500))
    got, (launch,) = counted(soac.jit(pulls, tuning={"enough_tiles": 1}), x, mass)
    same(got, (abs(x - x[:, None]) * mass).sum(1) + x)
    assert launch.kind == "nest_tiled"
    assert launch.counters.bytes_read * 256 <= len(x) * (x.nbytes + mass.nbytes)


def test_a_bad_index_in_a_panel_is_reported(gpu):
    def gathered(table, a, b):
        return soac.map(lambda r: soac.map(lambda c: soac.reduce(np.add, 0, table[r] * c), b), a)

    f, a, b = soac.jit(gathered, tuning=TILED), np.zeros((70, 40), np.int32), np.ones((5, 40), np.int32)
    a[66, 35] = 7
    with pytest.raises(IndexError, match="index 7"):
        f(np.ones(3, np.int32), a, b)
    got, launches = launched(f, np.ones(8, np.int32), a, b)
    same(got, np.full((70, 5), 40, np.int32))
    assert kinds(launches) == ["nest_tiled"]
