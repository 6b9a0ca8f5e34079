"""The circular functions and their inverses."""

import math
from collections.abc import Callable

from soac.codegen.code import Code
from soac.codegen.cpu.maths.arithmetic import PI, Polynomial, fma, pieces
from soac.codegen.cpu.maths.formats import FORMATS, Whole, bits, when_rare
from soac.codegen.imp import Exp, lit, op, select
from soac.codegen.scalars.floats import copysign, fabs
from soac.codegen.scalars.rules import Rule
from soac.ir.types import F32, F64

# sin(r) = r + r**3 * P(r**2) for r**2 <= 0.63 and 0.617, to 2**-27.8 and 2**-57.8.
_SIN = Polynomial(
    f32="-0.16666654 0.008332107 -0.00019508041",
    f64="""
        -0.1666666666666663 0.008333333333321872 -0.00019841269829399993 2.7557313557066885e-06
        -2.5050737802638193e-08 1.589565519789137e-10
    """,
)

# cos(r) = 1 + r**2 * P(r**2) on the same intervals, to 2**-32.7 and 2**-63.9.
_COS = Polynomial(
    f32="-0.5 0.041666646 -0.0013887297 2.4429872e-05",
    f64="""
        -0.5 0.041666666666666595 -0.0013888888888873338 2.4801587288997512e-05 -2.755731421531991e-07
        2.0875705119576905e-09 -1.1358733104318875e-11
    """,
)

# atan(t) = t + t**3 * P(t**2) for |t| <= 1, to 2**-25.8 and 2**-57.5.
_ATAN = Polynomial(
    f32="-0.33333153 0.19993769 -0.14211024 0.10665893 -0.075519934 0.043209426 -0.01636652 0.0029203598",
    f64="""
        -0.3333333333333307 0.1999999999995175 -0.14285714282588163 0.11111111007343712 -0.09090907007817937
        0.07692279889021804 -0.06666404423443903 0.058805298054218746 -0.05253526760926161 0.04722348284125779
        -0.042192433902319526 0.03664315709763013 -0.02990574481649906 0.02198707693203923 -0.013902578131428069
        0.007197885027432614 -0.002885608551881183 0.000831558926861464 -0.0001522109369069792
        1.3229974962849335e-05
    """,
)

# asin(s) = s + s**3 * P(s**2) for |s| <= 1/2, to 2**-27.6 and 2**-55.9.
_ASIN = Polynomial(
    f32="0.16666752 0.074953094 0.04546915 0.024184778 0.042158306",
    f64="""
        0.16666666666665408 0.07500000000337101 0.044642856828272036 0.03038195913888108 0.022371758011490873
        0.01735970527112122 0.013885231074873343 0.012169237121518581 0.0065278769989732055 0.01952850714684823
        -0.016224597163317495 0.031912485496797725
    """,
)

_REDUCIBLE = {F32: 2.0**17, F64: 2.0**40}
"""Up to here, three pieces of pi/2 leave an accurate remainder, even of the float nearest to a multiple of it."""


def _periodic(name: str, combine: Callable[[Exp, Exp, Exp], Exp]) -> Rule:
    """With `x = n * pi/2 + r`, combine the low bits of `n`, `sin(r)` and `cos(r)`."""

    def rule(code: Code, x: Exp) -> Exp:
        n = Whole.nearest(code, x, float(2 / PI))
        r = x
        for piece in pieces(PI / 2, x.type, 3):
            r = code.let(fma(n.value, -piece, r), "r")
        square = code.let(r * r)
        cube = fma(square, r, 0)  # Never -0.0, so that the sine of -0.0 keeps its sign.
        sine, cosine = code.lets((fma(cube, _SIN(code, square), r), fma(square, _COS(code, square), 1)))
        result = code.variable(combine(n.low_bits, sine, cosine))
        with when_rare(code, fabs(x) > _REDUCIBLE[x.type]):
            code.set(result, op(name, x))
        return result

    return rule


def _sin(quadrant: Exp, sine: Exp, cosine: Exp) -> Exp:
    sign = (quadrant & 2) << (FORMATS[sine.type].width - 2)
    return (bits(select((quadrant & 1).eq(0), sine, cosine)) ^ sign).bitcast(sine.type)


def _cos(quadrant: Exp, sine: Exp, cosine: Exp) -> Exp:
    return _sin(quadrant + 1, sine, cosine)


def _tan(quadrant: Exp, sine: Exp, cosine: Exp) -> Exp:
    even = (quadrant & 1).eq(0)
    return select(even, sine, -cosine) / select(even, cosine, sine)


def _angle(code: Code, t: Exp, steep: Exp) -> Exp:
    """The angle whose tangent or, if it is steep, cotangent is `t`, between 0 and 1."""
    t = code.let(t)
    square = code.let(t * t)
    angle = code.let(fma(square * t, _ATAN(code, square), t))
    return code.let(select(steep, math.pi / 2 - angle, angle))


def _atan(code: Code, x: Exp) -> Exp:
    size = code.let(fabs(x))
    steep = code.let(size > 1)
    return copysign(_angle(code, select(steep, 1 / size, size), steep), x)


def _atan2(code: Code, y: Exp, x: Exp) -> Exp:
    rise, run = code.lets((fabs(y), fabs(x)))
    steep = code.let(rise > run)
    ratio = select(steep, run, rise) / select(steep, rise, run)
    tied = select(rise.eq(0), 0, lit(1, x.type))  # Two zeros or two infinities have no ratio.
    angle = _angle(code, select(rise.eq(run), tied, ratio), steep)
    return copysign(select(copysign(1, x) < 0, math.pi - angle, angle), y)


def _half_range_asin(code: Code, x: Exp) -> tuple[Exp, Exp]:
    """Whether `|x| <= 1/2`, and if so `asin|x|`, or else `acos|x| / 2`, which is `asin(sqrt((1 - |x|) / 2))`."""
    size = code.let(fabs(x))
    small = code.let(size <= 0.5)
    square = code.let(select(small, x * x, fma(size, -0.5, 0.5)))
    s = code.let(select(small, size, op("sqrt", square)))
    return small, code.let(fma(square * s, _ASIN(code, square), s))


def _asin(code: Code, x: Exp) -> Exp:
    small, angle = _half_range_asin(code, x)
    return copysign(select(small, angle, fma(angle, -2, math.pi / 2)), x)


def _acos(code: Code, x: Exp) -> Exp:
    small, angle = _half_range_asin(code, x)
    return select(small, math.pi / 2 - copysign(angle, x), select(x < 0, fma(angle, -2, math.pi), angle + angle))


RULES: dict[str, Rule] = {
    "sin": _periodic("sin", _sin),
    "cos": _periodic("cos", _cos),
    "tan": _periodic("tan", _tan),
    "asin": _asin,
    "acos": _acos,
    "atan": _atan,
    "atan2": _atan2,
}
