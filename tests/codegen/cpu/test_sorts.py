"""What only a CPU's filter and sorts have: threads, vectors of each width, and versions that depend on the keys."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sorting import awkward_keys, same_bits, stable_order

import soac
from soac.codegen import Processor
from soac.runtime.cpu.state import ALIGNMENT, Block
from soac.runtime.native.code import Effort, object_code

pytestmark = pytest.mark.usefixtures("cpu")

PATTERNS = {
    "normal": lambda rng, n: rng.standard_normal(n) * 1000,
    "rounded": lambda rng, n: np.round(rng.standard_normal(n)),
    "equal": lambda rng, n: np.full(n, 7),
    "rising": lambda rng, n: np.arange(n) // 3,
    "falling": lambda rng, n: -np.arange(n),
    "falling with ties": lambda rng, n: -(np.arange(n) // 3),
    "rising but for the last": lambda rng, n: np.roll(np.arange(n), -1),
    "two digits": lambda rng, n: rng.integers(0, 2**16, n) << 8,
    "three digits": lambda rng, n: rng.permutation(n),
}


@soac.jit
def sort(x):
    return soac.sort(x)


@soac.jit
def argsort(x):
    return soac.argsort(x)


@soac.jit
def below(x, limit):
    return soac.filter(lambda v: v < limit, x)


def kinds(f, *args):
    with soac.profile() as profile:
        f(*args)
    return [launch.kind for launch in profile.launches]


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_every_pattern_gives_the_same_bits_on_any_number_of_threads(threads, rng, dtype):
    for pattern in PATTERNS.values():
        order = stable_order(x := pattern(rng, 70_001).astype(dtype))
        same_bits((sort(x), argsort(x)), (x[order], order))


@pytest.mark.parametrize(("dtype", "descending"), [("f8", True), ("u4", False)])
def test_keys_alone_are_right_at_every_small_size_and_width(processor, rng, dtype, descending):
    f = soac.jit(lambda x: soac.sort(x, descending=descending), processor=processor, tuning={"force_quick": 1})
    for n in (*range(600), 8191, 8192, 8193, 16_383, 16_384, 16_385, 100_003):
        x = awkward_keys(rng, dtype, n)
        same_bits(f(x), x[stable_order(x, descending)])


def test_quicksort_ends_when_it_gives_up_on_pivots(rng):
    f, x = soac.jit(lambda x: soac.sort(x), tuning={"sort_patience": 0}), awkward_keys(rng, "i4", 100_003)
    same_bits(f(x), np.sort(x))


@pytest.mark.parametrize(("version", "dtype"), [("ranked", "i1"), ("direct", "u2"), ("lines", "f2")])
def test_each_stable_version_is_right_at_its_edges(rng, version, dtype):
    f = soac.jit(lambda x: soac.argsort(x, descending=True), tuning={"ranked_elements": 0, f"force_{version}": 1})
    for n in (*range(40), 255, 256, 257, 1023, 1024, 1025, 65_535, 65_536, 65_537):
        same_bits(f(x := awkward_keys(rng, dtype, n)), stable_order(x, descending=True))


def test_ordered_keys_are_only_copied_and_equal_digits_take_no_pass(rng):
    assert kinds(sort, np.arange(9999)) == kinds(sort, -np.arange(9999)) == ["sort_survey", "sort_copy"]
    assert kinds(argsort, rng.integers(0, 256, 9999) << 16).count("sort_pass") == 1


@pytest.mark.parametrize("n", [2**14, 2**17])
def test_keys_that_change_during_a_sort_reach_no_other_memory(rng, n):
    x, done = np.zeros(n, np.int64), threading.Event()
    versions = [rng.integers(0, 2, n), rng.integers(254, 256, n)]

    def meddle():
        while not done.is_set():
            for version in versions:
                x[:] = version

    with ThreadPoolExecutor(1) as pool:
        pool.submit(meddle)
        try:
            largest = max(argsort(x).max() for _ in range(50))
        finally:
            done.set()
    assert largest < n


@pytest.mark.parametrize("dtypes", [("i1",), ("f4", "?"), ("u2", "f8")])
def test_a_filter_compresses_vectors_of_each_width(processor, rng, dtypes):
    f = soac.jit(lambda *xs: soac.filter(lambda row: row[0] > 0, xs), processor=processor)
    xs = [awkward_keys(rng, dtype, 70_001) for dtype in dtypes]
    same_bits(f(*xs), [x[xs[0] > 0] for x in xs])


@pytest.mark.skipif(not Processor.host().has("ssse3"), reason="this processor has no ssse3")
def test_a_filter_permutes_bytes_as_on_arm(rng):
    f = soac.jit(below.py_func, processor=Processor(Processor.host().triple, "x86-64", "+ssse3"))
    for x in awkward_keys(rng, "i2", 999), awkward_keys(rng, "f8", 999):
        same_bits(f(x, 1), x[x < 1])


def test_a_filter_gives_the_same_on_any_number_of_threads(threads, rng):
    x = rng.random(1_000_003)
    same_bits(below(x, 0.3), x[x < 0.3])


def test_a_few_kept_elements_do_not_hold_the_memory_of_all():
    kept = below(np.arange(1e6), 10.0)
    assert kept.flags.owndata
    assert Block.from_address(kept.ctypes.data - ALIGNMENT).capacity == kept.nbytes == 80


def test_the_text_for_arm_compiles():
    arm = Processor("aarch64-unknown-linux-gnu", "generic", "+neon")
    text = soac.jit(lambda x: soac.sort(below(x, 0)), processor=arm).lower(signature="f32[n]").llvm
    assert "x86" not in text
    assert len(object_code(text, Effort.FULL, arm)) > 1000
