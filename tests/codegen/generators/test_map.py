"""Map and scatter kernels."""

import numpy as np
import pytest
from compare import same

import soac

LENGTHS = [0, 1, 31, 33, 255, 256, 257, 511, 513, 1023, 1025, 2047, 2048, 2049, 4097, 8193]


def test_mixed_widths_at_every_length(machine, rng):
    def f(a, b, z):
        return a + 1, a * b, b > 0, z * 2

    compiled = soac.jit(f)
    for n in LENGTHS:
        a, b = rng.integers(0, 256, n, dtype=np.uint8), rng.integers(-9, 9, n).astype(np.float16)
        same(compiled(a, b, z := (a + 1j).astype(np.complex64)), f(a, b, z))


def test_neighbours_at_every_length(machine, rng):
    def f(x):
        return x[:-2] * 3 + x[1:-1] * 5 + x[2:]

    before = soac.jit(lambda x: soac.tabulate(len(x), lambda i: x[i] - x[i - 1]))
    compiled = soac.jit(f)
    for n in LENGTHS:
        x = rng.integers(0, 256, n, dtype=np.uint8)
        same((compiled(x), before(x)), (f(x), x - np.roll(x, 1)))


def test_a_guarded_read_of_a_shorter_array_is_not_loaded_ahead(machine):
    pad = soac.jit(lambda x, n: soac.tabulate(n, lambda i: x[i] if i < len(x) else -1))
    same(pad(np.arange(5), 3000), np.append(np.arange(5), np.full(2995, -1)))


@pytest.mark.parametrize("view", [np.s_[1:], np.s_[::-1], np.s_[::3]])
def test_views_on_the_device(machine, rng, view):
    x = rng.integers(0, 99, 9001, dtype=np.int32)
    f = soac.jit(
        lambda x: (x + 1, soac.scan(np.add, 0, x), soac.scatter(x, soac.iota(2), soac.replicate(2, np.int32(7))))
    )
    same(
        f(soac.to_device(x)[view]),
        (x[view] + 1, x[view].cumsum(dtype=np.int32), np.append([7, 7], x[view][2:]).astype("i4")),
    )


def test_every_shape_of_three_dimensions(machine, rng):
    def f(a, plane, row):
        return a + plane * row

    compiled = soac.jit(f)
    for shape in [(0, 5, 2), (5, 0, 2), (2, 3, 7001), (7001, 2, 3), (17, 64, 33)]:
        args = [rng.integers(0, 99, shape[axis:]) for axis in range(3)]
        same(compiled(*args), f(*args))


def test_among_duplicates_one_tuple_wins_whole(machine, rng):
    index, values = rng.integers(0, 50, 9001), np.arange(9001)
    first, second = soac.scatter((np.zeros(50, int), np.zeros(50)), index, (values, -1.0 * values))
    same((index[first], second), (np.arange(50), -1.0 * first))
