"""Constants as text, with every bit kept: `true`, `3`, `3u8`, `0.1f32`, `-f64.inf`, `c64(1.0, nan)`."""

import math
import re

from soac.ir.types import BOOL, I64, Const, Scalar, const

_REAL = r"-?(?:\d+(?:\.\d+)?(?:e[-+]?\d+)?|inf|nan)"


def show_const(x: Const) -> str:
    """A constant's text. An `i64`, the type of sizes and indices, needs no suffix."""
    match x.type.kind:
        case "b":
            return "true" if x.value else "false"
        case "c":
            return f"{x.type}({_digits(x.value.real, x.type.component)}, {_digits(x.value.imag, x.type.component)})"
        case "f":
            digits = _digits(x.value, x.type)
            return f"{digits}{x.type}" if math.isfinite(x.value) else f"{digits[:-3]}{x.type}.{digits[-3:]}"
    return f"{x.value}{'' if x.type is I64 else x.type}"


def read_const(text: str) -> Const:
    """The constant that a text stands for; `ValueError` if there is none."""
    if text in ("true", "false"):
        return const(text == "true", BOOL)
    if found := re.fullmatch(r"(-?\d+)([iu](?:8|16|32|64))?", text):
        type = Scalar(found[2] or "i64")
        try:
            return const(int(found[1]), type)
        except OverflowError:
            raise ValueError(f"{found[1]} does not fit {type}") from None
    if found := re.fullmatch(rf"({_REAL})(f16|f32|f64)", text):
        return _real(found[1], Scalar(found[2]))
    if found := re.fullmatch(r"(-?)(f16|f32|f64)\.(inf|nan)", text):
        return _real(found[1] + found[3], Scalar(found[2]))
    if found := re.fullmatch(rf"(c64|c128)\( *({_REAL}) *, *({_REAL}) *\)", text):
        type = Scalar(found[1])
        return const(complex(_real(found[2], type.component).value, _real(found[3], type.component).value), type)
    raise ValueError(f"{text} is not a constant; write one as in 3, 3u8, 0.5f32, f64.inf or c64(1.0, 0.0)")


def _digits(x: float, type: Scalar) -> str:
    """The fewest digits that read back as `x`. NumPy's own choice differs between its versions."""
    if math.isnan(x):
        return "-nan" if math.copysign(1, x) < 0 else "nan"
    rounded = (float(f"{x:.{precision}e}") for precision in range(17))
    return repr(next((y for y in rounded if const(y, type).value == x), float(x)))


def _real(digits: str, type: Scalar) -> Const:
    x = const(float(digits), type)
    if math.isinf(x.value) and not digits.endswith("inf"):
        raise ValueError(f"{digits} does not fit {type}")
    return x
