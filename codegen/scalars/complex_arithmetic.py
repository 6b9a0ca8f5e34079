"""Complex arithmetic and order, by NumPy's own formulas, so that infinities and NaN come out as they do there."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from soac.codegen.code import Code
from soac.codegen.imp import Exp, Operand, lit, op, select
from soac.codegen.scalars.floats import copysign, fabs, hypot, isfinite, isinf, isnan
from soac.codegen.values import Value


class Complex(NamedTuple):
    real: Exp
    imag: Exp


ComplexRule: TypeAlias = Callable[..., Value]
"""Takes the `Code` to write to, and then `Complex` operands."""


def let(code: Code, z: Value) -> Complex:
    return Complex(*code.lets(z))


def choose(condition: Exp, then: tuple[Operand, ...], otherwise: Value) -> Complex:
    """`select` for both parts."""
    return Complex(*(select(condition, a, b) for a, b in zip(then, otherwise, strict=True)))


def has_nan(z: Complex) -> Exp:
    return isnan(z.real) | isnan(z.imag)


def has_inf(z: Complex) -> Exp:
    return isinf(z.real) | isinf(z.imag)


def is_zero(z: Complex) -> Exp:
    return z.real.eq(0) & z.imag.eq(0)


def multiply(a: Complex, b: Complex) -> Complex:
    """Fused just as NumPy's vector loops are. Left to the compiler, the choice would vary from kernel to kernel."""
    return Complex(op("fma", a.real, b.real, -(a.imag * b.imag)), op("fma", a.real, b.imag, a.imag * b.real))


def _smith(code: Code, z: Complex) -> tuple[Exp, Exp, Exp]:
    """Whether the real part is the larger, the smaller over the larger, and `|z|²` over the larger."""
    flat = code.let(fabs(z.real) >= fabs(z.imag))
    large, small = let(code, choose(flat, z, (z.imag, z.real)))
    ratio = code.let(small / large)
    return flat, ratio, code.let(large + small * ratio)


def divide(code: Code, a: Complex, b: Complex) -> Complex:
    flat, ratio, denominator = _smith(code, b)
    scale = code.let(1 / denominator)
    x, y = choose(
        flat, (a.real + a.imag * ratio, a.imag - a.real * ratio), (a.real * ratio + a.imag, a.imag * ratio - a.real)
    )
    return choose(code.let(is_zero(b)), (a.real * math.inf, a.imag * math.inf), (x * scale, y * scale))


def _reciprocal(code: Code, z: Complex) -> Complex:
    flat, ratio, denominator = _smith(code, z)
    return Complex(select(flat, 1, ratio) / denominator, -select(flat, ratio, 1) / denominator)


def _sign(code: Code, z: Complex) -> Complex:
    x, y = z
    size, zero = code.let(hypot(x, y)), lit(0, x.type)
    along_axis = choose(code.let(isinf(x)), (copysign(1, x), zero), (zero, select(y > 0, lit(1, x.type), -1)))
    infinite = choose(code.let(isinf(x) & isinf(y)), (math.nan, math.nan), along_axis)
    return choose(size.eq(0), (0, 0), choose(size.eq(math.inf), infinite, (x / size, y / size)))


def _before(a: Complex, b: Complex, or_equal: bool) -> Exp:
    """By real parts, then by imaginary ones. A NaN anywhere leaves the two unordered."""
    tie = a.imag <= b.imag if or_equal else a.imag < b.imag
    return ((a.real < b.real) & ~(isnan(a.imag) | isnan(b.imag))) | (a.real.eq(b.real) & tie)


def _extreme(greatest: bool, nan_wins: bool) -> ComplexRule:
    def rule(code: Code, a: Complex, b: Complex) -> Complex:
        first = _before(b, a, or_equal=True) if greatest else _before(a, b, or_equal=True)
        return choose(code.let(first | has_nan(a if nan_wins else b)), a, b)

    return rule


RULES: dict[str, ComplexRule] = {
    "real": lambda _, z: (z.real,),
    "imag": lambda _, z: (z.imag,),
    "add": lambda _, a, b: (a.real + b.real, a.imag + b.imag),
    "subtract": lambda _, a, b: (a.real - b.real, a.imag - b.imag),
    "negative": lambda _, z: (-z.real, -z.imag),
    "multiply": lambda _, a, b: multiply(a, b),
    "divide": divide,
    "reciprocal": _reciprocal,
    "absolute": lambda _, z: (hypot(*z),),
    "sign": _sign,
    "rint": lambda _, z: (op("rint", z.real), op("rint", z.imag)),
    "isnan": lambda _, z: (has_nan(z),),
    "isinf": lambda _, z: (has_inf(z),),
    "isfinite": lambda _, z: (isfinite(z.real) & isfinite(z.imag),),
    "equal": lambda _, a, b: (a.real.eq(b.real) & a.imag.eq(b.imag),),
    "not_equal": lambda _, a, b: (a.real.ne(b.real) | a.imag.ne(b.imag),),
    "less": lambda _, a, b: (_before(a, b, or_equal=False),),
    "less_equal": lambda _, a, b: (_before(a, b, or_equal=True),),
    "maximum": _extreme(greatest=True, nan_wins=True),
    "minimum": _extreme(greatest=False, nan_wins=True),
    "fmax": _extreme(greatest=True, nan_wins=False),
    "fmin": _extreme(greatest=False, nan_wins=False),
}
