"""`f32` and `f64`."""

import math

from soac.codegen.code import Code
from soac.codegen.imp import Exp, Lit, Operand, lit, op, select
from soac.codegen.scalars.integers import constant_power
from soac.codegen.scalars.rules import ARITHMETIC, Rule, machine
from soac.ir.types import F32, I32, I64


def fabs(x: Exp) -> Exp:
    return op("fabs", x)


def copysign(magnitude: Operand, sign: Exp) -> Exp:
    return op("copysign", magnitude, sign)


def isnan(x: Exp) -> Exp:
    return x.ne(x)


def isinf(x: Exp) -> Exp:
    return fabs(x).eq(math.inf)


def isfinite(x: Exp) -> Exp:
    return fabs(x) < math.inf


def hypot(x: Exp, y: Exp) -> Exp:
    """libdevice's may round up in `f64`, even to infinity, where one side is nothing beside the other."""
    return op("hypot", x, y) if x.type is F32 else op("fmin", op("hypot", x, y), fabs(x) + fabs(y))


def _extreme(greatest: bool) -> Rule:
    """NaN wins. Of two equal values, zeros of either sign, the second does, as in NumPy on x86."""

    def rule(_: Code, a: Exp, b: Exp) -> Exp:
        if isinstance(b, Lit) and not math.isnan(b.value):
            return select(a <= b if greatest else a >= b, b, a)
        return select((a > b if greatest else a < b) | isnan(a), a, b)

    return rule


def _fmod(code: Code, a: Exp, b: Exp) -> tuple[Exp, Exp]:
    """C's remainder, and whether its sign is not the divisor's, as Python's must be."""
    rest = code.let(op("fmod", a, b))
    return rest, rest.ne(0) & ((rest < 0) ^ (b < 0))


def _remainder(code: Code, a: Exp, b: Exp) -> Exp:
    rest, wrong_sign = _fmod(code, a, b)
    return copysign(select(wrong_sign, rest + b, rest), b)


def _floor_divide(code: Code, a: Exp, b: Exp) -> Exp:
    """Divides what is left without the remainder, since `floor(a / b)` is one too high where `a / b` rounds up."""
    rest, wrong_sign = _fmod(code, a, b)
    near = code.let((a - rest) / b - wrong_sign.to(a.type))
    below = code.let(op("floor", near))
    plain = code.let(a / b)
    whole = select(near - below > 0.5, below + 1, below)
    return select(b.eq(0), plain, select(near.eq(0), copysign(0, plain), whole))


def _power(code: Code, base: Exp, exponent: Exp) -> Exp:
    """NumPy too takes a constant exponent of 0.5 as `sqrt`, which differs from `pow` at -0.0 and -inf."""
    if isinstance(exponent, Lit) and exponent.value in (0, 1, 2, 3, 4):
        return constant_power(code, base, int(exponent.value))
    if isinstance(exponent, Lit) and exponent.value in (0.5, -1):
        return op("sqrt", base) if exponent.value == 0.5 else 1 / base
    return op("pow", base, exponent)


def _exponent(_: Code, x: Exp) -> Exp:
    return select(isfinite(x) & x.ne(0), op("add", op("ilogb", x, result=I32), 1), 0)


def _logaddexp(exp: str, base: float) -> Rule:
    def rule(_: Code, a: Exp, b: Exp) -> Exp:
        extra = op("log1p", op(exp, -fabs(a - b))) * (1 / math.log(base))
        return op("fmax", a, b) + select(a.eq(b), math.log(2, base), extra)  # Equal infinities have no difference.

    return rule


_NAMED_AS_IN_C = (
    "divide sqrt cbrt rint floor ceil trunc fmod fmax fmin copysign nextafter ldexp "
    "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh"
)

RULES: dict[str, Rule] = {
    **ARITHMETIC,
    **{name: machine(name) for name in _NAMED_AS_IN_C.split()},
    **{f"arc{name}": machine(f"a{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "absolute": machine("fabs"),
    "hypot": lambda _, x, y: hypot(x, y),
    "reciprocal": lambda _, x: 1 / x,
    "sign": lambda _, x: select(x.eq(0), lit(0, x.type), select(isnan(x), x, copysign(1, x))),
    "maximum": _extreme(greatest=True),
    "minimum": _extreme(greatest=False),
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "power": _power,
    "isnan": lambda _, x: isnan(x),
    "isinf": lambda _, x: isinf(x),
    "isfinite": lambda _, x: isfinite(x),
    "signbit": lambda _, x: x.bitcast(I32 if x.type is F32 else I64) < 0,
    "spacing": lambda _, x: op("nextafter", x, select(x < 0, lit(-math.inf, x.type), math.inf)) - x,
    "exponent": _exponent,
    "mantissa": lambda code, x: op("ldexp", x, -_exponent(code, x)),
    "logaddexp": _logaddexp("exp", math.e),
    "logaddexp2": _logaddexp("exp2", 2),
}
