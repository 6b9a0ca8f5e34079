"""`exp` and its kin. With `x = n * log(2) + r`, `exp(x)` is `2**n * exp(r)`."""

from soac.codegen.code import Code
from soac.codegen.cpu.maths.arithmetic import LN2, Polynomial, at_least, at_most, fma, pieces
from soac.codegen.cpu.maths.formats import Whole, scale, two_to, when_rare
from soac.codegen.imp import Exp, op
from soac.codegen.scalars.floats import copysign, fabs
from soac.codegen.scalars.rules import Rule

# expm1(r) = r + r**2 * P(r) for |r| <= 0.3467, to 2**-26.1 and 2**-55.5.
_EXP = Polynomial(
    f32="0.49999997 0.16666546 0.041667435 0.008366259 0.0013870646",
    f64="""
        0.5000000000000006 0.16666666666666646 0.04166666666657612 0.008333333333361857 0.0013888888931455634
        0.000198412697668762 2.4801505523005847e-05 2.755737220357419e-06 2.762592506610308e-07
        2.506325798860403e-08
    """,
)

# 2**r = 1 + r * P(r) for |r| <= 1/2, to 2**-28.3 and 2**-57.7.
_EXP2 = Polynomial(
    f32="0.6931472 0.24022648 0.055503596 0.009618499 0.001339097 0.0001532931",
    f64="""
        0.6931471805599453 0.24022650695910108 0.05550410866482172 0.009618129107601599 0.0013333558146546528
        0.00015403530449045099 1.5252733633679076e-05 1.3215438831371654e-06 1.0178160186261596e-07
        7.073233794751574e-09 4.438840374738521e-10
    """,
)

_DOMINANT = 80
"""Beyond this, 1 is nothing beside `exp(x)` in either type, and yet `exp(x)` and `exp(-x)` are normal."""


def _reduce(code: Code, x: Exp) -> tuple[Whole, Exp]:
    n = Whole.nearest(code, x, float(1 / LN2))
    high, low = pieces(LN2, x.type)
    return n, code.let(fma(n.value, -low, fma(n.value, -high, x)), "r")


def _exp_near_zero(code: Code, r: Exp) -> Exp:
    return fma(fma(_EXP(code, r), r, 1), r, 1)


def _exp(code: Code, x: Exp) -> Exp:
    n, r = _reduce(code, x)
    return scale(code, _exp_near_zero(code, r), n)


def _half_exp(code: Code, x: Exp) -> Exp:
    """`exp(x) / 2`, which is finite a little further than `exp(x)`."""
    n, r = _reduce(code, x)
    return scale(code, _exp_near_zero(code, r), Whole(code.let(n.value - 1), n.low_bits - 1))


def exp_of_sum(code: Code, x: Exp, tail: Exp) -> Exp:
    """`exp(x + tail)` for a tail of a few ulp. It is off by well under 1/2 ulp until it rounds, so it can be exact."""
    n = Whole.nearest(code, x, float(1 / LN2))
    high, low = pieces(LN2, x.type)
    head, tail = code.lets((fma(n.value, -high, x), fma(n.value, -low, tail)))
    r = code.let(head + tail, "r")
    linear = code.let(1 + r)
    lost = fma(head - r + tail, linear, 1 - linear + r)
    return scale(code, linear + fma(r * r, _EXP(code, r), lost), n)


def _exp2(code: Code, x: Exp) -> Exp:
    n = Whole.nearest(code, x)
    r = code.let(x - n.value, "r")
    return scale(code, fma(_EXP2(code, r), r, 1), n)


def _moderate_expm1(code: Code, x: Exp) -> Exp:
    """For `|x| <= _DOMINANT`. It loses the sign of zero."""
    n, r = _reduce(code, code.let(x))
    power = code.let(two_to(n))
    return code.let(fma(fma(r * r, _EXP(code, r), r), power, power - 1))


def _expm1(code: Code, x: Exp) -> Exp:
    result = code.variable(_moderate_expm1(code, at_least(x, -_DOMINANT)))
    with when_rare(code, x > _DOMINANT):
        code.set(result, op("exp", x))
    return copysign(result, x)


def _sinh(code: Code, x: Exp) -> Exp:
    size = code.let(fabs(x))
    t = _moderate_expm1(code, size)
    result = code.variable((t + t / (t + 1)) * 0.5)
    with when_rare(code, size > _DOMINANT):
        code.set(result, _half_exp(code, size))
    return copysign(result, x)


def _cosh(code: Code, x: Exp) -> Exp:
    half = _half_exp(code, code.let(fabs(x)))
    return half + 0.25 / half


def _tanh(code: Code, x: Exp) -> Exp:
    t = _moderate_expm1(code, at_most(code.let(fabs(x) * 2), _DOMINANT))
    return copysign(t / (t + 2), x)


RULES: dict[str, Rule] = {"exp": _exp, "exp2": _exp2, "expm1": _expm1, "sinh": _sinh, "cosh": _cosh, "tanh": _tanh}
