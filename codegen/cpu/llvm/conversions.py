"""Conversions between floats and integers.

AVX2 has none for 64-bit integers, so LLVM would take each vector apart. Two halves convert by additions instead: the
last bits of a large float count in a fixed unit, so that a half can be written into them, or read from them.
"""

import struct

from soac.codegen.cpu.llvm.values import Value, Writer, constant
from soac.ir.types import F64, I64, Scalar

_HALF = 2**32
_UNITS, _HALVES = 1.5 * 2.0**52, 1.5 * 2.0**84
"""Floats whose last bit is worth 1 and 2^32, and stays so if 64 bits' worth is added to the second or taken away."""


def to_float(w: Writer, to: Scalar, x: Value) -> Value:
    if not (x.type is I64 and to is F64 and _is_by_halves(w, x)):  # For `u64`, LLVM knows this way.
        return w.cast("sitofp" if x.type.kind == "i" else "uitofp", x, to)
    low = w.binary("or", w.binary("and", x, constant(_HALF - 1)), _bits(_UNITS))
    # Flipping the sign bit adds 2^63, after which no half is negative.
    high = w.binary("xor", w.binary("lshr", x, constant(32)), _bits(_HALVES + 2.0**63))
    exact = w.binary("fsub", w.cast("bitcast", high, F64), constant(_HALVES + 2.0**63 + _UNITS, F64))
    return w.binary("fadd", exact, w.cast("bitcast", low, F64))


def to_integer(w: Writer, to: Scalar, x: Value) -> Value:
    """Towards zero. It gives any value, or poison, where the result does not fit."""
    if not (to.size == 8 and _is_by_halves(w, x)):
        return w.cast("fptosi" if to.kind == "i" else "fptoui", x, to)
    whole = w.intrinsic("trunc", x)
    whole = whole if x.type is F64 else w.cast("fpext", whole, F64)
    high = w.binary("fadd", whole, constant(_HALVES, F64))
    rest = w.binary("fsub", whole, w.binary("fsub", high, constant(_HALVES, F64)))
    low = w.binary("sub", w.cast("bitcast", w.binary("fadd", rest, constant(_UNITS, F64)), to), _bits(_UNITS))
    return w.binary("add", w.binary("shl", w.cast("bitcast", high, to), constant(32)), low)


def _is_by_halves(w: Writer, x: Value) -> bool:
    return not x.uniform and w.lanes >= 4 and w.processor.has("avx2") and not w.processor.has("avx512dq")


def _bits(x: float) -> Value:
    return constant(int.from_bytes(struct.pack(">d", x), "big"))
