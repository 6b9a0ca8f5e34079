"""Rows as elements: as results, and as the operands of operators."""

import functools
import itertools

import numpy as np
import pytest
from compare import same

import soac
from soac.ir import Hist, Loop, Sort
from soac.ir.traverse import contains, walk

EYE = np.eye(2, dtype=np.uint32)
ROWS = np.arange(12).reshape(4, 3)


def product(a, b):
    return soac.tabulate((2, 2), lambda i, j: a[i, 0] * b[0, j] + a[i, 1] * b[1, j])


def least_first(a, b):
    return b if b[0] < a[0] else a


def affine(f, g):
    return f[0] * g[0], f[1] * g[0] + g[1]


def independent(a, b):
    return a[0] + b[0], np.maximum(a[1], b[1]), a[2] + b[2], least_first(a[3], b[3])


def in_place(a, b):
    a += b
    return a


def draw(rng, n, *shape):
    return rng.integers(0, 2**32, (n, *shape), np.uint32)


MOST = 2**32 - 1
CASES = {
    "sum": (np.add, 0, [(3,)]),
    "matrices by a row": (np.maximum, np.array([[0, 1], [2, 3]], np.uint32), [(2, 2)]),
    "no columns": (affine, (1, 0), [(), (0,)]),
    "in place": (in_place, 0, [(3,)]),
    "two rows": (affine, (1, 0), [(3,), (3,)]),
    "a scalar and a row": (affine, (1, 0), [(), (3,)]),
    "a broadcast row": (affine, (1, 0), [(1,), (3,)]),
    "a row by its key": (least_first, (MOST, 0), [(), (3,)]),
    "matrix product": (product, EYE, [(2, 2)]),
    "a row by its first cell": (least_first, MOST, [(3,)]),
    "independent parts": (independent, (0, 0, 0, MOST), [(3,), (2, 2), (), (2,)]),
}
COMMUTATIVE = [name for name, (op, *_) in CASES.items() if op not in (affine, product)]


class Case:
    """An operator and some elements, with their folds in plain Python."""

    def __init__(self, name, rng, n):
        self.op, self.ne, self.shapes = CASES[name]
        self.arrays = [draw(rng, n, *shape) for shape in self.shapes]
        self.xs = self.element(self.arrays)
        self.items = [self.element(fields) for fields in zip(*self.arrays, strict=True)]
        self.start = self.element(map(functools.partial(np.full, dtype=np.uint32), self.shapes, self.fields(self.ne)))

    def element(self, fields):
        return tuple(fields) if len(self.shapes) > 1 else next(iter(fields))

    def fields(self, element):
        return element if len(self.shapes) > 1 else [element]

    def combine(self, a, b):
        return {product: np.matmul, in_place: np.add}.get(self.op, self.op)(a, b)

    def folds(self, items, start=None):
        return list(itertools.accumulate(items, self.combine, initial=self.start if start is None else start))

    def stacked(self, items):
        columns = [[self.fields(item)[k] for item in items] for k in range(len(self.shapes))]
        shapes = [(len(items), *shape) for shape in self.shapes]
        return self.element(np.array(x, np.uint32).reshape(shape) for x, shape in zip(columns, shapes, strict=True))


@pytest.mark.usefixtures("judge")
def test_functions_return_rows_and_tuples_of_rows():
    @soac.jit
    def function(m):
        return soac.map(lambda r: (r[::-1] * 2, soac.tabulate(2, lambda i: r + i), soac.reduce(np.add, 0, r)), m)

    for m in ROWS, ROWS[:0], ROWS[:, :0]:
        same(function(m), (m[:, ::-1] * 2, np.stack([m, m + 1], 1), m.sum(1)))


@pytest.mark.usefixtures("judge")
@pytest.mark.parametrize("name", CASES)
def test_rows_are_reduced_and_scanned_in_order(rng, name):
    op, ne, _ = CASES[name]

    @soac.jit
    def function(xs):
        return soac.reduce(op, ne, xs), soac.scan(op, ne, xs), soac.scan(op, ne, xs, exclusive=True, reverse=True)

    for n in 0, 1, 2, 5, 15, 16, 50:
        case = Case(name, rng, n)
        folds = case.folds(case.items)
        suffixes = itertools.accumulate(case.items[::-1], lambda b, a, f=case.combine: f(a, b), initial=case.start)
        same(function(case.xs), (folds[-1], case.stacked(folds[1:]), case.stacked(list(suffixes)[-2::-1])))


@pytest.mark.usefixtures("judge")
@pytest.mark.parametrize("name", CASES)
def test_segments_of_rows_are_folded_in_order(rng, name):
    case, offsets = Case(name, rng, 20), np.array([0, 0, 3, 4, 4, 20, 20])
    scans = [case.folds(case.items[a:b]) for a, b in itertools.pairwise(offsets)]
    flags = np.isin(np.arange(20), offsets)
    same(soac.segmented_scan(case.op, case.ne, flags, case.xs), case.stacked([y for x in scans for y in x[1:]]))
    for some in slice(None), slice(2, 5), slice(3, 4):
        want = case.stacked([x[-1] for x in scans[some.start : some.stop and some.stop - 1]])
        same(soac.segmented_reduce(case.op, case.ne, offsets[some], case.xs), want)


@pytest.mark.usefixtures("judge")
@pytest.mark.parametrize("name", COMMUTATIVE)
def test_rows_are_combined_into_their_bins(rng, name):
    for n in 0, 30:
        case, dest, idx = Case(name, rng, n), Case(name, rng, 6), rng.integers(-1, 7, n) // 2 * 2
        bins = [[x for x, i in zip(case.items, idx, strict=True) if i == k] for k in range(6)]
        same(soac.hist(case.op, case.ne, 6, idx, case.xs), case.stacked([case.folds(x)[-1] for x in bins]))
        want = case.stacked([case.folds(x, start)[-1] for x, start in zip(bins, dest.items, strict=True)])
        same(soac.reduce_by_index(dest.xs, case.op, case.ne, idx, case.xs), want)


@pytest.mark.usefixtures("judge")
def test_bins_of_several_axes_hold_rows(rng):
    i, j, rows = rng.integers(0, 2, 20), rng.integers(0, 3, 20), draw(rng, 20, 3)
    want = np.full((2, 3, 3), MOST, np.uint32)
    got = soac.reduce_by_index(want, least_first, MOST, (i, j), rows)
    for *index, row in zip(i, j, rows, strict=True):
        want[*index] = least_first(want[*index], row)
    same(got, want)


@pytest.mark.usefixtures("cpu")
def test_a_long_scan_of_matrices_keeps_their_order(rng):
    matrices = draw(rng, 1000, 2, 2) * 2 | EYE  # Odd determinants keep the products from decaying to 0.
    got = soac.scan(product, EYE, matrices)
    same(got, np.array(list(itertools.accumulate(matrices, np.matmul))))
    assert got.flags.c_contiguous


def test_a_scattered_row_wins_whole(device, rng):
    idx, tags = rng.integers(-1, 4, 500), np.arange(500)
    got, winners = soac.scatter((np.full((3, 5), -1), np.full(3, -1)), idx, (np.outer(tags, np.ones(5, int)), tags))
    same((got, idx[winners]), (np.outer(winners, np.ones(5, int)), np.arange(3)))


@pytest.mark.usefixtures("judge")
def test_a_scalar_value_fills_a_row():
    same(soac.scatter(ROWS, np.array([1, 7]), 0), ROWS * [[1], [0], [1], [1]])
    same(soac.reduce_by_index(ROWS, np.add, 0, np.array([1, 1]), 2), ROWS + np.array([[0], [4], [0], [0]]))


@pytest.mark.usefixtures("judge")
def test_an_operator_may_differ_by_column():
    caps = np.array([100, 5, 12])

    def capped(a, b):
        return np.minimum(a + b, caps)

    same(soac.scan(capped, 0, ROWS), np.minimum(ROWS.cumsum(0), caps))
    same(soac.hist(capped, 0, 1, np.zeros(4, int), ROWS), np.minimum(ROWS.sum(0), caps)[None])


@pytest.mark.usefixtures("judge")
def test_an_operator_on_rows_sees_no_padding_and_nothing_that_is_ignored():
    def choosy(a, b):
        assert a[0] > 0
        assert b[0] > 0
        return least_first(a, b)

    for n in 1, 17, 33:
        rows = np.arange(1, 2 * n + 1).reshape(n, 2)
        same((soac.reduce(choosy, 99, rows), soac.scan(choosy, 99, rows)[-1]), (rows[0], rows[0]))
    same(soac.hist(choosy, 99, 1, np.array([5, 0, 0, 0]), ROWS), ROWS[1:2])
    same(soac.segmented_reduce(choosy, 99, np.array([1, 3]), ROWS), ROWS[1:2])


def test_sums_and_counts_by_bin_are_two_plain_histograms():
    def totals(idx, points):
        return soac.hist(lambda a, b: (a[0] + b[0], a[1] + b[1]), (np.zeros(points.shape[1]), 0), 9, idx, (points, 1))

    stms = soac.jit(totals).lower(ROWS[:, 0], ROWS * 1.0).traced.body.stms
    assert sorted(len(stm.exp.shape) for stm in walk(stms) if isinstance(stm.exp, Hist)) == [1, 2]
    assert not contains(stms, Sort, Loop)


@pytest.mark.parametrize("name", ["sum", "two rows", "a scalar and a row", "a row by its key", "in place"])
def test_an_operator_that_keeps_to_its_column_needs_no_rounds(rng, name):
    case = Case(name, rng, 4)
    assert not contains(soac.jit(lambda xs: soac.scan(case.op, case.ne, xs)).lower(case.xs).traced.body.stms, Loop)


@pytest.mark.usefixtures("judge")
@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: soac.reduce(np.add, np.zeros(2, int), ROWS), ValueError, "ne has size 2, but the rows have size 3"),
        (lambda: soac.reduce(np.add, np.zeros(3), ROWS), soac.CompileError, "float64, which is not a value of int64"),
        (lambda: soac.reduce(np.add, ROWS, ROWS), soac.CompileError, "2-d array of int64, but .* 1-d rows of int64"),
        (lambda: soac.reduce(lambda a, b: a[0], 0, ROWS), soac.CompileError, "returns int64, but .* 1-d rows"),
        (lambda: soac.scan(lambda a, b: b[1:], 0, ROWS), ValueError, "a row of size 2, but the rows have size 3"),
        (lambda: soac.scan(np.divide, 0, ROWS), soac.CompileError, "returns a 1-d array of float64"),
        (lambda: soac.scatter(ROWS, ROWS[:, 0], ROWS[:, 1:]), ValueError, "size 2 cannot update rows of size 3"),
        (lambda: soac.scatter(ROWS, ROWS[:, 0], ROWS[:, 0]), soac.CompileError, "1-d array of int64, but .* 1-d rows"),
        (lambda: soac.scatter((ROWS, ROWS[1:]), ROWS[:, 0], (0, 0)), ValueError, "one shape, but have sizes 4 and 3"),
        (lambda: soac.hist(np.add, 0, 4, (ROWS[0], ROWS[0]), 1), soac.CompileError, "the bins have one axis"),
        (lambda: soac.segmented_reduce(least_first, 99, np.array([0, 3, 1, 4]), ROWS), ValueError, "from 3 to 1"),
    ],
)
def test_bad_input_names_the_line_and_the_cause(call, error, cause):
    for run in (call, soac.jit(call)):
        with pytest.raises(error, match=rf"test_rows.py:{call.__code__.co_firstlineno}: .*{cause}"):
            run()
