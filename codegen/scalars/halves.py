"""`f16`, held as its bits. As in NumPy, an operation is done in `f32` and rounded back, unless it is about the bits."""

from collections.abc import Sequence

import numpy as np

from soac.codegen.code import Code
from soac.codegen.imp import Exp, Lit, lit, op, select
from soac.codegen.scalars import floats
from soac.codegen.scalars.floats import isinf, isnan
from soac.codegen.scalars.rules import Rule
from soac.ir.types import F32, U16

_SIGN, _MAGNITUDE, _INFINITY, _NAN = 0x8000, 0x7FFF, 0x7C00, 0x7E00
_TO_THE_OTHER_ZERO = bool(np.signbit(np.nextafter(np.float16(0.0), np.float16(-0.0))))
"""Whether `nextafter` goes from one zero to the other, as C's does. For this type, that came with NumPy 2.5."""


def from_half(bits: Exp) -> Exp:
    if isinstance(bits, Lit):  # It stays a literal, for the rules that look for one.
        return lit(float(np.uint16(bits.value).view(np.float16)), F32)
    return op("from_half", bits, result=F32)


def to_half(x: Exp) -> Exp:
    return op("to_half", x, result=U16)


def lower(code: Code, name: str, args: Sequence[Exp]) -> Exp:
    if name in _RULES:
        return _RULES[name](code, *args)
    result = floats.RULES[name](code, *(code.let(from_half(x)) if x.type is U16 else x for x in args))
    return to_half(result) if result.type is F32 else result


def _extreme(greatest: bool, nan_wins: bool) -> Rule:
    """Of two equal values the first wins, as in NumPy's loops for this type."""

    def rule(code: Code, a: Exp, b: Exp) -> Exp:
        x, y = code.lets((from_half(a), from_half(b)))
        return select((x >= y if greatest else x <= y) | isnan(x if nan_wins else y), a, b)

    return rule


def _nextafter(code: Code, a: Exp, b: Exp) -> Exp:
    x, y = code.lets((from_half(a), from_half(b)))
    moved = select(x.eq(0), (b & _SIGN) | 1, select((x < y) ^ (x < 0), a + 1, a - 1))
    return select(isnan(x) | isnan(y), _NAN, select(x.eq(y), b if _TO_THE_OTHER_ZERO else a, moved))


def _spacing(code: Code, a: Exp) -> Exp:
    """For this type alone, NumPy measures upwards from a negative number."""
    x = code.let(from_half(a))
    return select(isinf(x), _NAN, to_half(from_half(_nextafter(code, a, lit(_INFINITY, U16))) - x))


_RULES: dict[str, Rule] = {
    "negative": lambda _, a: a ^ _SIGN,
    "absolute": lambda _, a: a & _MAGNITUDE,
    "copysign": lambda _, a, b: (a & _MAGNITUDE) | (b & _SIGN),
    "signbit": lambda _, a: a >= _SIGN,
    "maximum": _extreme(greatest=True, nan_wins=True),
    "minimum": _extreme(greatest=False, nan_wins=True),
    "fmax": _extreme(greatest=True, nan_wins=False),
    "fmin": _extreme(greatest=False, nan_wins=False),
    "nextafter": _nextafter,
    "spacing": _spacing,
}
