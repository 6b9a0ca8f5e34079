"""Arithmetic between Python's own numbers, which raises where NumPy's wraps around or gives infinity."""

from collections.abc import Callable

import numpy as np

from soac.ir.spans import Span, exact_span
from soac.ir.types import BOOL, F64, I64, Atom, Const, Scalar, element_of
from soac.rules.composed import compute
from soac.rules.ufuncs import COMPARISONS, apply_ufunc
from soac.tracing.locations import located
from soac.tracing.trace import current, op
from soac.tracing.tracer import ScalarTracer, Tracer
from soac.tracing.values import promoted, scalar

_INT64 = Span.of(I64)
_EXACT_IN_FLOAT = Span(-(2**53), 2**53)


def weak(atom: Atom) -> Tracer:
    return ScalarTracer(atom, weak=True)


def arithmetic(function: Callable[..., object], ufunc: np.ufunc, *operands: Tracer) -> Tracer:
    """A Python operator, which does what `ufunc` does but for the checks around it."""
    try:
        function(*(1 if x.element is BOOL else x.python_type(1) for x in operands))
    except TypeError as error:
        raise located(TypeError, str(error)) from None
    if ufunc in COMPARISONS:
        return weak(_compare(ufunc, *operands))
    type = _common_type(ufunc, *operands)
    args = [scalar(x, type) for x in operands]
    _check_operands(ufunc, *args)
    (result,) = compute(ufunc.__name__, *args)
    if type is I64:
        _check_overflow(ufunc, result, *args)
    elif ufunc is np.power:
        check_finite(result, OverflowError, "the result of a power is too large", *args)
    return weak(result)


def _common_type(ufunc: np.ufunc, *operands: Tracer) -> Scalar:
    type, last = promoted(*operands), operands[-1].read(())
    if type.kind in "fc" or (type is BOOL and ufunc in (np.bitwise_and, np.bitwise_or, np.bitwise_xor)):
        return type
    return F64 if ufunc is np.divide or (ufunc is np.power and isinstance(last, Const) and last.value < 0) else I64


def _compare(ufunc: np.ufunc, a: Tracer, b: Tracer) -> Atom:
    def plain(x: object, y: object) -> Atom:
        result = apply_ufunc(ufunc, x, y)
        assert isinstance(result, Tracer)
        return result.read(())

    whole, real = (a, b) if a.element is I64 else (b, a)
    if (whole.element, real.element) != (I64, F64) or current().spans[whole.read(())].within(_EXACT_IN_FLOAT):
        return plain(a, b)
    # Rounding the integer keeps the order, except that it may make the two equal. Then the float is a whole number.
    rounded, x = scalar(whole, F64), real.read(())
    approximate = plain(*(weak(rounded) if side is whole else side for side in (a, b)))
    exact = plain(*(side if side is whole else weak(current().cast(x, I64)) for side in (a, b)))
    beyond = plain(*(0 if side is whole else 1 for side in (a, b)))
    return op("select", op("equal", rounded, x), op("select", op("equal", x, 2.0**63), beyond, exact), approximate)


def _check_operands(ufunc: np.ufunc, *args: Atom) -> None:
    check, a, b, kind = current().check, args[0], args[-1], element_of(args[0]).kind
    if ufunc in (np.divide, np.floor_divide, np.remainder):
        check(op("not_equal", b, 0), ZeroDivisionError, "division by zero")
    elif ufunc in (np.left_shift, np.right_shift):
        check(op("less_equal", 0, b), ValueError, "negative shift count: {}", b)
    elif ufunc is np.power and kind != "i" and not (isinstance(b, Const) and b.value in (1, 2, 3, 4)):
        pole = op("bitwise_and", op("less", b, 0), op("isfinite", b))
        pole = op("bitwise_or", pole, op("not_equal", op("imag", b), 0)) if kind == "c" else pole
        check(_not_both(op("equal", a, 0), pole), ZeroDivisionError, "zero to a negative or complex power")
        if kind == "f":
            negative, fraction = op("bitwise_and", op("less", a, 0), op("isfinite", a)), op("less", op("floor", b), b)
            check(_not_both(negative, fraction), ValueError, "{} to the power {} is not a real number", a, b)


def _not_both(a: Atom, b: Atom) -> Atom:
    return op("invert", op("bitwise_and", a, b))


def check_finite(result: Atom, error: type[Exception], message: str, *args: Atom) -> None:
    """Raise if finite operands have given an infinite result."""
    wrong = op("isinf", result)
    for x in args:
        wrong = op("bitwise_and", wrong, op("isfinite", x))
    current().check(op("invert", wrong), error, message)


def _check_overflow(ufunc: np.ufunc, result: Atom, *args: Atom) -> None:
    trace, a, b = current(), args[0], args[-1]
    name = "multiply" if ufunc is np.power and isinstance(b, Const) and b.value == 2 else ufunc.__name__
    operands = (a, a) if name != ufunc.__name__ else args
    if (span := exact_span(name, [trace.spans[x] for x in operands])) and span.within(_INT64):
        return
    if (fits := _fits(name, result, a, operands[-1])) is not None:
        message = f"{ufunc.__name__}({', '.join('{}' for _ in args)}) of Python integers does not fit int64"
        trace.check(fits, OverflowError, message, *args)
        trace.narrow(result, span or _INT64)


def _fits(name: str, result: Atom, a: Atom, b: Atom) -> Atom | None:
    match name:
        case "add":
            return op("equal", op("less", result, a), op("less", b, 0))
        case "subtract":
            return op("equal", op("less", a, result), op("less", b, 0))
        case "negative" | "absolute":
            return op("not_equal", a, _INT64.low)
        case "floor_divide":
            return _not_both(op("equal", a, _INT64.low), op("equal", b, -1))
        case "left_shift":
            return op("equal", op("right_shift", result, b), a)
        case "multiply" | "power":
            # A result that has wrapped around is off by a multiple of 2**64, far more than a float's error.
            x, y, found = (current().cast(x, F64) for x in (a, b, result))
            return op("less", op("absolute", op("subtract", op(name, x, y), found)), 2.0**32)
    return None
