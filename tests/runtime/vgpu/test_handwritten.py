"""Launching `numba.cuda.jit` kernels: their arguments, what they may use, and misuse."""

import enum
import math
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest
from compare import same
from marked import marked_lines, reported_lines

import soac
from soac.runtime import vgpu
from soac.runtime.numba_compiler import cuda
from soac.runtime.vgpu.memory import Named

TABLE = np.array([2, 3, 5, 7], np.int32)


@cuda.jit
def copy(source, dest):
    i, j = cuda.grid(2)
    if i < dest.shape[0] and j < dest.shape[1]:
        dest[i, j] = source[i, j]


def test_strided_reversed_and_broadcast_views_are_read_and_written_in_place():
    source = np.arange(120).reshape(10, 12)
    for view in source[::2, ::-3], source.T[1:6, 2:6], np.broadcast_to(source[3, :4], (5, 4)):
        got, want = np.full((2, 11, 9), -1)
        want[-2::-2, 1::2] = view
        counters = vgpu.launch(copy, (2, 1), (4, 8), view, got[-2::-2, 1::2])
        same(got, want)
        assert (counters.bytes_read, counters.bytes_written) == (160, 160)


def test_a_kernel_is_compiled_once_for_each_set_of_types(monkeypatch):
    from soac.runtime.vgpu import numba_kernel

    compiled, compile_ptx = [], numba_kernel.compile_ptx
    monkeypatch.setattr(numba_kernel, "compile_ptx", lambda *x, **y: compiled.append(x) or compile_ptx(*x, **y))
    kernel = cuda.jit(copy.py_func)
    for n, order in (3, "C"), (4, "F"), (0, "C"), (5, "F"):
        source, dest = np.arange(n * 2.0).reshape(n, 2).copy(order), np.zeros((n, 2), np.float32)
        vgpu.launch(kernel, 1, (8, 8), source, dest)
        same(dest, source.astype(np.float32))
    assert len(compiled) == 2


def test_in_is_not_copied_back_and_out_starts_uninitialised():
    source, dest = np.ones((2, 2)), np.zeros((2, 2))
    vgpu.launch(copy, 1, (2, 2), source, cuda.In(dest))
    same(dest, np.zeros((2, 2)))
    vgpu.launch(copy, 1, (2, 2), cuda.InOut(source), cuda.Out(dest))
    same(dest, np.ones((2, 2)))


@pytest.mark.long
def test_scalars_tuples_and_records_arrive_whole():
    class Colour(enum.IntEnum):
        RED = 7

    @cuda.jit
    def gather(out, numbers, pair, record, records, times, when, point):
        whole, real, flag, half, narrow, z, colour = numbers
        out[0], out[1], out[2], out[3], out[4], out[5] = whole, real, flag, np.float32(half), narrow, z
        out[6], out[7], out[8] = colour.value, pair.scale * pair.array[1], point[()]
        records[0].y, record.x = record.y + records[1].x, 9
        times[0] = when

    records = np.array([(1, 2), (3, 4), (5, 6)], np.dtype([("x", "i1"), ("y", "f8")], align=True))
    numbers = -(2**40), 0.1, True, np.float16(1.5), np.int8(-3), np.complex64(1 + 2j), Colour.RED
    pair, when = namedtuple("Pair", "scale array")(1j, TABLE), np.datetime64("2020-02-29")
    out, times = np.zeros(9, complex), np.zeros(1, when.dtype)
    vgpu.launch(gather, 1, 1, out, numbers, pair, records[2], records[:2], times, when, np.array(2.5))
    same(out, np.array([*numbers, 3j, 2.5], complex))
    assert (records.tolist(), times[0]) == ([(1, 9), (3, 4), (9, 6)], when)


@pytest.mark.long
def test_a_kernel_may_use_every_kind_of_memory_atomics_and_maths():
    @cuda.jit(device=True)
    def wave(x):
        return math.sin(x) * math.exp(-x)

    @cuda.jit(launch_bounds=32)
    def mix(x, total, most):
        t, primes = cuda.threadIdx.x, cuda.const.array_like(TABLE)
        fixed, dynamic = cuda.shared.array(32, np.float64), cuda.shared.array(0, np.float64)
        own = cuda.local.array(4, np.float64)
        for j in range(4):
            own[j] = primes[j] * x[t]
        fixed[t], dynamic[t] = wave(x[t]), own[t % 4]
        cuda.syncthreads()
        cuda.atomic.add(total, 0, fixed[31 - t] + dynamic[31 - t])
        cuda.atomic.max(most, 0, x[t])

    x, total, most = np.linspace(0, 3, 32), np.zeros(1), np.zeros(1)
    vgpu.launch(mix, 2, 32, x, total, most, shared=256)
    same(total[0], 2 * (np.sin(x) * np.exp(-x) + np.tile(TABLE, 8) * x).sum(), 1e-13)
    assert most[0] == 3
    with pytest.raises(vgpu.OutOfBounds, match="dynamic shared memory"):
        vgpu.launch(mix, 2, 32, x, total, most, shared=248)
    with pytest.raises(soac.DeviceError, match="more than 32 threads"):
        vgpu.launch(mix, 2, 64, x, total, most, shared=256)


@pytest.mark.long
def test_a_local_array_is_one_array_of_zeros_however_its_loop_is_unrolled():
    @cuda.jit
    def count(out):
        for j in range(len(out)):
            tally = cuda.local.array(2, np.int32)
            tally[j & 1] += 1
            out[j] = tally[j & 1]

    vgpu.launch(count, 1, 1, out := np.zeros(9, int))
    same(out, np.arange(9) // 2 + 1)


@pytest.mark.long
def test_a_kernel_may_reshape():
    @cuda.jit
    def corner(x):
        x[0] = x.reshape((2, 3))[1, 0]

    vgpu.launch(corner, 1, 1, x := np.arange(6))
    assert x[0] == 3


def test_a_fault_in_a_device_function_names_its_line():
    @cuda.jit(device=True)
    def following(x, i):
        return x[i + 1]  # <

    @cuda.jit
    def shift(x, out):
        out[cuda.grid(1)] = following(x, cuda.grid(1))

    with pytest.raises(vgpu.OutOfBounds, match=r"kernel shift: thread \(3, 0, 0\)") as caught:
        vgpu.launch(shift, 1, 4, np.zeros(4), np.zeros(4))
    assert reported_lines(caught.value) == marked_lines(following)


@pytest.mark.long
def test_a_fault_in_numbas_own_code_names_the_line_that_calls_it():
    @cuda.jit
    def total(x, out):
        out[0] = 1
        out[1] = x.sum()  # <

    with pytest.raises(vgpu.Uninitialised) as caught:
        vgpu.launch(total, 1, 1, cuda.Out(np.zeros(4)), np.zeros(4))
    assert reported_lines(caught.value) == marked_lines(total)


@pytest.mark.long
def test_a_failed_assertion_traps_if_the_kernel_asks_for_debugging():
    @cuda.jit(debug=True, opt=False)
    def positive(x):
        assert_positive(x[cuda.grid(1)])  # <
        x[cuda.grid(1)] = 0

    vgpu.launch(positive, 1, 2, x := np.array([1, 2]))
    same(x, np.array([0, 0]))
    with pytest.raises(vgpu.Trap, match=r"thread \(1, 0, 0\)") as caught:
        vgpu.launch(positive, 1, 2, np.array([1, -2]))
    assert reported_lines(caught.value) == marked_lines(positive)


@pytest.mark.long
@pytest.mark.parametrize("where", ["kernel", "device function"])
def test_a_division_by_zero_traps_if_its_function_asks_for_debugging(where):
    @cuda.jit(device=True, debug=where == "device function", opt=False)
    def share(a, b):
        return a // b

    @cuda.jit(debug=True, opt=False)
    def divide(x):
        x[0] = share(x[0], x[1]) // x[2]

    vgpu.launch(divide, 1, 1, x := np.array([12, 2, 3]))
    assert x[0] == 2
    with pytest.raises(vgpu.Trap):
        vgpu.launch(divide, 1, 1, np.array([12, 2, 0] if where == "kernel" else [12, 0, 3]))


@cuda.jit(device=True, debug=True, opt=False)
def assert_positive(x):
    if x <= 0:
        raise ValueError


def test_explicit_signatures_convert_scalars_and_refuse_other_arrays():
    with vgpu.declaring():

        @cuda.jit("f4(f4)", device=True)
        def twice(x):
            return 2 * x

        @cuda.jit(["void(f8[:], f4, i1)", "void(i4[::1], f4, i1)"], cache=True)
        def fill(x, value, at):
            x[at] = twice(value)

    vgpu.launch(fill, 1, 1, x := np.zeros(2), 0.1, 1)
    same(x, np.array([0, np.float32(0.2)]))
    with pytest.raises(TypeError, match=r"fill is declared for .* but is given \(Array\(float32"):
        vgpu.launch(fill, 1, 1, np.zeros(2, np.float32), 0.1, 1)
    for at in 300, 0.5:
        with pytest.raises(TypeError, match="cannot take at as int8"):
            vgpu.launch(fill, 1, 1, x, 0.1, at)


@pytest.mark.parametrize(
    ("kernel", "args", "message"),
    [
        (copy.py_func, (), "decorated with numba.cuda.jit"),
        (assert_positive, (1,), "assert_positive is a device function"),
        (copy, (TABLE,), r"test_handwritten.py:\d+: copy takes 2 arguments \(source, dest\), not 1"),
        (copy, (TABLE, [1, 2]), "cannot take dest, a list"),
        (copy, (None, TABLE), "cannot take source, a NoneType"),
        (copy, (TABLE, (1, "a")), "cannot take dest, a tuple"),
        (copy, (TABLE.astype(object), TABLE), "cannot take source, an array of object"),
        (copy, (TABLE.astype(">i4"), TABLE), "cannot take source, an array of >i4"),
        (copy, (np.ma.array(TABLE), TABLE), "cannot take source, a MaskedArray"),
        (copy, (2**70, TABLE), "cannot take source"),
    ],
)
def test_misuse_is_explained(kernel, args, message):
    with pytest.raises(TypeError, match=message):
        vgpu.launch(kernel, 1, 1, *args)


@pytest.mark.long
def test_numba_is_loaded_at_the_first_launch_and_its_simulator_is_refused():
    script = """if True:
        import os, sys
        from soac.runtime import vgpu
        assert "numba" not in sys.modules
        os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
        from numba import cuda
        vgpu.launch(cuda.jit(lambda: None), 1, 1)
    """
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stderr.endswith("unset NUMBA_ENABLE_CUDASIM\n")


def test_a_report_names_the_argument_and_the_element():
    with pytest.raises(vgpu.OutOfBounds, match=r"at source\[2, 0\] of shape \(2, 1\), which is out"):
        vgpu.launch(copy, 1, (3, 1), np.zeros((2, 1)), np.zeros((3, 1)))
    with pytest.raises(vgpu.Race, match=r"at source\[(0, 0\] .* or dest\[1|1, 0\] .* or dest\[0), 0\]"):
        vgpu.launch(copy, 1, (2, 1), x := np.zeros((2, 1)), x[::-1])


def test_each_element_of_a_view_is_known_by_its_address():
    whole = np.arange(120).reshape(4, 5, 6)
    for view in whole, whole.T, whole[::-2, 1:4, ::3], whole[:, None, 2].T:
        named = Named("x", 8 * int(view.min()), view)
        assert [k for k in range(-9, 130) if named.holds(8 * k + 4)] == sorted(view.flat)
        for index, k in np.ndenumerate(view):
            assert named.element(int(8 * k)) == f"x{list(index)} of shape {view.shape}"


def test_a_grid_must_be_whole():
    with pytest.raises(TypeError, match=r"an integer or a tuple of integers, not 1\.5"):
        vgpu.launch(copy, 3 / 2, 1, np.zeros((2, 1)), np.zeros((2, 1)))


@pytest.mark.long
def test_printing_is_refused_at_its_line():
    @cuda.jit
    def show(x):
        print(x[0])  # <

    with pytest.raises(vgpu.UnsupportedPtx, match="printing is not supported") as caught:
        vgpu.launch(show, 1, 1, TABLE)
    assert reported_lines(caught.value) == marked_lines(show)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:.*Could not find source")
def test_float16_arithmetic_runs():
    @cuda.jit
    def halves(x, out):
        i = cuda.grid(1)
        a, b = x[i], x[i + 1]
        out[0, i], out[1, i], out[2, i], out[3, i] = a * b - a, a / b, max(a, -b), math.exp(a)
        out[4, i], out[5, i], out[6, i], out[7, i] = math.log(b), math.sqrt(b), math.sin(a), math.floor(a)

    x, out = np.linspace(0.3, 3, 9).astype(np.float16), np.zeros((8, 8), np.float16)
    vgpu.launch(halves, 1, 8, x, out)
    a, b = x[:-1], x[1:]
    same(out, np.array([a * b - a, a / b, a, np.exp(a), np.log(b), np.sqrt(b), np.sin(a), np.floor(a)]), 2e-3)


@pytest.mark.long
def test_linked_cuda_cpp_is_run_and_checked(tmp_path):
    def caller(body):
        (path := tmp_path / "peek.cu").write_text(f'extern "C" __device__ int peek(int *r, int *x, long i) {{{body}}}')
        peek = cuda.declare_device("peek", "int32(uint64, int64)", link=[str(path)])

        @cuda.jit
        def fetch(x, i):
            x[0] = peek(x.ctypes.data, i)

        return fetch

    fetch = caller("*r = x[i]; return 0;")
    vgpu.launch(fetch, 1, 1, x := TABLE.copy(), 3)
    assert x[0] == 7
    with pytest.raises(vgpu.OutOfBounds, match=r"x\[4\]"):
        vgpu.launch(fetch, 1, 1, x, 4)
    with pytest.raises(soac.DeviceError, match=r'cannot compile .*peek.cu:\n.*"y" is undefined'):
        vgpu.launch(caller("return y;"), 1, 1, x, 0)


@pytest.mark.long
def test_a_wait_for_groups_that_cannot_start_says_how_many_are_resident():
    @cuda.jit
    def gather_round(count):
        cuda.atomic.add(count, 0, 1)
        while cuda.atomic.add(count, 0, 0) < cuda.gridDim.x:
            pass

    vgpu.launch(gather_round, 16, 1, np.zeros(1, np.int32))
    with pytest.raises(vgpu.Deadlock, match="only 16 of the 17 groups are resident"):
        vgpu.launch(gather_round, 17, 1, np.zeros(1, np.int32))


@pytest.mark.long
def test_a_race_under_a_lock_points_to_the_fences():
    @cuda.jit
    def count(x, lock):
        while cuda.atomic.compare_and_swap(lock, 0, 1):
            pass
        x[0] += 1
        cuda.atomic.exch(lock, 0, 0)

    with pytest.raises(vgpu.Race, match="a lock or a flag needs a fence"):
        vgpu.launch(count, 1, 2, np.zeros(1), np.zeros(1, np.int32))
