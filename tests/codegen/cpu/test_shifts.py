"""Slices that overlap what they are assigned from, which the CPU moves in place."""

import numpy as np
import pytest
from compare import same

import soac


def up(a, k):
    a[k:] += a[:-k]


def down(a, k):
    a[:-k] = 2 * a[k:]


def both_ways(a, k):
    a[k:-k] = a[: -2 * k] - a[2 * k :]


def in_steps(a, k):
    for j in range(k, k + 3):
        a[j:] = np.maximum(a[j:], a[:-j] + j)


def launches_of(jitted, size, k):
    got = np.random.default_rng(size).integers(0, 1000, size)
    want = got.copy()
    jitted.py_func(want, k)
    with soac.profile() as profile:
        jitted(got, k)
    np.testing.assert_array_equal(got, want)
    return sum(launch.kind != "scalars" for launch in profile.launches)


@pytest.mark.parametrize(("assign", "short"), [(up, 1), (down, 1), (both_ways, 2)])
def test_a_short_shift_is_one_launch_and_a_long_one_is_stored_first(assign, short):
    jitted = soac.jit(assign, device="cpu")
    assert {launches_of(jitted, size, k) for size in (333, 40_000) for k in (1, 3, 32, 100)} == {short}
    assert launches_of(jitted, 300_000, 1) == 2


@pytest.mark.parametrize(("version", "launches"), [("whole", 1), ("stepwise", 3)])
def test_a_loop_shifts_in_place(version, launches):
    jitted = soac.jit(in_steps, device="cpu", tuning={f"force_{version}": 1})
    assert {launches_of(jitted, size, k) for size in (60, 1001) for k in (1, 17)} == {launches}


def test_reversed_operands_mix_with_forward_ones_and_with_indices(cpu, rng):
    def mix(out, a, b):
        x, y = a[::-1], b[::-1]
        out[::-1] += np.where((x < y) | (x == 3) | (y != y), np.sqrt(abs(x * y)), x.astype(np.int16) // 3)
        return x - b, np.maximum(x, y) + np.arange(len(a)), np.cumsum(x * y), (x + y).argmax(), x[x > y]

    compiled = soac.jit(mix)
    for n in 1, 8, 37, 1000:
        want, a, b = rng.integers(-9, 9, (3, n)).astype(np.float64)
        same(compiled(got := want.copy(), a, b), mix(want, a, b))
        same(got, want)
