"""Whole programs, compiled by nvcc from programs.cu."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from soac.runtime.vgpu import Module, OutOfBounds

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is needed to compile programs.cu")


@pytest.fixture(scope="module")
def ptx(tmp_path_factory):
    output = tmp_path_factory.mktemp("nvcc") / "programs.ptx"
    source = Path(__file__).with_name("programs.cu")
    subprocess.run(["nvcc", "-ptx", "-arch=compute_90", "-lineinfo", source, "-o", output], check=True)
    return output.read_text()


@pytest.fixture(scope="module")
def programs(ptx):
    return Module(ptx)


def ints(count=1):
    return np.zeros(count, np.int32)


def test_a_vectorised_map_moves_the_least_it_can(programs, rng):
    x, y = rng.integers(0, 100, (2, 40_000)).astype(np.float32)
    expected = 3 * x + y
    counters = programs.launch("axpy", 7, 96, np.float32(3), x, y, np.int32(10_000))
    assert (y == expected).all()
    assert (counters.bytes_read, counters.bytes_written, counters.sectors) == (320_000, 160_000, 15_000)


def test_an_error_names_the_source_line(programs):
    x = np.zeros(400, np.float32)
    with pytest.raises(OutOfBounds, match=r"(?s)thread \(100, 0, 0\).*from .*programs\.cu:12"):
        programs.launch("axpy", 1, 128, np.float32(3), x, x.copy(), np.int32(101))


@pytest.mark.parametrize(("name", "conflicts"), [("transpose_plain", 31 * 32 * 9), ("transpose_padded", 0)])
def test_padding_removes_a_transposes_bank_conflicts(programs, name, conflicts):
    matrix, out = np.arange(96 * 96, dtype=np.int32).reshape(96, 96), np.zeros((96, 96), np.int32)
    counters = programs.launch(name, (3, 3), (32, 8), matrix, out, np.int32(96))
    assert (out == matrix.T).all()
    assert (counters.bank_conflicts, counters.barriers) == (conflicts, 9)


def test_cubs_block_sort_sorts(programs, rng):
    keys = rng.integers(-(2**31), 2**31, (5, 512), np.int32)
    expected = np.sort(keys)
    programs.launch("sort_tiles", 5, 128, keys)
    assert (keys == expected).all()


def scan(programs, x, seed):
    out, seen, tiles = np.zeros_like(x), ints(3), len(x) // 512
    counters = programs.launch("scan", tiles, 128, x, out, np.zeros(tiles, np.uint64), ints(), seen, seed=seed)
    assert (out == np.cumsum(x)).all()
    return counters, seen.tolist()


def test_look_back_meets_empty_states_and_long_runs_of_aggregates(programs, rng):
    x = rng.integers(-100, 100, 512 * 400, np.int32)
    waits, _, depths = zip(*(scan(programs, x, seed)[1] for seed in range(8)), strict=True)
    assert min(waits) > 40
    assert max(depths) >= 3


def test_a_seed_repeats_its_run(programs, rng):
    x = rng.integers(-100, 100, 512 * 100, np.int32)
    assert scan(programs, x, 5) == scan(programs, x, 5) != scan(programs, x, 9)


def test_a_lock_is_contended_and_needed(programs):
    count, failures = ints(), ints()
    programs.launch("locked_count", 6, 48, ints(), count, failures, np.int32(1))
    assert (count[0], failures[0] > 288) == (288, True)
    programs.launch("locked_count", 6, 48, ints(), count := ints(), failures, np.int32(0))
    assert count[0] < 288


def test_dynamic_shared_memory_has_the_size_of_the_launch(programs, rng):
    text, bins = rng.integers(0, 256, 30_000, np.uint8), np.zeros(256, np.uint32)
    counters = programs.launch("histogram", 9, 64, text, np.int32(len(text)), bins, shared=1024)
    assert (bins == np.bincount(text)).all()
    assert (counters.global_atomics, counters.bytes_read, counters.bytes_written) == (9 * 256, len(text), 0)
    with pytest.raises(OutOfBounds, match="offset 1020 of dynamic shared memory of 1023 bytes"):
        programs.launch("histogram", 9, 64, text, np.int32(len(text)), bins, shared=1023)


def test_wide_and_narrow_atomics_lose_nothing(programs):
    total, real, half = np.zeros(2, np.int64), np.zeros(1), np.zeros(1, np.float16)
    programs.launch("pair_sum", 3, 40, total, real, half)
    assert (total.tolist(), real[0], half[0]) == ([120, -3 * 780], 60, 240)


def test_generic_pointers_reach_every_space_and_module_variables_persist(ptx):
    module, t = Module(ptx), np.arange(32, dtype=np.int32)
    layout = np.dtype([("shift", "i1"), ("scale", "i8"), ("unused", "i2", 5)], align=True)
    affine = np.array((-3, 2, 0), layout)[()]
    for launches in range(2):
        module.launch("spaces", 1, 32, out := t.copy(), affine, np.int32(2))
        assert (out == (5 * t + np.tile([2, 3, 5, 7], 8) + 101) * 2 - 3 + launches).all()
