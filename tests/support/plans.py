"""Small host plans over kernels written in PTX, so that the runtime is tested without the compiler."""

import functools

from soac.ir.errors import Location
from soac.ir.nodes import Failure
from soac.ir.types import I64, U32, U64
from soac.runtime.plan import (
    FAILURE,
    Allocate,
    Binary,
    Call,
    CompiledProgram,
    KernelSpec,
    Launch,
    Parameter,
    Result,
    Site,
)

GROUP = 32
OUT_OF_BOUNDS = Site(Failure("IndexError", "index {} is out of bounds for size {}"), Location("user.py", 7), (I64, I64))


@functools.cache
def assemble(ptx):
    from cuda.core import Linker, LinkerOptions, ObjectCode

    from soac.runtime import open_device

    options = LinkerOptions(arch=open_device("cuda").arch)
    return Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code


def kernel(name, params, body, group_size=GROUP):
    """A kernel whose parameters are p0, p1, ... and whose thread has its global number in %i."""
    declared = ", ".join(f".param .b{8 * (type.size if type else 8)} p{i}" for i, type in enumerate(params))
    ptx = f""".version 8.0
        .target sm_75
        .address_size 64
        .extern .shared .align 8 .b8 dynamic[];
        .visible .entry {name}({declared}) {{
            .reg .b64 %i, %d<16>; .reg .b32 %r<8>; .reg .b16 %h<2>; .reg .pred %p<2>;
            mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %r2, %tid.x;
            mad.lo.u32 %r0, %r0, %r1, %r2; cvt.u64.u32 %i, %r0;
            {body}
        done:
            ret;
        }}"""
    return KernelSpec(name, "map", group_size, tuple(params)), Binary(ptx, lambda: assemble(ptx))


SCALE = kernel(
    "scale",
    (None, None, I64, I64, I64),
    """ld.param.u64 %d0, [p0]; ld.param.u64 %d1, [p1]; ld.param.u64 %d2, [p2];
    ld.param.u64 %d3, [p3]; ld.param.u64 %d4, [p4];
    setp.ge.s64 %p0, %i, %d2; @%p0 bra done;
    mul.lo.s64 %d5, %i, %d3; mad.lo.s64 %d5, %d5, 8, %d1; ld.global.u64 %d6, [%d5];
    mul.lo.s64 %d6, %d6, %d4; mad.lo.s64 %d7, %i, 8, %d0; st.global.u64 [%d7], %d6;""",
)
"""(out, x, n, stride, k): out[i] = k * x[i * stride]."""

GATHER = kernel(
    "gather",
    (None, None, None, I64, I64, None),
    """ld.param.u64 %d0, [p0]; ld.param.u64 %d1, [p1]; ld.param.u64 %d2, [p2];
    ld.param.u64 %d3, [p3]; ld.param.u64 %d4, [p4]; ld.param.u64 %d5, [p5];
    setp.ge.s64 %p0, %i, %d3; @%p0 bra done;
    mad.lo.s64 %d6, %i, 8, %d2; ld.global.u64 %d7, [%d6];
    setp.ge.u64 %p0, %d7, %d4; @%p0 bra fail;
    mad.lo.s64 %d8, %d7, 8, %d1; ld.global.u64 %d9, [%d8];
    mad.lo.s64 %d8, %i, 8, %d0; st.global.u64 [%d8], %d9;
    bra done;
    fail:
    atom.global.cas.b64 %d8, [%d5], 0, 1; setp.ne.u64 %p0, %d8, 0; @%p0 bra done;
    st.global.u64 [%d5+8], %d7; st.global.u64 [%d5+16], %d4;""",
)
"""(out, x, idx, n, m, failure): out[i] = x[idx[i]], checked."""

THROUGH_SHARED = kernel(
    "through_shared",
    (None, U32, U64),
    """ld.param.u64 %d0, [p0]; ld.param.u32 %r3, [p1]; ld.param.u64 %d1, [p2];
    mov.u32 %r4, dynamic; add.u32 %r4, %r4, %r3;
    st.shared.u64 [%r4], %d1; ld.shared.u64 %d2, [%r4]; st.global.u64 [%d0], %d2;""",
    group_size=1,
)
"""(out, offset, value): out[0] = value, by way of dynamic shared memory at that offset."""


def load(device, params=(), steps=(), results=(), kernels=(), sites=(), fetched=None):
    """The launcher of a plan. `fetched` collects the positions of the kernels that it asks for."""

    def fetch(position):
        if fetched is not None:
            fetched.append(position)
        return kernels[position][1]

    specs = tuple(spec for spec, _ in kernels)
    return device.load(CompiledProgram("test", tuple(params), tuple(steps), tuple(results), specs, tuple(sites)), fetch)


def words(n):
    return Call("*", (n, 8))


def groups(n):
    return Call("//", (Call("+", (n, GROUP - 1)), GROUP))


def scale(device):
    """(x, k) -> k * x, for any layout."""
    params = Parameter("x", I64, ("n",), ("step",)), Parameter("k", I64, None)
    steps = Allocate("out", words("n")), Launch(0, groups("n"), ("out", "x", "n", "step", "k"))
    return load(device, params, steps, [Result("out", I64, ("n",))], [SCALE])


def gather(device, then=()):
    """(x, idx) -> x[idx], checked in the kernel."""
    params = Parameter("x", I64, ("m",)), Parameter("idx", I64, ("n",))
    steps = Allocate("out", words("n")), Launch(0, groups("n"), ("out", "x", "idx", "n", "m", FAILURE)), *then
    return load(device, params, steps, [Result("out", I64, ("n",))], [GATHER], [OUT_OF_BOUNDS])
