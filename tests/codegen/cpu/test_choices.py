"""Reductions that pick by one field, and so pass over the elements that lose."""

import numpy as np
import pytest
from compare import same

import soac

SIZES = 1, 1024, 1025, 2047, 5000, 70_001, 140_000


def series(rng, n):
    yield from (rng.permutation(n), np.arange(n), -np.arange(n), rng.integers(0, 3, n), np.full(n, -5))
    for at in {0, min(1023, n - 1), min(1024, n - 1), n // 2, n - 1}:
        yield np.where(np.arange(n) == at, -1, -2 - rng.permutation(n))


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64])
def test_the_best_is_found_wherever_it_lies(threads, rng, dtype):
    compiled = soac.jit(lambda x: (x.argmax(), (-x).argmin(), x[::-1].argmax()))
    for x in (x.astype(dtype) for n in SIZES for x in series(rng, n)):
        same(compiled(x), compiled.py_func(x))


@pytest.mark.parametrize("commutative", [False, True])
def test_every_tie_with_the_best_is_combined(threads, rng, commutative):
    def count_best(a, b):
        return a if a[0] > b[0] else b if b[0] > a[0] else (a[0], a[1] + b[1])

    compiled = soac.jit(lambda x: soac.reduce(count_best, (-(2**62), 0), (x, np.ones_like(x)), commutative=commutative))
    for n in SIZES:
        for x in *series(rng, n), rng.integers(0, n // 7 + 1, n):
            same(compiled(x), (x.max(), np.sum(x == x.max())))


def test_the_last_of_equals_and_the_first_nan(threads, rng):
    last = soac.jit(lambda x: soac.reduce(lambda a, b: a if a[0] > b[0] else b, (-1, -1), (x, soac.iota(len(x))))[1])
    first = soac.jit(lambda x: x.argmax())
    for n in SIZES:
        x = rng.integers(0, n // 5 + 1, n).astype(np.float64)
        assert last(x) == np.flatnonzero(x == x.max())[-1]
        x[0], x[rng.integers(0, n, 2)] = np.inf, np.nan
        assert first(x) == x.argmax()


def test_an_element_that_loses_is_still_checked_and_still_stored(threads):
    x, at = -np.arange(5000.0), np.arange(5000)
    both = soac.jit(lambda x: (y := 2 * x, y.argmax()))
    same(both(x), (2 * x, np.int64(0)))
    at[4000] = 5000
    with pytest.raises(IndexError, match="5000"):
        soac.jit(lambda x, at: x[at].argmax())(x, at)
