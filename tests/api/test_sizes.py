"""Sizes that depend on data or on an element: of rows, of the results of branches, and in broadcasting."""

import itertools

import numpy as np
import pytest
from compare import same
from oracle import agrees

import soac
from soac.ir.nodes import Apply, If, Map, Reduce
from soac.ir.traverse import walk

XS = np.array([3, -1, 4, 1, -5, 9, 2, 6])


def test_a_size_that_no_element_decides_is_computed_outside_the_map():
    function = soac.jit(lambda m, k: soac.map(lambda row: np.zeros(k[0] + 1) if row[0] else np.ones(len(row) - 1), m))
    fixed = soac.jit(lambda m, k: soac.map(lambda row: row[(k & 3) :] * 2, m))
    m = np.ones((3, 4))
    assert [stm for stm in function.lower(m, XS).traced.body.stms if isinstance(stm.exp, If)]
    assert not [stm for stm in fixed.lower(m, 1).traced.body.stms if isinstance(stm.exp, If)]


def test_rows_may_take_their_size_from_the_element(compiled):
    windows = soac.jit(lambda xs, n: soac.tabulate(n, lambda i: xs[i : i + 3]))
    same(windows(XS, 6), np.lib.stride_tricks.sliding_window_view(XS, 3))
    assert windows(XS, 0).shape == (0, 0)
    with pytest.raises(ValueError, match=r"test_sizes.py:\d+: .* size 3 in the first and 2 in another"):
        windows(XS, 7)


def test_rows_may_be_filtered(compiled):
    positives = soac.jit(lambda m: soac.map(lambda row: soac.filter(lambda x: x > 0, row), m))
    same(positives(XS.reshape(2, 4)), np.array([[3, 4, 1], [9, 2, 6]]))
    with pytest.raises(ValueError, match="size 1 in the first and 2 in another"):
        positives(XS.reshape(4, 2))


def test_a_branch_may_compute_its_own_sizes(device):
    def choose(xs, k):
        if xs[k] > 2:
            return xs[: xs[k]] * 2
        return np.arange(xs[k] + 3) if xs[k] > 0 else xs[k:]

    function = soac.jit(choose)
    for k in range(len(XS)):
        agrees(function, XS, k)
    sums = soac.jit(lambda xs: soac.tabulate(len(xs), lambda k: soac.reduce(np.add, 0, choose(xs, k))))
    same(sums(XS), np.array([choose(XS, k).sum() for k in range(len(XS))]))


@pytest.mark.usefixtures("interp")
def test_sizes_that_depend_on_data_broadcast_as_in_numpy():
    function = soac.jit(lambda xs, ys, at: (xs[at[0] : at[1]] * ys[at[0] : at[1]], xs[: at[1]] + ys))
    for n, m, lo, hi in itertools.product((1, 3), (1, 2, 3), (0, 1), (1, 2, 3)):
        agrees(function, XS[:n], XS[:m], np.array([lo, hi]))


def test_one_slice_of_equally_long_arrays_needs_no_choice_at_each_index():
    @soac.jit
    def products(offsets, a, b):
        def row(i):
            return soac.reduce(np.add, 0, a[offsets[i] : offsets[i + 1]] * b[offsets[i] : offsets[i + 1]])

        return soac.tabulate(len(offsets) - 1, row)

    for lowered in products.lower(XS, XS, XS), products.lower(signature="i64[n], f32[m], f32[k]"):
        (rows,) = (stm.exp for stm in lowered.traced.body.stms if isinstance(stm.exp, Map))
        inner = list(walk([stm for stm in rows.body.body.stms if isinstance(stm.exp, Map | Reduce)]))
        assert {stm.exp.op for stm in inner if isinstance(stm.exp, Apply)} == {"add", "multiply"}


def test_run_time_values_make_an_array(device):
    def f(x, y):
        pairs = soac.map(lambda v: np.array([v, -v]), x)
        return pairs, np.array([0, len(x)]), np.asarray([x, y]), np.array([[x[0], 1], (2.5, y[1])], np.int8)

    x, y = np.float32([1.5, 2, 3]), np.int16([4, 5, 6])
    same(soac.jit(f)(x, y), (np.stack([x, -x], 1), np.array([0, 3]), np.stack([x, y]), np.int8([[1, 1], [2, 5]])))
    with pytest.raises(ValueError, match="shape"):
        soac.jit(f)(x, y[:2])


MOST = 2**63 - 1


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x, n: np.bincount(x), OverflowError),
        (lambda x, n: np.repeat(x, x), OverflowError),
        (lambda x, n: np.pad(x, x[0]), ValueError),
        (lambda x, n: np.pad(x, x[0], "maximum"), ValueError),
        (lambda x, n: np.zeros((n, 4)).ravel(), ValueError),
        (lambda x, n: np.zeros((2**62 + 1, 4)).ravel(), ValueError),
        (lambda x, n: np.eye(n, 4).ravel(), ValueError),
        (lambda x, n: np.tri(n, 4).ravel(), ValueError),
        (lambda x, n: np.indices((n, 4))[0].ravel(), ValueError),
        (lambda x, n: np.fromfunction(np.add, (n, 4)).ravel(), ValueError),
        (lambda x, n: np.resize(x, (n, 4)).ravel(), ValueError),
        (lambda x, n: np.broadcast_to(x[0], (n, 4)).ravel(), ValueError),
        (lambda x, n: np.concatenate([np.zeros(n), np.zeros(n), x]), ValueError),
        (lambda x, n: np.concatenate([np.arange(n)] * 4), ValueError),
        (lambda x, n: np.concatenate([soac.iota(n)] * 4).size, ValueError),
        (lambda x, n: np.concatenate([np.broadcast_to(x[0], n)] * 4), ValueError),
        (lambda x, n: np.append(np.linspace(0, 1, x[0]), x), ValueError),
        (lambda x, n: np.convolve(np.ones(x[0]), x), ValueError),
        (lambda x, n: np.diag(x, x[0]), ValueError),
        (lambda x, n: np.ravel_multi_index((x % 2, x % 2), (n, 8)), ValueError),
        (lambda x, n: soac.map(lambda k: np.append(np.ones(k), x).size, x), ValueError),
    ],
)
def test_a_size_does_not_wrap_around_to_a_small_one(compiled, function, error):
    with pytest.raises(error, match=r"test_sizes.py:\d+: .*(too big|no array can hold|cannot have a bin)"):
        soac.jit(function)(np.array([MOST, MOST, 5]), 2**62 + 1)


def test_weights_must_match_even_no_values(compiled):
    counts = soac.jit(lambda x, weights: np.bincount(x, weights, 3))
    same(counts(XS[:0], np.ones(0)), np.zeros(3))
    with pytest.raises(ValueError, match="weights must have the shape of the values, but has size 2 for 0"):
        counts(XS[:0], np.ones(2))


@pytest.mark.parametrize(
    "function",
    [
        lambda n: np.stack([np.zeros(n << 23)] * 3, 1).repeat(256),
        lambda n: np.outer(np.ones(n), np.ones(n)).ravel(),
        lambda n: ((k := np.arange(n >> 10))[:, None, None] + k[:, None] + k).size,
    ],
)
def test_nor_does_the_size_of_an_array_that_is_never_stored(machine, function):
    with pytest.raises(ValueError, match=r"test_sizes.py:\d+: .*too big"):
        soac.jit(function)(2**32)


def test_positions_are_numbered_in_a_grid_larger_than_any_array(device):
    def there_and_back(i, j, n):
        return (flat := np.ravel_multi_index((i, j), (n, n))), *np.unravel_index(flat, (n, n))

    i, j = np.array([[0, 2**31 - 1], [5, 2**31 - 2]])
    same(soac.jit(there_and_back)(i, j, 2**31), (i * 2**31 + j, i, j))
