"""Integers and booleans. Arithmetic wraps, and nothing traps."""

from soac.codegen.code import Code
from soac.codegen.imp import Exp, Lit, larger, lit, op, select, smaller
from soac.codegen.scalars.rules import ARITHMETIC, Rule, machine
from soac.ir.types import U8, U32, U64, Scalar


def _unsigned(x: Exp) -> Exp:
    return x.to(Scalar(f"u{x.type.size * 8}"))


def _absolute(x: Exp) -> Exp:
    return select(x < 0, -x, x) if x.type.kind == "i" else x


def _sign(_: Code, x: Exp) -> Exp:
    return smaller(larger(x, -1) if x.type.kind == "i" else x, 1)


def _exact_log2(x: Exp) -> int | None:
    """The exponent of a literal power of two."""
    if isinstance(x, Lit) and x.value > 0 and int(x.value).bit_count() == 1:
        return int(x.value).bit_length() - 1
    return None


def _truncated_division(code: Code, a: Exp, b: Exp) -> tuple[Exp, Exp]:
    """C's quotient and rest. Both are 0 for a divisor of 0, and the least integer over -1 wraps."""
    if isinstance(b, Lit) and b.value not in (0, -1):
        return op("quotient", a, b), code.let(op("rest", a, b))
    signed = a.type.kind == "i"
    traps = code.let(b.eq(0) | b.eq(-1) if signed else b.eq(0))
    divisor = code.let(select(traps, 1, b))
    quotient = code.let(op("quotient", a, divisor))
    rest = code.let(op("subtract", a, op("multiply", quotient, divisor)))
    return select(traps, op("multiply", a, b) if signed else 0, quotient), rest


def _rounded_up(rest: Exp, b: Exp) -> Exp:
    """Whether a truncated division, which left this rest, lies above the floor."""
    if isinstance(b, Lit):
        return rest < 0 if b.value > 0 else rest > 0
    return rest.ne(0) & ((rest ^ b) < 0)


def _floor_divide(code: Code, a: Exp, b: Exp) -> Exp:
    if (shift := _exact_log2(b)) is not None:
        return a >> shift
    quotient, rest = _truncated_division(code, a, b)
    return op("subtract", quotient, _rounded_up(rest, b).to(a.type)) if a.type.kind == "i" else quotient


def _remainder(code: Code, a: Exp, b: Exp) -> Exp:
    if (shift := _exact_log2(b)) is not None:
        return a & ((1 << shift) - 1)
    rest = _truncated_division(code, a, b)[1]
    return select(_rounded_up(rest, b), op("add", rest, b), rest) if a.type.kind == "i" else rest


def _shift(name: str) -> Rule:
    """A count that is negative or past the width shifts every bit out."""

    def rule(_: Code, x: Exp, count: Exp) -> Exp:
        last = x.type.size * 8 - 1
        if isinstance(count, Lit) and 0 <= count.value <= last:
            return op(name, x, count)
        if name == "shift_right" and x.type.kind == "i":
            return x >> smaller(_unsigned(count), last).to(x.type)
        return select(_unsigned(count) <= last, op(name, x, count & last), 0)

    return rule


def constant_power(code: Code, base: Exp, exponent: int) -> Exp:
    """A power by squaring, spelled out."""
    if exponent <= 1:
        return base if exponent == 1 else lit(1, base.type)
    root = code.let(constant_power(code, base, exponent // 2))
    square = op("multiply", root, root)
    return op("multiply", square, base) if exponent % 2 else square


def _power(code: Code, base: Exp, exponent: Exp) -> Exp:
    if isinstance(exponent, Lit):
        return constant_power(code, base, int(exponent.value))
    power = code.variable(lit(1, base.type), "power")
    square, bits = code.variable(base, "square"), code.variable(exponent, "bits")
    with code.loop():
        code.break_if(bits <= 0)
        code.set(power, select((bits & 1).ne(0), op("multiply", power, square), power))
        code.set(square, op("multiply", square, square))
        code.set(bits, bits >> 1)
    return power


def _euclid(code: Code, a: Exp, b: Exp) -> Exp:
    """The greatest common divisor of unsigned numbers."""
    x, y = code.variables((a, b), "gcd")
    with code.loop():
        code.break_if(y.eq(0))
        code.set_all((x, y), (y, op("rest", x, y)))
    return x


def _magnitude(code: Code, x: Exp) -> Exp:
    return code.let(_unsigned(_absolute(x)))


def _lcm(code: Code, a: Exp, b: Exp) -> Exp:
    x, y = _magnitude(code, a), _magnitude(code, b)
    return op("multiply", op("quotient", x, larger(_euclid(code, x, y), 1)), y).to(a.type)


_BITWISE: dict[str, Rule] = {
    **{f"bitwise_{name}": machine(f"bit_{name}") for name in ("and", "or", "xor")},
    "invert": lambda _, x: ~x,
}

RULES: dict[str, Rule] = {
    **ARITHMETIC,
    **_BITWISE,
    "absolute": lambda _, x: _absolute(x),
    "sign": _sign,
    "maximum": machine("integer_max"),
    "minimum": machine("integer_min"),
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "fmod": lambda code, a, b: _truncated_division(code, a, b)[1],
    "left_shift": _shift("shift_left"),
    "right_shift": _shift("shift_right"),
    "power": _power,
    "gcd": lambda code, a, b: _euclid(code, _magnitude(code, a), _magnitude(code, b)).to(a.type),
    "lcm": _lcm,
    "bitwise_count": lambda code, x: op("popcount", _magnitude(code, x).to(U64 if x.type.size == 8 else U32)).to(U8),
}

BOOLEAN_RULES: dict[str, Rule] = {
    **_BITWISE,
    "maximum": lambda _, a, b: a | b,
    "minimum": lambda _, a, b: a & b,
    "equal": lambda _, a, b: ~(a ^ b),
    "not_equal": lambda _, a, b: a ^ b,
    "less": lambda _, a, b: ~a & b,
    "less_equal": lambda _, a, b: ~a | b,
}
