"""`pow`, `cbrt` and `hypot`. Where a power or a cube root is a float, the result is that float."""

import math

from soac.codegen.code import Code
from soac.codegen.cpu.maths.arithmetic import Polynomial, fma
from soac.codegen.cpu.maths.exponentials import exp_of_sum
from soac.codegen.cpu.maths.formats import FORMATS, Whole, decompose, shift, when_rare
from soac.codegen.cpu.maths.logarithms import long_log
from soac.codegen.imp import Exp, lit, op, select
from soac.codegen.scalars.floats import copysign, fabs, isfinite, isinf, isnan
from soac.codegen.scalars.rules import Rule

# cbrt(1 + f) = P(f) for -0.2929 <= f <= 0.4143, to 2**-16.7 and 2**-33.5.
_CBRT = Polynomial(
    f32="1.0000043 0.33321735 -0.11154881 0.06578341 -0.037774988",
    f64="""
        0.9999999999197804 0.33333333354629163 -0.11111107106417671 0.06172834436069057 -0.04115545442882931
        0.0301829675620956 -0.023383579225883 0.01883629621934886 -0.01679191352227472 0.015802684244996104
        -0.009039575253747212
    """,
)


def _is_whole(x: Exp) -> Exp:
    return op("rint", x).eq(x)


def _pow(code: Code, x: Exp, y: Exp) -> Exp:
    """`exp(y * log|x|)` is right for zeros and infinities too, except where it meets zero times infinity."""
    log, log_tail = long_log(code, fabs(x))
    product = code.let(y * log)
    result = code.variable(exp_of_sum(code, product, fma(y, log_tail, fma(y, log, -product))))
    with when_rare(code, (x <= 0) | isnan(product)):
        size = code.let(select(y.eq(0) | fabs(x).eq(1), 1, result))
        whole = code.let(_is_whole(y))
        signed = select(whole & ~_is_whole(code.let(y * 0.5)), copysign(size, x), size)
        code.set(result, select((x < 0) & isfinite(x) & ~whole, math.nan, signed))
    return result


def _cbrt(code: Code, x: Exp) -> Exp:
    """A guess with half the digits, and one step of Newton's method with an exact residual."""
    m, e = decompose(code, fabs(x))
    third = Whole.nearest(code, e, 1 / 3)
    rest = Whole.nearest(code, fma(third.value, -3, e))
    root_of_rest = select(rest.value < 0, 2 ** (-1 / 3), select(rest.value > 0, 2 ** (1 / 3), lit(1, x.type)))
    guess = code.let(_CBRT(code, code.let(m - 1)) * root_of_rest)
    square = code.let(guess * guess)
    residual = fma(fma(guess, guess, -square), guess, fma(square, guess, -shift(m, rest)))
    root = fma(residual / square, -1 / 3, guess)
    return select(isfinite(e), copysign(shift(root, third), x), x)


def _hypot(code: Code, x: Exp, y: Exp) -> Exp:
    format = FORMATS[x.type]
    swap = code.let(fabs(x) < fabs(y))  # So that the order of the operands cannot change the rounding.
    long, short = code.lets((select(swap, y, x), select(swap, x, y)))
    square = code.let(fma(long, long, short * short))
    result = code.variable(op("sqrt", square))
    small, large = code.lets((square < format.tiny * 2.0**format.fraction, ~(square < math.inf)))
    with when_rare(code, small | large):
        far = 2.0 ** (format.bias * 3 // 4)
        factor = code.let(select(small, far, select(large, 1 / far, lit(1, x.type))))
        a, b = code.lets((long * factor, short * factor))
        code.set(result, select(isinf(x) | isinf(y), math.inf, op("sqrt", fma(a, a, b * b)) / factor))
    return result


RULES: dict[str, Rule] = {"pow": _pow, "cbrt": _cbrt, "hypot": _hypot}
