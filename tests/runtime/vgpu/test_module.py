"""Reading PTX, passing arguments, and the driver's interface."""

import struct
import subprocess
import sys

import numpy as np
import pytest
from ptx import HEADER, kernel

from soac.ir.errors import DeviceError, OutOfMemory
from soac.runtime.vgpu import Memory, Module, OutOfBounds, Trap, UnsupportedPtx

FILL = f"""{HEADER}
.visible .entry broken() {{ wgmma.fence.sync.aligned; }}
.visible .entry fill(.param .u8 value, .param .u64 .ptr .global .align 1 out) .maxntid 64, 1, 1 .minnctapersm 2 {{
    .reg .b32 %r<2>; .reg .b64 %rd<1>;
    ld.param.u8 %r0, [value]; ld.param.u64 %rd0, [out]; mov.u32 %r1, %tid.x;  /* a comment;
    of two lines */ mad.wide.u32 %rd0, %r1, 1, %rd0; .pragma "nounroll";
    st.global.u8 [%rd0], %r0; // and another }}
}}"""


def test_the_driver_runs_kernels_on_memory_until_it_is_freed():
    module, memory = Module(FILL), Memory()
    address = memory.allocate(5)
    assert address % 256 == 0
    module.run("fill", 1, 3, struct.pack("<QQ", 7, address + 1), memory)
    assert memory.view(address, 5).tolist() == [0xCD, 7, 7, 7, 0xCD]
    assert memory.view(address + 3, 2).tolist() == [7, 0xCD]
    memory.free(address)
    with pytest.raises(OutOfBounds):
        module.run("fill", 1, 3, struct.pack("<QQ", 7, address), memory)


def test_memory_refuses_what_it_does_not_hold():
    memory = Memory()
    address = memory.allocate(5)
    for start, size in [(0, 6), (-1, 1), (5, 1), (1, -1)]:
        with pytest.raises(OutOfBounds):
            memory.view(address + start, size)
    with pytest.raises(DeviceError, match="no live allocation"):
        memory.free(address + 1)
    with pytest.raises(OutOfMemory):
        memory.allocate(2**60)


def test_overlapping_arguments_alias_and_adjacent_ones_do_not():
    module, cells = kernel("st.u32 [%a+4], 7; ld.u32 %r0, [%b]; st.u32 [%b+4], %r0;", "a b"), np.zeros(4, np.uint32)
    module.launch("k", 1, 1, cells[:2], cells[1:])
    assert cells.tolist() == [0, 7, 7, 0]
    with pytest.raises(OutOfBounds):
        module.launch("k", 1, 1, cells[:1], cells[1:])


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ((np.uint8(1),), "takes 2 arguments"),
        ((1, np.zeros(8)), "NumPy scalar"),
        ((np.int32(1), np.zeros(8)), "has 4 bytes, but the parameter has 1"),
        ((np.uint8(1), np.zeros(8)[::2]), "contiguous"),
    ],
)
def test_wrong_arguments_are_refused(args, complaint):
    with pytest.raises(TypeError, match=complaint):
        Module(FILL).launch("fill", 1, 1, *args)


@pytest.mark.parametrize(
    ("name", "grid", "block", "shared", "complaint"),
    [
        ("absent", 1, 1, 0, "no kernel absent; it has broken, fill"),
        ("fill", 0, 1, 0, "grid"),
        ("fill", (1, 70_000), 1, 0, "grid"),
        ("fill", 1, (8, 9), 0, "more than 64 threads"),
        ("fill", 1, 1, 2**20, "dynamic shared memory"),
    ],
)
def test_a_launch_that_a_gpu_would_refuse_is_refused(name, grid, block, shared, complaint):
    with pytest.raises(DeviceError, match=complaint):
        Module(FILL).launch(name, grid, block, np.uint8(1), np.zeros(99, np.uint8), shared=shared)


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("tex.1d.v4.f32.s32 %r0, %r1;", "instruction tex"),
        ("add.sat.u32 %r0, %r0, 1;", "modifier .sat"),
        ("prmt.b32.f4e %r0, %r0, %r0, 1;", "modifier .f4e"),
        ("ld.shared::cluster.u32 %r0, [%r0];", "modifier .shared::cluster"),
        ("shfl.idx.b32 %r0, %r0, 0, 31;", "only with one of .sync"),
        ("fma.f32 %r0, %r0, %r0, %r0;", "only with one of .rz"),
        ("add.u32 %r0, %r0;", "2 operands"),
        ("add.u64 %d0, %r0, 1;", "cannot hold"),
        ("mov.u32 %r16, 1;", "not a declared register"),
        ("mov.u32 %r0, %smid;", "%smid"),
        ("add.u32 %r0, %r0, 1x;", "1x"),
        ("ld.param.u64 %d0, [out_+8];", "leaves the 8 bytes"),
        ("ld.v2.u32 %r0, [%out];", "expected 2 elements"),
        ("bra nowhere;", "not a label"),
        ("call vprintf;", "not a function that this module defines"),
        (".reg .v4 .f32 v;", "declaration"),
        ("???", "expected an instruction"),
    ],
)
def test_unknown_or_malformed_ptx_is_refused_with_its_line(statement, complaint):
    with pytest.raises(UnsupportedPtx, match=f"(?s){complaint}.*PTX line 8"):
        kernel(statement).launch("k", 1, 1, np.zeros(1))


def test_recursion_is_refused():
    module = kernel("call f;", before=".func g(); .func f() { call g; ret; } .func g() { call f; ret; }")
    with pytest.raises(UnsupportedPtx, match="recursion"):
        module.launch("k", 1, 1, np.zeros(1))


def test_damaged_text_gives_only_device_errors(rng):
    for _ in range(150):
        cut, length = rng.integers(len(HEADER), len(FILL)), rng.integers(1, 4)
        try:
            Module(FILL[:cut] + FILL[cut + length :]).run("fill", 1, 1, bytes(16), Memory())
        except DeviceError:
            continue
        pytest.fail(f"a store through a null pointer went unnoticed after cutting {length} characters at {cut}")


def test_inner_scopes_have_their_own_registers_and_labels():
    scope = "{ .reg .b32 %r0; mov.u32 %r0, 5; bra over; trap; over: add.u32 %r1, %r1, %r0; }"
    body = f"mov.u32 %r0, 1; mov.u32 %r1, 0; {scope} {scope} st.v2.u32 [%out], {{%r0, %r1}};"
    kernel(body).launch("k", 1, 1, out := np.zeros(2, np.uint32))
    assert out.tolist() == [1, 10]


def test_initialisers_are_padded_with_zeros_and_may_hold_addresses():
    tables = ".global .f32 t[3] = {0f3F800000, -2.5}; .const .u64 p = generic(t)+4;"
    body = "ld.const.u64 %d0, [p]; ld.f32 %r0, [%d0]; ld.global.f32 %r1, [t[2]]; st.v2.f32 [%out], {%r0, %r1};"
    kernel(body, before=tables).launch("k", 1, 1, out := np.ones(2, np.float32))
    assert out.tolist() == [-2.5, 0]


def test_a_loop_with_two_entries_runs():
    body = """mov.u32 %r0, 0; setp.eq.u32 %p0, %t, 0; @%p0 bra b;
        a: add.u32 %r0, %r0, 1; b: add.u32 %r0, %r0, 10; setp.lt.u32 %p0, %r0, 5000; @%p0 bra a;
        mad.wide.u32 %d0, %t, 4, %out; st.u32 [%d0], %r0;"""
    kernel(body).launch("k", 1, 2, out := np.zeros(2, np.uint32))
    assert out.tolist() == [5004, 5005]


def test_numba_is_never_imported():
    script = f"""import sys, numpy as np; from soac.runtime.vgpu import Module
Module({FILL!r}).launch("fill", 1, 1, np.uint8(1), np.zeros(1)); assert "numba" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_indexed_branch_follows_its_table_and_traps_beyond_it():
    module = kernel("""mov.u32 %r0, 0; table: .branchtargets two, one, none; brx.idx %t, table;
        two: add.u32 %r0, %r0, 1; one: add.u32 %r0, %r0, 1; none: mad.wide.u32 %d0, %t, 4, %out; st.u32 [%d0], %r0;""")
    module.launch("k", 1, 3, out := np.ones(4, np.uint32))
    assert out.tolist() == [2, 1, 0, 1]
    with pytest.raises(Trap):
        module.launch("k", 1, 4, out)
