"""Complex elementary functions, with C99's branch cuts and special values, and no overflow but the result's own.

The inverse functions use Kahan's formulas, in which the sign of a zero picks the side of a cut.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from soac.codegen.code import Code
from soac.codegen.imp import Exp, Lit, lit, op, select
from soac.codegen.scalars.complex_arithmetic import (
    Complex,
    ComplexRule,
    choose,
    divide,
    has_inf,
    is_zero,
    let,
    multiply,
)
from soac.codegen.scalars.floats import copysign, fabs, isfinite, isinf, isnan
from soac.ir.types import F64, I32, Scalar

Function: TypeAlias = Callable[[Code, Complex], Complex]

_LN2 = math.log(2)
_HUGE, _TINY = 1e150, 1e-150
"""Between these, an `f64` can be squared."""


def _to(code: Code, z: Complex, type: Scalar) -> Complex:
    return let(code, (z.real.to(type), z.imag.to(type)))


def _in_double(function: Function) -> Function:
    """For a formula of so many steps that in `f32` their errors would add up to more than 4 ulp."""
    return lambda code, z: _to(code, function(code, _to(code, z, F64)), z.real.type)


def _mirrored(function: Function) -> Function:
    """`i f(z / i)` for an odd `f` that commutes with conjugation: `sin` from `sinh`, and so on."""
    return lambda code, z: Complex(*reversed(function(code, Complex(z.imag, z.real))))


def _by_range(code: Code, z: Complex, huge: float, ordinary: float, tiny: float) -> Exp:
    """One of three constants, by whether `|z|` could overflow, or lose digits to underflow."""
    limits = np.finfo(z.real.type.dtype)
    size = code.let(op("fmax", fabs(z.real), fabs(z.imag)))
    small = select(size < float(limits.tiny) * 4, tiny, lit(ordinary, size.type))
    return code.let(select(size > float(limits.max) / 4, huge, small))


def _sqrt(code: Code, z: Complex) -> Complex:
    x, y = z
    scale, unscale = _by_range(code, z, 1 / 4, 1, 2.0**64), _by_range(code, z, 2, 1, 2.0**-32)
    width = code.let(fabs(x) * scale)
    large = code.let(op("sqrt", (width + op("hypot", width, y * scale)) * 0.5) * unscale)
    small = code.let(select(large.eq(0), 0, fabs(y) / (large * 2)))
    real, imag = choose(x < 0, (small, large), (large, small))
    return choose(code.let(isinf(y)), (math.inf, y), (real, copysign(imag, y)))


def _log_of_size(code: Code, z: Complex) -> Exp:
    scale, offset = _by_range(code, z, 1 / 4, 1, 2.0**64), _by_range(code, z, 2 * _LN2, 0, -64 * _LN2)
    return op("log", op("hypot", z.real * scale, z.imag * scale)) + offset


def _log(code: Code, z: Complex) -> Complex:
    x, y = code.lets((fabs(z.real), fabs(z.imag)))
    large, small = let(code, choose(x < y, (y, x), (x, y)))
    return _log_given(code, z, op("fma", small, small, op("fma", large, large, -1)))


def _log1p(code: Code, z: Complex) -> Complex:
    x, y = z
    return _log_given(code, let(code, (x + 1, y)), op("fma", y, y, x * (x + 2)))


def _log_given(code: Code, z: Complex, excess: Exp) -> Complex:
    """The logarithm, given `|z|² - 1` more exactly than `z` may hold it."""
    excess = code.let(excess)
    real = code.variable(excess, "log")
    with code.when((excess > -0.5) & (excess < 3)):  # Near the unit circle, rounding `|z|` would lose its logarithm.
        code.set(real, op("log1p", excess) * 0.5)
    with code.otherwise():
        code.set(real, _log_of_size(code, z))
    return Complex(real, op("atan2", z.imag, z.real))


def _phase(code: Code, x: Exp, y: Exp) -> tuple[Exp, Exp, Exp]:
    """`x - k`, `cos(y) e^k` and `sin(y) e^k`, for a `k` that keeps `e^(x - k)` finite: its product with them may be."""
    limit = math.floor(math.log(np.finfo(x.type.dtype).max))
    step = limit - 20  # What is left is still so large that `cosh` and `sinh` are half of `exp`.
    rest = code.variable(select(x > 4 * limit, 4 * limit, x), "rest")
    cos, sin = code.variable(op("cos", y), "cos"), code.variable(op("sin", y), "sin")
    with code.loop():
        code.break_if(~(rest > limit))
        code.set_all((rest, cos, sin), (rest - step, cos * math.exp(step), sin * math.exp(step)))
    return rest, cos, sin


def _exp(code: Code, z: Complex) -> Complex:
    x, y = z
    rest, cos, sin = _phase(code, x, y)
    size = code.let(op("exp", rest))
    no_angle = (select(x < 0, 0, x), select(x < 0, copysign(0, y), math.nan))
    return choose(code.let(isinf(x) & ~isfinite(y)), no_angle, (size * cos, select(y.eq(0), y, size * sin)))


def _hyperbolic(code: Code, z: Complex) -> tuple[Exp, Exp, Exp, Exp]:
    """`cosh x`, `sinh x`, `cos y` and `sin y`, with a factor moved from the first two to the others."""
    rest, cos, sin = _phase(code, code.let(fabs(z.real)), z.imag)
    return op("cosh", rest), copysign(op("sinh", rest), z.real), cos, sin


def _sinh(code: Code, z: Complex) -> Complex:
    x, y = z
    cosh, sinh, cos, sin = _hyperbolic(code, z)
    return Complex(select((x.eq(0) | isinf(x)) & ~isfinite(y), x, sinh * cos), select(y.eq(0), y, cosh * sin))


def _cosh(code: Code, z: Complex) -> Complex:
    x, y = z
    cosh, sinh, cos, sin = _hyperbolic(code, z)
    imag = select((x.eq(0) & ~isfinite(y)) | (y.eq(0) & isnan(x)), 0, sinh * sin)
    return Complex(select(isinf(x) & ~isfinite(y), math.inf, cosh * cos), imag)


def _tanh(code: Code, z: Complex) -> Complex:
    x, y = z
    sinh, cos = code.lets((op("sinh", x), op("cos", y)))
    turn, denominator = code.lets((op("sin", y) * cos, sinh * sinh + cos * cos))
    near = (
        select(x.eq(0), x, sinh * op("sqrt", sinh * sinh + 1) / denominator),
        select(y.eq(0), y, turn / denominator),
    )
    far = (copysign(1, x), select(isinf(x) & ~isfinite(y), copysign(0, y), turn * 4 * op("exp", fabs(x) * -2)))
    return choose(code.let((fabs(x) > 22) & (isfinite(y) | isinf(x))), far, near)


def _arcs(code: Code, z: Complex) -> tuple[Exp, Exp, Exp]:
    """The real parts of `arcsin z` and `arccos z`, and the imaginary part of the first."""
    x, y = z
    sine, cosine, imag = code.variables((x, x, x), "arc")
    with code.when((fabs(x) > _HUGE) | (fabs(y) > _HUGE)):
        code.set(sine, op("atan2", x, fabs(y)))
        code.set(cosine, op("atan2", fabs(y), x))
        code.set(imag, copysign(_log_of_size(code, z) + _LN2, y))
    with code.otherwise():
        a, b = (let(code, _sqrt(code, let(code, w))) for w in ((1 - x, -y), (1 + x, y)))
        code.set(sine, op("atan2", x, multiply(a, b).real))
        code.set(cosine, op("atan2", a.real, b.real) * 2)
        code.set(imag, copysign(op("asinh", a.real * b.imag - a.imag * b.real), y))
    return select(x.eq(0), x, sine), select(x.eq(0), math.pi / 2, cosine), imag


def _arcsin(code: Code, z: Complex) -> Complex:
    real, _, imag = _arcs(code, z)
    return Complex(real, imag)


def _arccos(code: Code, z: Complex) -> Complex:
    _, real, imag = _arcs(code, z)
    return Complex(real, -imag)


def _arccosh(code: Code, z: Complex) -> Complex:
    _, angle, size = _arcs(code, z)
    return Complex(fabs(size), copysign(angle, z.imag))


def _arctanh(code: Code, z: Complex) -> Complex:
    x, y = code.lets((fabs(z.real), fabs(z.imag)))
    real, imag = code.variables((x, y), "arc")
    with code.when((x > _HUGE) | (y > _HUGE)):
        half = code.let(op("hypot", x * 0.5, y * 0.5))
        code.set(real, select(has_inf(z), 0, x * 0.25 / half / half))
        code.set(imag, select(isnan(y) | (isnan(x) & isfinite(y)), math.nan, lit(math.pi / 2, F64)))
    with code.otherwise():
        gap = code.let(1 - x)
        code.set(real, op("log1p", x * 4 / (gap * gap + y * y)) * 0.25)
        code.set(imag, op("atan2", y * 2, gap * (1 + x) - y * y) * 0.5)
        with code.when(gap.eq(0) & (y < _TINY)):
            code.set(real, (_LN2 - op("log", y)) * 0.5)
    return Complex(select(x.eq(0), z.real, copysign(real, z.real)), copysign(imag, z.imag))


def _scaled(code: Code, z: Complex, factor: float) -> Complex:
    return let(code, (z.real * factor, z.imag * factor))


def _expm1(code: Code, z: Complex) -> Complex:
    x, y = z
    half = code.let(op("sin", y * 0.5))
    return Complex(op("expm1", x) * op("cos", y) - half * 2 * half, op("exp", x) * op("sin", y))


def _whole_power(code: Code, base: Complex, exponent: Exp) -> Complex:
    """By squaring. The first factor is taken as it is, since multiplying an infinity by `1 + 0j` makes a NaN."""
    one = Complex(lit(1, exponent.type), lit(0, exponent.type))
    bits = code.variable(op("truncate", fabs(exponent), result=I32), "bits")
    fresh = code.variable((exponent > 0) & (exponent < 4), "fresh")
    power, square = code.variables(one, "power"), code.variables(base, "square")
    with code.loop():
        code.break_if(bits.eq(0))
        with code.when((bits & 1).ne(0)):
            code.set_all(power, choose(fresh, square, multiply(Complex(*power), Complex(*square))))
            code.set(fresh, False)
        code.set_all(square, multiply(Complex(*square), Complex(*square)))
        code.set(bits, bits >> 1)
    with code.when(exponent < 0):
        code.set_all(power, divide(code, one, Complex(*power)))
    return Complex(*power)


def _c_multiply(code: Code, a: Complex, b: Complex) -> Complex:
    """C99's product, which is infinite if a factor is, even where the plain formula gives NaN for both parts."""

    def direction(z: Complex) -> Complex:
        infinite = code.let(has_inf(z))
        return let(code, tuple(select(infinite | isnan(x), copysign(isinf(x).to(x.type), x), x) for x in z))

    product = code.variables(multiply(a, b), "product")
    with code.when(isnan(product[0]) & isnan(product[1]) & (has_inf(a) | has_inf(b))):
        code.set_all(product, _scaled(code, multiply(direction(a), direction(b)), math.inf))
    return let(code, product)


def _power(code: Code, base: Complex, exponent: Complex) -> Complex:
    x, y = exponent
    if isinstance(x, Lit) and isinstance(y, Lit) and complex(x.value, y.value) == 2:
        return choose(code.let(is_zero(base)), (0, 0), multiply(base, base))
    power = code.variables(base, "power")
    with code.when(y.eq(0) & (fabs(x) < 100) & op("trunc", x).eq(x)):
        code.set_all(power, _whole_power(code, base, x))
    with code.otherwise():
        logarithm = _c_multiply(code, _to(code, exponent, F64), let(code, _log(code, _to(code, base, F64))))
        code.set_all(power, _to(code, _exp(code, logarithm), x.type))
    of_zero = code.let(select(x > 0, lit(0, x.type), math.nan))
    return choose(code.let(is_zero(base) & ~is_zero(exponent)), (of_zero, of_zero), power)


RULES: dict[str, ComplexRule] = {
    "sqrt": _sqrt,
    "power": _power,
    "exp": _exp,
    "exp2": lambda code, z: _exp(code, _scaled(code, z, _LN2)),
    "expm1": _expm1,
    "log": _log,
    "log2": lambda code, z: _scaled(code, _log(code, z), 1 / _LN2),
    "log10": lambda code, z: _scaled(code, _log(code, z), math.log10(math.e)),
    "log1p": _log1p,
    "sinh": _in_double(_sinh),
    "cosh": _in_double(_cosh),
    "tanh": _in_double(_tanh),
    "sin": _in_double(_mirrored(_sinh)),
    "cos": _in_double(lambda code, z: _cosh(code, let(code, (-z.imag, z.real)))),
    "tan": _in_double(_mirrored(_tanh)),
    "arcsin": _in_double(_arcsin),
    "arccos": _in_double(_arccos),
    "arctan": _in_double(_mirrored(_arctanh)),
    "arcsinh": _in_double(_mirrored(_arcsin)),
    "arccosh": _in_double(_arccosh),
    "arctanh": _in_double(_arctanh),
}
