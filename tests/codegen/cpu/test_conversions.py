"""Between floats and 64-bit integers, where their halves meet and where they round."""

import numpy as np
import pytest
from compare import same

import soac

pytestmark = pytest.mark.usefixtures("cpu")


def edges(rng, dtype):
    near = [
        sign * (2**p + k * 2 ** max(p - 54, 0) + d)
        for p in range(65)
        for k in range(8)
        for d in (-1, 0, 1)
        for sign in (1, -1)
    ]
    drawn = rng.integers(0, 2**64, 5000, np.uint64).astype(dtype) >> rng.integers(0, 64, 5000).astype(dtype)
    return np.append(np.array([x % 2**64 for x in near], np.uint64).astype(dtype), drawn)


@pytest.mark.parametrize("integer", [np.int64, np.uint64])
def test_integers_round_to_the_nearest_float(rng, integer):
    k = edges(rng, integer)
    assert soac.jit(lambda k: k.astype(np.float64))(k).tobytes() == k.astype(np.float64).tobytes()


@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize("integer", [np.int64, np.uint64])
def test_floats_are_cut_towards_zero(rng, real, integer):
    x = np.add.outer(edges(rng, integer).astype(real), np.array([0, 0.5, -0.5, 0.75], real)).ravel()
    x = x[(np.trunc(x) >= np.iinfo(integer).min) & (x < float(np.iinfo(integer).max))]
    same(soac.jit(lambda x: x.astype(integer))(x), x.astype(integer))


@pytest.mark.parametrize("integer", [np.int64, np.uint64])
def test_division_through_floats_is_exact(rng, integer):
    a = np.sort(edges(rng, integer))
    b = rng.choice(np.array([1, 2, 3, 977, 2**31, 2**32 - 1, 2**32 + 1, 2**51 + 1], integer), len(a))
    same(soac.jit(lambda a, b: (a // b, a % b))(a, b), (a // b, a % b))
