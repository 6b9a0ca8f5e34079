"""Each version of a nest, at the edges of vectors, tiles and tasks."""

import functools

import numpy as np
import pytest
from compare import same
from recurrences import compose, recurrence

import soac

SHAPES = [(0, 5), (5, 0), (1, 1), (1, 70_001), (3, 4097), (7, 64), (33, 129), (64, 31), (130, 3), (9001, 2)]


@functools.cache
def forced(function, version):
    return soac.jit(function, tuning={f"force_{version}": 1})


def odd_words(rng, shape):
    return rng.integers(0, 2**32, shape, dtype=np.uint32) | np.uint32(1)


@functools.cache
def recurrences(shape):
    """Two operands, and the recurrence of each row with a zero in front."""
    a, b = odd_words(np.random.default_rng(0), (2, *shape))
    rows = [np.append(np.uint32(0), recurrence(*pair)) for pair in zip(a, b, strict=True)]
    return a, b, np.array(rows, np.uint32).reshape(len(a), a.shape[1] + 1)


def softmax(m):
    def row(r):
        e = np.exp(r - soac.reduce(np.maximum, -np.inf, r))
        return e / soac.reduce(np.add, 0, e)

    return soac.map(row, m)


@pytest.mark.parametrize("version", ["thread", "thread_narrow", "group", "flattened"])
def test_a_row_with_several_combinators(threads, rng, version):
    for shape in SHAPES:
        m = rng.normal(size=shape)
        same(forced(softmax, version)(m), np.exp(m) / np.exp(m).sum(1, keepdims=True), 1e-11)


def folds(a, b):
    def row(a, b):
        (_, h), total = soac.reduce(compose, (1, 0), (a, b)), soac.reduce(np.add, 0, a)
        return h + total

    return soac.map(row, a, b), soac.map(lambda r: soac.reduce(np.add, 0, r), b)


@pytest.mark.parametrize("version", ["thread", "group", "groups"])
def test_reductions_of_rows_keep_their_order(threads, version):
    for shape in SHAPES:
        a, b, h = recurrences(shape)
        want = h[:, -1] + a.sum(1, dtype=np.uint32), b.sum(1, dtype=np.uint32)
        same(forced(folds, version)(a, b), want)


def scans(a, b):
    return soac.map(lambda a, b: soac.scan(compose, (1, 0), (a, b))[1], a, b)


def scans_back(a, b):
    def row(a, b):
        return soac.scan(lambda f, g: compose(g, f), (1, 0), (a, b), exclusive=True, reverse=True)[1], b.size + 1

    return soac.map(row, a, b)


@pytest.mark.parametrize("version", ["thread", "group", "groups"])
def test_scans_of_rows_in_both_directions(threads, version):
    for shape in SHAPES:
        a, b, h = recurrences(shape)
        same(forced(scans, version)(a, b), h[:, 1:])
        want = h[:, :-1][:, ::-1], np.full(len(a), shape[1] + 1)
        same(forced(scans_back, version)(a[:, ::-1].copy(), b[:, ::-1].copy()), want)


def column_scans(a, b):
    def column(a, b):
        back = soac.scan(lambda f, g: compose(g, f), (1, 0), (a, b), exclusive=True, reverse=True)
        return back[1], back[0] * 1j

    return scans(a.T, b.T), soac.map(column, a.T[:, ::-1], b.T[:, ::-1])


@pytest.mark.parametrize("version", ["columns", "columns_groups"])
def test_scans_of_columns(threads, version):
    for shape in [*SHAPES[:2], (2, 9001), (33, 2100), (300, 70)]:
        a, b, h = recurrences(shape)
        products = np.insert(a, 0, 1, 1).cumprod(1, dtype=np.uint32)
        want = h[:, 1:], (h[:, :-1][:, ::-1], products[:, :-1][:, ::-1] * 1j)
        same(forced(column_scans, version)(a.T.copy(), b.T.copy()), want)


def horner(m, points):
    def row(r, point):
        total = point[0] * point[2]
        for x in r:
            total = total * point[1] + x
        return total

    return soac.map(row, m, points)


@pytest.mark.parametrize("version", ["thread", "group"])
def test_a_plain_loop_over_each_row_and_fields_of_another(cpu, rng, version):
    for shape in SHAPES:
        m, points = odd_words(rng, shape), odd_words(rng, (shape[0], 3 + shape[0] % 2))
        want = points[:, 0] * points[:, 2]
        for column in m.T:
            want = want * points[:, 1] + column
        with soac.profile() as profile:
            same(forced(horner, version)(m, points), want)
        assert {launch.kind for launch in profile.launches} <= {f"nest_{version}"}


def row_sums(m):
    return soac.map(lambda r: soac.reduce(np.add, 0, r), m)


def column_sums(m):
    return row_sums(m.T)


@pytest.mark.parametrize("version", ["thread", "group", "groups", "columns", "columns_narrow_groups"])
def test_sums_of_columns_and_of_rows_in_any_layout(threads, rng, version):
    for shape in [*SHAPES, (300, 2100)]:
        m = rng.integers(-99, 99, shape)
        same(forced(column_sums, version)(m), m.sum(0))
        for view in m.T, m[::-1, 1::2]:
            same(forced(row_sums, version)(view), view.sum(1))


def stacked(images):
    return soac.reduce(np.add, 0, images[:, 1:]), soac.scan(np.add, 0, images)


def test_columns_on_several_axes_make_one_row(cpu, rng):
    for shape in (20, 30, 3), (3000, 5, 3), (17, 1, 2):
        images = rng.integers(0, 99, shape)
        same(forced(stacked, "nothing")(images), (images[:, 1:].sum(0), images.cumsum(0)))


def min_plus(a, b):
    return soac.map(lambda r: soac.map(lambda c: soac.reduce(np.minimum, np.inf, r + c) * 2, b.T), a)


def ordered_product(a, b):
    return soac.map(lambda r: soac.map(lambda c: soac.reduce(compose, (1, 0), (r, c))[1], b), a)


PRODUCTS = [(0, 3, 3), (3, 0, 3), (3, 3, 0), (1, 1, 1), (7, 129, 65), (200, 9, 131), (5, 4500, 3)]


@pytest.mark.parametrize("version", ["tiled", "tiled_groups", "tiled_narrow", "thread", "thread_0", "group"])
def test_products_with_any_operator(threads, rng, version):
    for n, depth, m in PRODUCTS:
        a, b = rng.random((n, depth), dtype=np.float32), rng.random((depth, m), dtype=np.float32)
        same(forced(min_plus, version)(a, b), (a[:, :, None] + b).min(1, initial=np.inf) * 2)
        a, b, want = odd_words(rng, (n, depth)), odd_words(rng, (m, depth)), np.zeros((n, m), np.uint32)
        for step in range(depth):
            want = want * a[:, step, None] + b[:, step]
        same(forced(ordered_product, version)(a, b), want)


def smoothed(m, start, steps):
    def row(r):
        out = r.copy()
        for _ in range(steps):
            if out[0].real > 0:
                out = out * 2 - soac.reduce(np.add, 0, out)
            for j in range(start, len(r)):
                out[j] = out[j - 1] + r[j]
        return out

    return soac.map(row, m)


@pytest.mark.parametrize("version", ["thread", "group"])
@pytest.mark.parametrize("dtype", [np.int8, np.complex64])
def test_loops_branches_and_updates_in_a_row(cpu, rng, version, dtype):
    for shape in (1, 1), (3, 70), (70, 3), (129, 18):
        m = rng.integers(-3, 4, shape).astype(dtype)
        want = soac.jit(smoothed, device="python")(m, 2, 2)
        same(forced(smoothed, version)(m, 2, 2), want)


def orbit(start, limit):
    x, top = start, start
    for _ in range(limit):
        if x == 1:
            break
        x = x >> 1 if x & 1 == 0 else 3 * x + 1
        top = max(top, x)
    return top


def test_an_unrolled_loop_ends_at_its_count_or_its_break(cpu, rng):
    starts, limits = rng.integers(1, 99, 999), rng.integers(-2, 30, 999)
    same(soac.map(orbit, starts, limits), np.array(list(map(orbit, starts, limits))))


def shifted(m, rows, down, right):
    return soac.tabulate(rows, lambda i: soac.reduce(np.add, 0, soac.tabulate(3, lambda j: m[i + down, j + right])))


@pytest.mark.parametrize("version", ["thread", "group"])
def test_a_row_that_does_not_exist_is_an_error(cpu, rng, version):
    f, m = forced(shifted, version), rng.integers(0, 99, (100, 9))
    same(f(m, 90, 10, 6), m[10:, 6:].sum(1))
    same(f(m, 90, -10, -2), np.roll(m, (10, 2), (0, 1))[:90, :3].sum(1))
    for down, right in (11, 0), (0, 7), (2**62, 0), (-101, 0):
        with pytest.raises(IndexError):
            f(m, 90, down, right)


def prefixes(m, lengths):
    return soac.map(lambda r, n: soac.scan(np.add, 0, r[:n])[n // 2], m, lengths)


@pytest.mark.parametrize("version", ["thread", "group"])
def test_rows_make_arrays_of_sizes_that_only_they_know(threads, rng, version):
    m, lengths = rng.integers(0, 99, (70, 3000)), rng.integers(1, 3001, 70)
    same(forced(prefixes, version)(m, lengths), m.cumsum(1)[np.arange(70), lengths // 2])


@pytest.mark.parametrize("shape", [(1, 1 << 22), (40, 100_003), (100_003, 40), (1 << 21, 2)])
def test_float_sums_are_accurate_and_the_same_on_any_number_of_threads(threads, shape):
    from soac.runtime.cpu.machine import machine

    m = np.random.default_rng(1).random(shape, dtype=np.float32)
    for f, axis in (forced(row_sums, "nothing"), 1), (forced(column_sums, "nothing"), 0):
        got, machine().team.threads = f(m), 3
        assert got.tobytes() == f(m).tobytes()
        np.testing.assert_allclose(got, m.sum(axis, dtype=np.float64), rtol=2e-6)
        machine().team.threads = threads


def test_tasks_follow_the_work_in_a_row(cpu):
    with soac.profile() as profile:
        for shape in (100, 10), (100, 20_000), (2, 1_000_000):
            forced(softmax, "nothing")(np.ones(shape))
    small, heavy, *long = (launch.grid for launch in profile.launches)
    assert (small, heavy) == (1, 100)
    assert max(long) > 32
