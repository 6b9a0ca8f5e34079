"""Conversions between the element types."""

from soac.codegen.code import Code
from soac.codegen.imp import Exp, lit, op, select
from soac.codegen.scalars.floats import isnan
from soac.codegen.scalars.halves import from_half, to_half
from soac.codegen.values import Value
from soac.ir.types import BOOL, F16, F32, I32, I64, U32, U64, Scalar


def lower_cast(code: Code, source: Scalar, to: Scalar, value: Value) -> Value:
    """`soac.ir.ops.apply_cast`."""
    if source is to:
        return value
    real, *imag = (code.let(from_half(value[0])),) if source is F16 else value
    if to is BOOL:
        return (real.ne(0) | imag[0].ne(0) if imag else real.ne(0),)
    if to.kind == "c":
        return real.to(to.component), imag[0].to(to.component) if imag else lit(0, to.component)
    if to is F16:
        # `f32` holds every integer in the range of `f16`, so this rounds once.
        return (to_half(real if real.type.kind == "f" else real.to(F32)),)
    return (_truncate(real, to) if real.type.kind == "f" and to.kind in "iu" else real.to(to),)


def _truncate(x: Exp, to: Scalar) -> Exp:
    whole = select(isnan(x), 0, op("truncate", x, result=I64 if to in (U32, I64, U64) else I32)).to(to)
    return select(x > 0, op("truncate", x, result=U64), whole) if to is U64 else whole
