"""The functions that have one right answer, to the bit."""

import math

from soac.codegen.code import Code
from soac.codegen.cpu.maths.arithmetic import fma
from soac.codegen.cpu.maths.formats import FORMATS, Whole, bits, decompose, scale, when_rare
from soac.codegen.imp import Exp, lit, op, select
from soac.codegen.scalars.floats import copysign, fabs, isfinite, isnan
from soac.codegen.scalars.rules import Rule
from soac.ir.types import I32


def _fmod(code: Code, x: Exp, y: Exp) -> Exp:
    """While the quotient fits the fraction, it is right or one too high, and `fma` leaves an exact remainder."""
    a, b = code.lets((fabs(x), fabs(y)))
    quotient = code.let(op("trunc", a / b))
    rest = code.let(fma(-quotient, b, a))
    result = code.variable(copysign(select(rest < 0, rest + b, rest), x))
    with when_rare(code, (quotient >= 2.0 ** FORMATS[x.type].fraction) | b.eq(math.inf)):
        code.set(result, op("fmod", x, y))
    return result


def _ldexp(code: Code, x: Exp, n: Exp) -> Exp:
    m, e = decompose(code, fabs(x))
    return select(isfinite(e), copysign(scale(code, m, Whole.nearest(code, e + n.to(x.type))), x), x)


def _ilogb(code: Code, x: Exp) -> Exp:
    m, e = decompose(code, fabs(x))
    total = select(m < 1, e - 1, e) + FORMATS[x.type].rounder
    whole = (bits(total) - FORMATS[x.type].bits(FORMATS[x.type].rounder)).to(I32)
    return select(isfinite(e), whole, select(e > 0, 2**31 - 1, lit(-(2**31), I32)))


def _nextafter(_: Code, x: Exp, y: Exp) -> Exp:
    least = lit(1, FORMATS[x.type].unsigned).bitcast(x.type)
    moved = select((x < y) ^ (x < 0), bits(x) + 1, bits(x) - 1).bitcast(x.type)
    return select(isnan(x) | isnan(y), x + y, select(x.eq(y), y, select(x.eq(0), copysign(least, y), moved)))


RULES: dict[str, Rule] = {"fmod": _fmod, "ldexp": _ldexp, "ilogb": _ilogb, "nextafter": _nextafter}
