"""Each ufunc on scalars of its loop's types, in terms of the IR's operations. Most are simply one of those."""

import math
from collections.abc import Callable, Sequence

from soac.ir.ops import OPS
from soac.ir.spans import Span
from soac.ir.types import BOOL, F16, F32, F64, FALSE, I32, I64, TRUE, U64, Atom, Const, element_of
from soac.tracing.trace import current, op

Meaning = Callable[..., Atom | Sequence[Atom]]


def _order(name: str, a: Atom, b: Atom) -> Atom:
    """Compare. No type holds both `i64` and `u64`, so a negative number is dealt with first."""
    if a.type is b.type:
        return op(name, a, b)
    signed = a if a.type is I64 else b
    if_negative = name == "not_equal" or (name != "equal" and signed is a)
    unsigned = op(name, current().cast(a, U64), current().cast(b, U64))
    return op("select", op("less", signed, 0), TRUE if if_negative else FALSE, unsigned)


def _logical(name: str) -> Meaning:
    return lambda *args: op(name, *(current().cast(x, BOOL) for x in args))


def _power(base: Atom, exponent: Atom) -> Atom:
    kind = element_of(base).kind
    if kind == "i":
        message = "integers to negative integer powers are not allowed: the exponent is {}"
        current().check(op("less_equal", 0, exponent), ValueError, message, exponent)
    if isinstance(exponent, Const) and exponent.value == 2:
        return op("multiply", base, base)
    return op("power", base, exponent)


def _scaled(factor: float) -> Meaning:
    def scale(x: Atom) -> Atom:
        wide = current().cast(x, F32) if x.type is F16 else x
        return current().cast(op("multiply", wide, factor), element_of(x))

    return scale


def _ldexp(x: Atom, exponent: Atom) -> Atom:
    room = Span.of(I32)
    return op("ldexp", x, current().cast(op("minimum", op("maximum", exponent, room.low), room.high), I32))


def _modf(x: Atom) -> Sequence[Atom]:
    whole = op("trunc", x)
    return op("copysign", op("select", op("isinf", x), 0, op("subtract", x, whole)), x), whole


def _heaviside(x: Atom, at_zero: Atom) -> Atom:
    step = current().cast(op("less", 0, x), element_of(x))
    return op("select", op("isnan", x), x, op("select", op("equal", x, 0), at_zero, step))


def _integer_reciprocal(x: Atom) -> Atom:
    return op("select", op("equal", op("multiply", (wide := current().cast(x, F64)), wide), 1), x, 0)


def _same(x: Atom) -> Atom:
    return x


_COMPOSED: list[tuple[str, str, Meaning]] = [
    ("equal", "biufc", lambda a, b: _order("equal", a, b)),
    ("not_equal", "biufc", lambda a, b: _order("not_equal", a, b)),
    ("less", "biufc", lambda a, b: _order("less", a, b)),
    ("less_equal", "biufc", lambda a, b: _order("less_equal", a, b)),
    ("greater", "biufc", lambda a, b: _order("less", b, a)),
    ("greater_equal", "biufc", lambda a, b: _order("less_equal", b, a)),
    ("logical_and", "biufc", _logical("bitwise_and")),
    ("logical_or", "biufc", _logical("bitwise_or")),
    ("logical_xor", "biufc", _logical("bitwise_xor")),
    ("logical_not", "biufc", _logical("invert")),
    ("add", "b", _logical("bitwise_or")),
    ("multiply", "b", _logical("bitwise_and")),
    ("power float_power", "iufc", _power),
    ("square", "iufc", lambda x: op("multiply", x, x)),
    ("reciprocal", "iu", _integer_reciprocal),
    ("divmod", "iuf", lambda a, b: (op("floor_divide", a, b), op("remainder", a, b))),
    ("fmax", "biu", lambda a, b: op("maximum", a, b)),
    ("fmin", "biu", lambda a, b: op("minimum", a, b)),
    ("fabs", "f", lambda x: op("absolute", x)),
    ("absolute", "bu", _same),
    ("positive", "iufc", _same),
    ("floor ceil trunc", "biu", _same),
    ("conjugate", "iuf", _same),
    ("conjugate", "c", lambda z: op("complex", op("real", z), op("negative", op("imag", z)))),
    ("isnan isinf", "biu", lambda _: FALSE),
    ("isfinite", "biu", lambda _: TRUE),
    ("deg2rad radians", "f", _scaled(math.pi / 180)),
    ("rad2deg degrees", "f", _scaled(180 / math.pi)),
    ("frexp", "f", lambda x: (op("mantissa", x), op("exponent", x))),
    ("ldexp", "f", _ldexp),
    ("modf", "f", _modf),
    ("heaviside", "f", _heaviside),
]

_MEANINGS = {(name, kind): meaning for names, kinds, meaning in _COMPOSED for name in names.split() for kind in kinds}

NAMES = {*OPS, *(name for name, _ in _MEANINGS)}


def compute(name: str, *args: Atom) -> Sequence[Atom]:
    """The results of the ufunc of this name."""
    meaning = _MEANINGS.get((name, element_of(args[0]).kind))
    result = meaning(*args) if meaning else op(name, *args)
    return result if isinstance(result, Sequence) else [result]
