"""`log` and its kin. With `x = (1 + f) * 2**e`, `log(x)` is `e * log(2) + log1p(f)`. Special values travel in `e`."""

import math
from fractions import Fraction

from soac.codegen.code import Code
from soac.codegen.cpu.maths.arithmetic import LN2, LN10, Polynomial, fma, pieces
from soac.codegen.cpu.maths.formats import FORMATS, bits, decompose, when_rare
from soac.codegen.imp import Exp, Operand, op, select
from soac.codegen.scalars.floats import copysign, fabs
from soac.codegen.scalars.rules import Rule

# log1p(f) = f + f**2 * P(f) for -0.2929 <= f <= 0.4143, to 2**-24.9 and 2**-56.7.
_LOG = Polynomial(
    f32="-0.4999999 0.33333948 -0.2500178 0.19962141 -0.16570207 0.1491722 -0.14308624 0.08737377",
    f64="""
        -0.5000000000000003 0.3333333333333304 -0.24999999999976408 0.20000000000084264 -0.16666666671189986
        0.1428571427954687 -0.12499999613509026 0.11111111110834522 -0.10000017669414869 0.09090926877381322
        -0.08332868615271731 0.07691446520885183 -0.07149898219877891 0.0668576536168282 -0.06194465436416023
        0.056600480748116785 -0.05678907661735457 0.06527081682898336 -0.06001537455415319 0.026151592557196696
    """,
)

# 2 * atanh(s / 2) = s + s**3 / 12 + s**5 * P(s**2) for s**2 <= 0.1178, to 2**-36.7 and 2**-66.2.
_ATANH = Polynomial(
    f32="0.012500048 0.0022302417 0.00045741245",
    f64="""
        0.012500000000000707 0.002232142857038811 0.00043402778360248707 8.877824374626016e-05
        1.8782665553304242e-05 4.04564288764402e-06 1.006840211744045e-06
    """,
)

_DOMINANT = 2.0**60
"""Beyond this, 1 is nothing beside `x` in either type, and yet `x**2` is finite."""


def _log1p_near_zero(code: Code, f: Exp) -> Exp:
    f = code.let(f, "f")
    return fma(f * f, _LOG(code, f), f)


def _log(code: Code, x: Exp) -> Exp:
    m, e = decompose(code, x)
    return fma(e, float(LN2), _log1p_near_zero(code, m - 1))


def _log2(code: Code, x: Exp) -> Exp:
    m, e = decompose(code, x)
    return fma(_log1p_near_zero(code, m - 1), float(1 / LN2), e)


def _log10(code: Code, x: Exp) -> Exp:
    m, e = decompose(code, x)
    high, low = pieces(LN2 / LN10, x.type)
    return fma(e, high, fma(_log1p_near_zero(code, m - 1), float(1 / LN10), e * low))


def _log1p(code: Code, x: Exp) -> Exp:
    """The rounded `1 + x` gives only `e`. Then `f` comes from `x` itself, unless that is huge or special."""
    total = code.let(1 + x)
    m, e = decompose(code, total)
    down = code.let((bits(m) - bits(total) + FORMATS[x.type].bits(1)).bitcast(x.type))  # 2**-e
    f = select(fabs(e) < math.log2(_DOMINANT), fma(x, down, down - 1), m - 1)
    return copysign(fma(e, float(LN2), _log1p_near_zero(code, f)), x)


def long_log(code: Code, x: Exp) -> tuple[Exp, Exp]:
    """`log(x)` as a float and a tail, which adds about 10 bits. The tail of a special value is NaN.

    `log1p(f)` is `2 * atanh(s / 2)` for `s = f / (1 + f / 2)`. Each large term of that series carries a tail, which
    starts as its rounding error: `fma` gives that exactly.
    """
    m, e = decompose(code, x)
    f = code.let(m - 1, "f")
    inverse = code.let(1 / fma(f, 0.5, 1))
    s = code.let(f * inverse, "s")
    s_tail = fma(s, f * -0.5, f - s) * inverse

    square = code.let(s * s)
    cube = code.let(square * s)
    cube_tail = fma(fma(s, s, -square), s, fma(square, s, -cube))

    twelfth, twelfth_tail = pieces(Fraction(1, 12), x.type)
    factor, factor_tail = _long_fma(code, square, _ATANH(code, square), twelfth)
    series, tail = _long_fma(code, cube, factor, s)
    tail = fma(cube, factor_tail + twelfth_tail, fma(cube_tail, factor, tail))
    slope = fma(fma(square, 1 / 16, 1 / 4), square, 1)
    tail = fma(s_tail, slope, tail)

    high, low = pieces(LN2, x.type)
    total = code.let(fma(e, high, series))
    return total, code.let(fma(e, low, fma(e, high, -total) + series + tail))


def _long_fma(code: Code, a: Exp, b: Exp, c: Operand) -> tuple[Exp, Exp]:
    """`a * b + c` and its rounding error, for a product that is small beside `c`."""
    total = code.let(fma(a, b, c))
    return total, fma(a, b, c - total)


def _log_of_nearly_double(code: Code, x: Exp, excess: Exp) -> Exp:
    """`log1p(excess)`, where `excess` tends to `2 * x` as `x` grows, but overflows on the way."""
    result = code.variable(op("log1p", excess))
    with when_rare(code, x > _DOMINANT):
        code.set(result, op("log", x) + float(LN2))
    return result


def _asinh(code: Code, x: Exp) -> Exp:
    size = code.let(fabs(x))
    excess = fma(size, size / (1 + op("sqrt", fma(x, x, 1))), size)
    return copysign(_log_of_nearly_double(code, size, excess), x)


def _acosh(code: Code, x: Exp) -> Exp:
    t = code.let(select(x < 1, math.nan, x - 1))
    return _log_of_nearly_double(code, x, t + op("sqrt", fma(t, t, t + t)))


def _atanh(code: Code, x: Exp) -> Exp:
    size = code.let(fabs(x))
    return copysign(op("log1p", (size + size) / (1 - size)) * 0.5, x)


RULES: dict[str, Rule] = {
    "log": _log,
    "log2": _log2,
    "log10": _log10,
    "log1p": _log1p,
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": _atanh,
}
