"""The cooperative versions of a nest give the right answers."""

import numpy as np
import pytest
from compare import same
from launches import kinds, launched
from recurrences import compose, recurrence

import soac

ODD = [(0, 5), (5, 1), (67, 3), (9, 33), (35, 257), (2, 4099)]
ALIGNED = [(3, 0), (70, 4), (41, 12), (9, 128), (3, 1028), (2, 8196)]


def forced(version, row, *, columns=False):
    tuning = {f"force_{version}": 1, "most_groups": 64}
    return soac.jit(lambda m: soac.map(row, m.T if columns else m), tuning=tuning)


def running(m):
    """Each row's recurrence, from a start that is not neutral, and so must be combined just once."""
    m = np.insert(m, 0, 5, axis=1).T
    return recurrence(m | 1, m).T


def row_by_row(row, m):
    return tuple(map(np.array, zip(*map(soac.jit(row, device="python"), m), strict=True)))


def numbers(rng, shape):
    return rng.integers(0, 99, shape, dtype=np.int32)


@pytest.mark.parametrize(
    ("version", "columns", "shapes"),
    [("team", False, ALIGNED), ("groups", False, [*ODD, (9, 40_001)]), ("groups", True, [*ODD, (40, 9001)])],
)
def test_a_reduction_is_the_left_fold(gpu, rng, version, columns, shapes):
    f = forced(version, lambda r: soac.reduce(compose, (1, 5), (r | 1, r))[1], columns=columns)
    for m in (numbers(rng, shape) for shape in shapes):
        got, launches = launched(f, m.T.copy() if columns else m)
        same(got, running(m)[:, -1])
        assert set(kinds(launches)) <= {f"nest_{version}"}


@pytest.mark.long_on_vgpu
@pytest.mark.parametrize(
    ("version", "columns", "shapes"),
    [
        ("team", False, ODD),
        ("group", True, ODD),
        ("groups", False, [*ALIGNED, (1, 40_000)]),
        ("groups", True, [*ODD, (33, 9001)]),
    ],
)
def test_a_reverse_exclusive_scan_keeps_its_order(gpu, rng, version, columns, shapes):
    def row(r):
        return soac.scan(lambda f, g: compose(g, f), (1, 5), (r | 1, r), reverse=True, exclusive=True)[1] - r

    f = forced(version, row, columns=columns)
    for m in (numbers(rng, shape) for shape in shapes):
        got, launches = launched(f, m.T.copy() if columns else m)
        same(got, running(m[:, ::-1])[:, -2::-1] - m)
        assert set(kinds(launches)) <= {f"nest_{version}"}


def test_long_float_scans_repeat_their_bits(gpu, rng):
    f, m = forced("groups", lambda r: soac.scan(np.add, 0, r)), rng.random((3, 100_000), dtype=np.float32)
    first, *others = (f(m) for _ in range(4))
    same(first, m.cumsum(1, dtype=np.float64).astype(np.float32), 1e-6)
    same(others, [first] * 3)


@pytest.mark.parametrize("version", ["team", pytest.param("group", marks=pytest.mark.long)])
def test_rows_go_their_own_ways_through_loops_and_branches(gpu, rng, version):
    def row(r):
        r, steps = r.copy(), 0
        while soac.reduce(np.maximum, 0, r) > 3:
            r, steps = r[::-1] // 2, steps + 1
            if r[0] % 2:
                r[len(r) // 2] = 0
        return r, steps

    f = forced(version, row)
    for m in (numbers(rng, shape) for shape in [(70, 1), (67, 3), (9, 33), (3, 1029)]):
        got, launches = launched(f, m)
        same(got, row_by_row(row, m))
        assert kinds(launches) == [f"nest_{version}"]


@pytest.mark.long_on_vgpu
def test_a_team_shares_updates_or_leaves_them_to_its_leader(gpu, rng):
    def row(r):
        sums, products = soac.hist(np.add, 0, 7, r % 9, r), soac.hist(np.multiply, 1, 5, r % 5, r | 1)
        return sums, products, soac.scatter(r, soac.iota(len(r) - 1) + 1, r[:-1]), len(soac.filter(lambda x: x > 50, r))

    f = forced("team", row)
    for m in (numbers(rng, shape) for shape in [(67, 3), (9, 133)]):
        got, launches = launched(f, m)
        same(got, row_by_row(row, m))
        assert kinds(launches) == ["nest_team"]


@pytest.mark.parametrize("version", ["team", "group"])
def test_one_members_failure_ends_the_loop_of_all(gpu, version):
    def chase(table, places):
        def row(r):
            total = 0
            while total != -1:
                total = soac.reduce(np.minimum, 9, table[r + total])
            return total

        return soac.map(row, places)

    f, table = soac.jit(chase, tuning={f"force_{version}": 1}), np.array([1, 2, -1])
    places = np.zeros((9, 301), np.int64)
    same(f(table, places), np.full(9, -1))
    places[4, 200] = 7
    with pytest.raises(IndexError, match="index 7"):
        f(table, places)


def test_a_failure_in_one_part_strands_no_group(gpu):
    f = soac.jit(lambda t, m: soac.map(lambda r: soac.scan(np.add, 0, t[r]), m), tuning={"force_groups": 1})
    m = np.zeros((2, 30_001), np.int32)
    m[1, 5000] = 7
    with pytest.raises(IndexError, match="index 7"):
        f(np.ones(3, np.int32), m)
    same(f(np.ones(8, np.int32), m)[:, -1], np.full(2, 30_001, np.int32))


def test_a_scan_that_is_too_long_to_unroll_stores_nothing_undefined(gpu, rng):
    def row(r):
        return np.sin(np.sin(soac.scan(np.minimum, np.inf, r).astype(np.float64)).astype(np.float32))

    m = rng.random((5, 8), np.float32)
    np.testing.assert_allclose(forced("team", row)(m), np.sin(np.sin(np.minimum.accumulate(m, axis=1))), rtol=1e-6)


def test_a_team_that_has_failed_reads_nothing_of_another_teams(gpu, rng):
    def row(r):
        assert r[0] != 7
        return soac.scan(np.add, 0, r)[r[1]]

    m, f = numbers(rng, (40, 5)) % 5, forced("team", row)
    same(f(m), m.cumsum(axis=1, dtype=np.int32)[np.arange(40), m[:, 1]])
    m[3::4, 0] = 7
    with pytest.raises(AssertionError):
        f(m)
