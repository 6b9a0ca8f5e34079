"""Polynomials, and constants with more digits than one float holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from soac.codegen.code import Code
from soac.codegen.cpu.maths.formats import FORMATS
from soac.codegen.imp import Exp, Operand, lit, op, select
from soac.ir.types import F32, Scalar

PI = Fraction("3.1415926535897932384626433832795028841971693993751058210")
LN2 = Fraction("0.6931471805599453094172321214581765680755")
LN10 = Fraction("2.3025850929940456840179914546843642076011")

_LONGEST_CHAIN = 11


def fma(a: Operand, b: Operand, c: Operand) -> Exp:
    return op("fma", a, b, c)


def at_most(x: Exp, limit: float) -> Exp:
    """NaN stays, which it would not through `fmin`. This is one instruction on x86."""
    return select(x > limit, limit, x)


def at_least(x: Exp, limit: float) -> Exp:
    return select(x < limit, limit, x)


def pieces(value: Fraction, type: Scalar, count: int = 2) -> list[float]:
    """Floats that add up to a positive constant. Each is rounded down, so that infinity times all has one sign."""
    result = []
    for _ in range(count):
        unit = Fraction(2) ** (math.floor(math.log2(value)) - FORMATS[type].fraction)
        whole, value = divmod(value, unit)
        result.append(float(whole * unit))
    return result


@dataclass(frozen=True, slots=True)
class Polynomial:
    """The coefficients for each type, from the constant term up.

    They are minimax fits. The error that is minimised, and quoted for `f32` and then `f64`, is the relative error
    of the whole formula that the polynomial stands in. Each coefficient was rounded before the higher ones were fitted.
    """

    f32: str
    f64: str

    def __call__(self, code: Code, x: Exp) -> Exp:
        terms = [float(word) for word in (self.f32 if x.type is F32 else self.f64).split()]
        if len(terms) <= _LONGEST_CHAIN:
            return code.let(_horner(x, terms))
        # Two chains run side by side. The constant term comes last, since it hides their rounding.
        square = code.let(x * x)
        return code.let(fma(fma(_horner(square, terms[2::2]), x, _horner(square, terms[1::2])), x, terms[0]))


def _horner(x: Exp, terms: Sequence[float]) -> Exp:
    return fma(_horner(x, terms[1:]), x, terms[0]) if len(terms) > 1 else lit(terms[0], x.type)
