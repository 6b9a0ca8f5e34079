import numpy as np
import pytest
from ptx import DTYPES, kernel

from soac.runtime.vgpu import OutOfBounds, Uninitialised

VARIABLES = ".shared .align 8 .b8 s[10]; .shared .align 8 .b8 next[8]; .local .align 8 .b8 l[10];"


def run(body):
    out = np.zeros(10, np.uint8)
    module = kernel(f"{VARIABLES} st.shared.u8 [next], 0; {body}", before=".const .align 8 .b8 c[10] = {1, 2};")
    module.launch("k", 1, 1, out)
    return out


@pytest.mark.parametrize(
    ("space", "base"),
    [
        (".global", "mov.u64 %d0, %out"),
        (".shared", "mov.u64 %d0, s"),
        (".local", "mov.u64 %d0, l"),
        (".const", "mov.u64 %d0, c"),
        ("", "cvta.shared.u64 %d0, s"),
        ("", "cvta.local.u64 %d0, l"),
    ],
)
def test_bounds_and_alignment_are_exact_in_every_space(space, base):
    written = "st.shared.u64 [s], 0; st.shared.u16 [s+8], 0;"
    run(f"{written} {base}; ld{space}.u8 %r0, [%d0+9]; ld{space}.u64 %d1, [%d0];")
    for access, complaint in [
        ("u8 %r0, [%d0+10]", "offset 10 of .* 10 bytes, which is out of bounds"),
        ("u8 %r0, [%d0+-1]", "offset -1 of .* out of bounds"),
        ("u32 %r0, [%d0+8]", "reads 4 bytes .* out of bounds"),
        ("v2.u16 {%h0, %h1}, [%d0+2]", "misaligned"),
    ]:
        with pytest.raises(OutOfBounds, match=complaint):
            run(f"{base}; ld{space}.{access};")


@pytest.mark.parametrize(
    "body",
    [
        "st.global.u32 [0], 1;",
        "mov.u64 %d0, -8; st.u64 [%d0], 1;",
        "mov.u64 %d0, 0x7FFFFFFFFFFFFFF8; st.shared.u64 [%d0], 1;",
        "mov.u64 %d0, s; ld.u32 %r0, [%d0];",
        "cvta.shared.u64 %d0, s; ld.global.u32 %r0, [%d0];",
        "ld.shared.u32 %r0, [%out];",
        "ld.const.u32 %r0, [%out];",
        "cvta.const.u64 %d0, c; st.u8 [%d0], 1;",
        "atom.global.add.u64 %d0, [%out+8], 1;",
        "again: st.global.u8 [%out], 1; add.u64 %out, %out, 1; bra again;",
    ],
)
def test_a_wild_access_is_reported_not_made(body):
    with pytest.raises(OutOfBounds):
        run(body)


def test_a_fault_names_the_kernel_the_thread_and_the_line():
    module = kernel("mad.lo.u32 %r0, %g, 32, %t; mad.wide.u32 %d0, %r0, 4, %out;\nst.global.u32 [%d0], %t;")
    with pytest.raises(OutOfBounds) as caught:
        module.launch("k", 3, 32, np.zeros(95, np.uint32))
    assert str(caught.value) == (
        "kernel k: thread (31, 0, 0) of group (2, 0, 0) writes 4 bytes of global memory at offset 380 of an allocation"
        " of 380 bytes, which is out of bounds\n    PTX line 9: st.global.u32 [%d0], %t"
    )


def test_local_memory_holds_an_undefined_value_until_it_is_used():
    stored = """mov.u32 %r0, 7; shfl.sync.idx.b32 %r1, %r0, 5, 31, 1; st.local.v2.u32 [l], {%r0, %r1};
        shfl.sync.idx.b32 %r1, %r0, 6, 31, 1; st.local.u16 [l+8], %r1;"""
    loaded = f"{stored} ld.local.v2.u32 {{%r2, %r3}}, [l];"
    assert run(f"{loaded} st.u8 [%out], %r2;")[0] == 7
    assert run(f"{stored} st.local.u32 [l+4], 9; ld.local.u32 %r3, [l+4]; st.u8 [%out], %r3;")[0] == 9
    for use in f"{loaded} st.u8 [%out], %r3;", f"{stored} ld.local.u64 %d0, [l]; st.u64 [%out], %d0;":
        with pytest.raises(Uninitialised, match=r"shfl.sync.idx.b32 %r1, %r0, 5"):
            run(use)


def test_a_group_does_not_inherit_the_undefined_values_of_an_earlier_one():
    body = f"""{VARIABLES} ld.local.u8 %h1, [l]; mad.wide.u32 %d0, %g, 1, %out; st.u8 [%d0], %h1;
        shfl.sync.idx.b32 %r1, %t, 5, 31, 1; st.local.u32 [l], %r1;"""
    kernel(body).launch("k", 100, 1, out := np.zeros(100, np.uint8))
    assert out.all()


def test_local_memory_starts_as_poison_in_every_group():
    body = f"""{VARIABLES} ld.local.u8 %h1, [l]; st.local.u8 [l], 0;
        mad.wide.u32 %d0, %g, 1, %out; st.u8 [%d0], %h1;"""
    kernel(body).launch("k", 100, 1, out := np.zeros(100, np.uint8))
    assert (out == 0xCD).all()


def test_a_narrow_load_extends_by_its_type():
    assert run("st.u8 [%out], 200; ld.s8 %d0, [%out]; st.u64 [%out], %d0;")[:8].view(np.int64) == -56
    assert run("st.u8 [%out], 200; ld.global.L1::evict_last.u8 %d0, [%out]; st.u64 [%out], %d0;")[:8].view("i8") == 200


@pytest.mark.parametrize(
    ("operation", "old", "operands", "new"),
    [
        ("add.u64", 2**64 - 1, "2", 1),
        ("add.f64", 0.25, "1.5", 1.75),
        ("add.f32", 1e-40, "0f00000001", 0),
        ("min.s32", 1, "-1", -1),
        ("min.u32", 1, "-1", 1),
        ("max.s64", -5, "-9", -5),
        ("max.u64", 5, "-9", 2**64 - 9),
        ("inc.u32", 4, "5", 5),
        ("inc.u32", 5, "5", 0),
        ("dec.u32", 0, "5", 5),
        ("dec.u32", 9, "5", 5),
        ("dec.u32", 5, "5", 4),
        ("and.b32", 6, "3", 2),
        ("or.b64", 6, "3", 7),
        ("xor.b32", 6, "3", 5),
        ("exch.b64", 6, "3", 3),
        ("cas.b16", 6, "6, 3", 3),
        ("cas.b32", 6, "7, 3", 6),
    ],
)
def test_an_atomic_updates_and_returns_the_old_value(operation, old, operands, new):
    type = operation.split(".")[1]
    cells = np.array([old, 0], DTYPES[type])
    body = f".reg .{type} v; atom.acq_rel.gpu.{operation} v, [%out], {operands}; st.{type} [%out+{cells.itemsize}], v;"
    kernel(body).launch("k", 1, 1, cells)
    assert (cells == np.array([new, old], cells.dtype)).all()


def test_a_128_bit_swap_compares_both_halves():
    body = """{ .reg .b128 old, new, seen; mov.b128 old, {1, 2}; mov.b128 new, {3, 4}; mad.wide.u32 %d0, %t, 16, %out;
        atom.global.cas.b128 seen, [%d0], old, new; mov.b128 {%d1, %d2}, seen; red.add.u64 [%out+32], %d2; }"""
    kernel(body).launch("k", 1, 2, cells := np.array([1, 2, 1, 9, 0], np.uint64))
    assert cells.tolist() == [3, 4, 1, 9, 11]
