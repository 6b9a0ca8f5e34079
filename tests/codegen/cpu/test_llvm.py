"""Branches and loops as masks, on processors of each width."""

import re

import numpy as np
import pytest
from compare import same

import soac
from soac.codegen import Processor
from soac.runtime.native.code import Effort, object_code, optimised

HOST = Processor.host()


def branching(x, d, table):
    def element(v, w):
        if v % 3 == 0:
            if w != 0:
                assert v % 3 == 0
                return table[v // w % len(table)] + np.gcd(v, w)
            return table[0] if len(table) else -1
        if v > 90:
            return np.int64(np.sin(v * 1e6) * 1000)
        return w ** (v % 5)

    return soac.map(element, x, d)


def everything(x, d, table):
    y = branching(x, d, table)
    latest = soac.scan(lambda a, b: b if b > 5 else a, 0, y * (y > 5), exclusive=True)
    halves = (x.astype(np.float16) / 7).astype(np.float64)
    counts = soac.hist(np.add, 0, 9, d, x.astype(np.int8))
    return y, latest, halves, counts, soac.reduce(lambda a, b: a or b, 0, y), soac.scatter(table, d, d), x[::-1] * 1j


def test_each_lane_takes_its_own_path(processor, rng):
    f = soac.jit(everything, processor=processor)
    for n in (1, 7, 1001):
        args = rng.integers(0, 99, n), rng.integers(-3, 4, n), rng.integers(0, 99, 11)
        same(f(*args), soac.jit(everything, device="python")(*args))


def test_a_read_that_no_lane_takes_is_not_made(processor):
    f = soac.jit(lambda x, table, far: soac.map(lambda v: table[far] if v < 0 else v, x), processor=processor)
    same(f(np.arange(500), np.zeros(0, int), 2**50), np.arange(500))
    with pytest.raises(IndexError, match=str(2**50)):
        f(np.arange(500) - 1, np.zeros(0, int), 2**50)


def test_the_culprit_is_a_lane_that_really_failed(processor):
    f = soac.jit(lambda x, table: soac.map(lambda v: table[v] if v % 2 else v, x), processor=processor)
    x = np.tile([1000, 1], 200)
    x[131] = 77
    with pytest.raises(IndexError, match="index 77 "):
        f(x, np.arange(3))


@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin"])
def test_the_text_for_arm_compiles(triple):
    arm = Processor(triple, "generic", "+neon")
    lowered = soac.jit(everything, processor=arm).lower(signature="i64[n], i64[n], i64[m]")
    assert "x86" not in lowered.llvm
    assert len(object_code(lowered.llvm, Effort.FULL, arm)) > 1000


def test_code_for_a_processor_that_this_one_is_not_is_refused():
    other = Processor(HOST.triple, HOST.model, "+no-such-feature")
    with pytest.raises(soac.DeviceError, match="no-such-feature"):
        soac.jit(lambda x: x + 1, device="cpu", processor=other)(np.ones(3))
    with pytest.raises(ValueError, match="'avx2'"):
        Processor(HOST.triple, "x86-64", "avx2")


def test_no_multiplication_is_fused_with_an_addition(cpu, rng):
    x = rng.random(1000, dtype=np.float32)
    same(soac.jit(lambda x: x * x + x)(x), x * x + x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extremes_keep_nan_and_the_second_of_equal_zeros(cpu, dtype):
    values = np.array([np.nan, -np.inf, -1, -0.0, 0.0, 2, np.inf], dtype)
    a, b = (np.tile(x.ravel(), 5) for x in np.meshgrid(values, values))
    least, most = soac.jit(lambda a, b: (np.minimum(a, b), np.maximum(a, b)))(a, b)
    assert least.tobytes() == np.where((a < b) | np.isnan(a), a, b).tobytes()
    assert most.tobytes() == np.where((a > b) | np.isnan(a), a, b).tobytes()


@pytest.mark.parametrize("features", ["+sse2", "+avx2,+fma,+f16c"])
def test_a_large_frame_is_probed_before_any_branch(features):
    """Behind a branch, LLVM's loop of probes would overwrite a live `r11`, such as the end of a task."""
    processor = Processor("x86_64-unknown-linux-gnu", "x86-64", features)
    text = soac.jit(lambda x: x.sum(axis=0), processor=processor).lower(signature="f64[n,3]").llvm
    machine = processor.machine(Effort.FULL)
    functions = machine.emit_assembly(optimised(text, machine, Effort.FULL)).split("@function")
    starts = [x.partition("movq\t%rsp, %r11")[0] for x in functions if "movq\t%rsp, %r11" in x]
    assert starts
    assert not any(re.search(r"^\tj", start, re.MULTILINE) for start in starts)
