"""What the readers of input share: their error, decoding, and numbers that become arrays without loss."""

import codecs
import math
from collections.abc import Sequence

import numpy as np

from soac.ir.errors import SoacError
from soac.ir.ops import Values
from soac.ir.types import Scalar

Number = bool | int | float | complex

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class InputError(SoacError):
    """A file or a literal that cannot be read for certain, or results that a file cannot hold."""


class Misfit(ValueError):
    """One of several numbers, which a type cannot hold."""

    def __init__(self, cause: str, position: int) -> None:
        super().__init__(cause)
        self.position = position


def has_byte_order_mark(data: bytes) -> bool:
    return data.startswith(tuple(_MARKS))


def decode(data: bytes, source: str) -> str:
    """Text in UTF-8, or in the encoding that its byte-order mark names, with any kind of line end."""
    encoding = next((encoding for mark, encoding in _MARKS.items() if data.startswith(mark)), "utf-8")
    # Numbers and names are ASCII, so a byte of another code page can only be in a heading or a comment, or be refused.
    text = data.decode(encoding, errors="replace")
    if "\0" in text:
        raise InputError(f"{source}: this is not text, or it is UTF-16 with no byte-order mark; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def read_float(text: str) -> float:
    """As `float`, but digits too large for it are a `ValueError`."""
    if math.isinf(number := float(text)) and "inf" not in text.lower():
        raise ValueError(f"{text} does not fit f64")
    return number


def to_array(numbers: Sequence[Number], type: Scalar) -> Values:
    """Round to a float type, but raise `Misfit` for a number that would wrap, overflow or be truncated."""
    kind = type.kind
    for position, number in enumerate(numbers):
        if not _is_kind(number, kind):
            raise Misfit(f"{str(number).lower()} is not a value of type {type}", position)
    if (array := _fitted(numbers, type)) is None:
        position = next(k for k, number in enumerate(numbers) if _fitted([number], type) is None)
        raise Misfit(f"{numbers[position]} does not fit {type}", position)
    return array


def _fitted(numbers: Sequence[Number], type: Scalar) -> Values | None:
    exact = [int(number.real) for number in numbers] if type.kind in "iu" else numbers
    try:
        with np.errstate(over="raise"):
            return np.array(exact, type.dtype)
    except (OverflowError, FloatingPointError):
        return None


def _is_kind(number: Number, kind: str) -> bool:
    if kind == "b":
        return number in (0, 1)
    if isinstance(number, float) and kind in "iu":
        return number.is_integer() and abs(number) < 2**53  # Above that, reading it has already rounded it.
    return not isinstance(number, bool) and (kind == "c" or not isinstance(number, complex))


def widest(numbers: Sequence[Number], integer: Scalar) -> Scalar:
    """The type for numbers that state none."""
    kinds = set(map(type, numbers))
    if kinds == {bool}:
        return Scalar.BOOL
    return Scalar.C128 if complex in kinds else Scalar.F64 if float in kinds else integer
