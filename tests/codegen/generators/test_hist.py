"""Histograms through each version, and each of the three ways to update a bin."""

from dataclasses import replace

import numpy as np
import pytest
from compare import same

import soac
from soac.codegen import Target

# A small shared memory brings several passes, and then global memory, within reach of small inputs.
FULL = replace(Target.of("sm_90"), shared_bytes=12 * 1024)
TARGETS = {
    "prim": FULL,
    "cas": replace(FULL, atomics=frozenset()),
    "lock": replace(FULL, atomics=frozenset(), cas_bits=frozenset()),
}
SHAPES = [(0, 9), (5, 0), (1, 3001), (7, 20_011), (300, 9001), (2500, 20_011), (13_001, 2049), (13_001, 430_000)]


def paths(f, *args):
    return {path for kernel in f.lower(*args).kernels for path in kernel.atomics}


def by_numpy(op, ne, bins, index, values):
    want, inside = np.full(bins, ne, values.dtype), (index >= 0) & (index < bins)
    op.at(want, index[inside], values[inside])
    return want


@pytest.mark.parametrize("path", [pytest.param(x, marks=[pytest.mark.long] * (x == "lock")) for x in TARGETS])
def test_every_version_is_right_on_every_path(gpu, rng, path):
    f = soac.jit(lambda bins, index, values: soac.hist(np.add, 0, bins, index, values), target=TARGETS[path])
    with soac.profile() as profile:
        for bins, n in SHAPES:
            index, values = rng.integers(-2, bins + 2, n, dtype=np.int32), rng.integers(-99, 99, n, dtype=np.int32)
            index[: n // 3].sort()
            same(f(bins, index, values), by_numpy(np.add, 0, bins, index, values))
    assert paths(f, bins, index, values) == {path}
    assert {launch.kind for launch in profile.launches} >= {"hist_shared", "hist_global", "hist_merge"}


@pytest.mark.parametrize("path", TARGETS)
@pytest.mark.parametrize("bins", [3, 100_003])
def test_narrow_unsigned_and_float_fields_on_every_path(gpu, rng, path, bins):
    ops, neutral = (np.add, np.maximum, np.logical_or, np.add), (0, 0, False, 0)

    def combine(a, b):
        return a[0] + b[0], max(a[1], b[1]), a[2] | b[2], a[3] + b[3]

    f = soac.jit(lambda index, values: soac.hist(combine, neutral, bins, index, values), target=TARGETS[path])
    index, whole = rng.integers(0, 5, 2003), rng.integers(0, 2**32, 2003)
    values = whole.astype(np.int8), whole.astype(np.uint32), whole % 999 == 0, whole % 9 + 1j
    same(f(index, values), [by_numpy(op, ne, bins, index, x) for op, ne, x in zip(ops, neutral, values, strict=True)])
    assert paths(f, index, values) == {path}


@pytest.mark.parametrize("path", ["cas", "lock"])
def test_nan_ends_the_loop(gpu, path):
    f = soac.jit(lambda index, values: soac.hist(np.maximum, -np.inf, 2, index, values), target=TARGETS[path])
    values = np.tile(np.array([1, np.nan, 2, 3], np.float32), 500)
    same(f(np.tile([0, 0, 1, 0], 500), values), np.array([np.nan, 2], np.float32))


@pytest.mark.parametrize(
    ("dtype", "arch", "path"),
    [(np.float32, "sm_90", "cas"), (np.float64, "sm_90", "cas"), (np.float64, "sm_80", "lock")],
)
@pytest.mark.parametrize("bins", [4, 100_003])
def test_a_pair_that_packs_takes_one_swap(gpu, rng, dtype, arch, path, bins):
    def lowest(a, b):
        return a if a[0] < b[0] or (a[0] == b[0] and a[1] < b[1]) else b

    def argmin(index, x):
        return soac.hist(lowest, (np.inf, 2**30), bins, index, (x, soac.iota(len(x), dtype=np.int32)))

    f = soac.jit(argmin, target=replace(Target.of("sm_90"), cas_bits=Target.of(arch).cas_bits))
    index, x = rng.integers(0, 4, 3001), rng.integers(0, 500, 3001).astype(dtype)
    best = np.array([np.where(index == b, x, np.inf).argmin() for b in range(4)], np.int32)
    same([result[:4] for result in f(index, x)], (x[best], best))
    assert paths(f, index, x) == {path}


def test_independent_fields_each_take_their_cheapest_path():
    f = soac.jit(lambda i, x: soac.hist(lambda a, b: (a[0] + b[0], a[1] * b[1]), (0, 1), 9, i, (x, x)))
    assert paths(f, np.zeros(2, int), np.zeros(2)) == {"prim", "cas"}


def test_only_the_version_that_is_picked_is_launched_and_constant_bins_have_one():
    kinds = [
        kernel.kind for kernel in soac.jit(lambda i: soac.hist(np.add, 0, 256, i, 1)).lower(signature="u8[n]").kernels
    ]
    assert kinds == ["map", "hist_shared"]


def test_bins_in_two_dimensions_start_from_the_destination(gpu, rng):
    dest, (i, j) = rng.integers(0, 9, (5, 7)), rng.integers(-1, 8, (2, 3001))
    want, inside = dest.copy(), (i >= 0) & (i < 5) & (j >= 0) & (j < 7)
    np.add.at(want, (i[inside], j[inside]), 1)
    same(soac.reduce_by_index(dest, np.add, 0, (i, j), 1), want)


@pytest.mark.parametrize("version", ["shared", "global"])
def test_the_elements_are_checked_even_if_there_are_no_bins(gpu, version):
    gathered = soac.jit(lambda n, x, at: soac.hist(np.add, 0, n, at, x[at]), tuning={f"force_{version}": 1})
    with pytest.raises(IndexError, match="index 5"):
        gathered(0, np.ones(2), np.array([0, 5]))
