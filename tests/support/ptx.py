"""Small hand-written kernels for the virtual GPU's tests."""

import numpy as np

from soac.runtime.vgpu import Module

HEADER = ".version 8.3\n.target sm_90\n.address_size 64\n"
DTYPES = {"pred": "bool", "f16": "f2", "f32": "f4", "f64": "f8", "bf16": "u2"} | {
    f"{kind}{bits}": f"{'i' if kind == 's' else 'u'}{bits // 8}" for kind in "bus" for bits in (8, 16, 32, 64)
}


def kernel(body, pointers="out", *, before="", tuning=""):
    """A kernel `k` with registers to spare, each pointer in a register of its name, and the thread's index in %t."""
    names = pointers.split()
    loads = "".join(f".reg .b64 %{name}; ld.param.u64 %{name}, [{name}_]; " for name in names)
    return Module(f"""{HEADER}{before}
    .visible .entry k({", ".join(f".param .u64 {name}_" for name in names)}) {tuning} {{
        .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<16>, %t, %g; .reg .b64 %d<16>;
        mov.u32 %t, %tid.x; mov.u32 %g, %ctaid.x; {loads}
        {body}
        ret;
    }}""")


def apply(instruction, result, types, *columns):
    """Run `instruction`, which computes `d` from `a`, `b`, `c` and `e`, on each row of the columns."""

    def stored(type):
        return "u8" if type == "pred" else "b16" if type in ("f16", "bf16") else type

    def transfer(name, type, verb):
        size = np.dtype(DTYPES[type]).itemsize
        through = "%h0" if type == "pred" else name
        operands = f"{through}, [%d0]" if verb == "ld" else f"[%d0], {through}"
        return f"mad.wide.u32 %d0, %g, {size}, %{name}; {verb}.global.{stored(type)} {operands};\n"

    sources = dict(zip("abce", types.split(), strict=False))
    body = "".join(f".reg .{'b16' if t == 'bf16' else t} {name};\n" for name, t in {**sources, "d": result}.items())
    for name, type in sources.items():
        body += transfer(name, type, "ld") + f"setp.ne.u16 {name}, %h0, 0;" * (type == "pred")
    body += f"{instruction};\n" + "selp.u16 %h0, 1, 0, d;" * (result == "pred") + transfer("d", result, "st")
    arrays = [np.array(column, DTYPES[type]) for column, type in zip(columns, sources.values(), strict=True)]
    out = np.zeros(len(arrays[0]), DTYPES[result])
    kernel(body, " ".join([*sources, "d"])).launch("k", len(out), 1, *arrays, out)
    return out
