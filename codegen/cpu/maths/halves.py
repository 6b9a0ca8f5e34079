"""Conversions to and from the bits of a float16, for processors and types that have no instruction for them."""

from soac.codegen.code import Code
from soac.codegen.cpu.maths.formats import FORMATS, bits
from soac.codegen.imp import Exp, op, select, smaller
from soac.codegen.scalars.floats import fabs, isnan
from soac.codegen.scalars.rules import Rule
from soac.ir.types import F32, F64, I32, U16, U32

_SIGN, _LEAST_NORMAL, _INFINITY, _NAN = 0x8000, 0x0400, 0x7C00, 0x7E00
_DROPPED = 13
"""How many more bits of fraction an `f32` has."""
_REBIAS = (127 - 15) << 23


def _round_to_odd(code: Code, x: Exp) -> Exp:
    """An `f32` whose last bit says whether anything was lost, so that rounding it again is like rounding once."""
    nearest = code.let(x.to(F32))
    back = code.let(nearest.to(F64))
    toward_zero = bits(nearest) - (fabs(back) > fabs(x)).to(U32)
    return (toward_zero | back.ne(x).to(U32)).bitcast(F32)


def _to_half(code: Code, x: Exp) -> Exp:
    if x.type is F64:
        return op("to_half", _round_to_odd(code, x), result=U16)
    size = code.let(fabs(x))
    tie_to_even = (bits(size) >> _DROPPED) & 1
    normal = (bits(size) - _REBIAS + (2 ** (_DROPPED - 1) - 1) + tie_to_even) >> _DROPPED
    subnormal = bits(size + 0.5) - FORMATS[F32].bits(0.5)  # Floats above 1/2 are spaced as subnormal halves are.
    magnitude = select(size < 2.0**-14, subnormal, select(isnan(x), _NAN, smaller(normal, _INFINITY)))
    return (magnitude | ((bits(x) >> 16) & _SIGN)).to(U16)


def _from_half(code: Code, half: Exp) -> Exp:
    wide = code.let(half.to(U32))
    size = code.let(wide & (_SIGN - 1))
    moved = code.let((size << _DROPPED) + _REBIAS)
    subnormal = bits(size.to(I32).to(F32) * 2.0**-24)
    magnitude = select(size < _LEAST_NORMAL, subnormal, select(size < _INFINITY, moved, moved + _REBIAS))
    return (magnitude | ((wide & _SIGN) << 16)).bitcast(F32)


RULES: dict[str, Rule] = {"to_half": _to_half, "from_half": _from_half}
