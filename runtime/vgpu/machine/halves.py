"""16-bit floats to and from the bits of a float64, in integer arithmetic: few hosts can round these in one step."""

from enum import IntEnum


class Rounding(IntEnum):
    """PTX's names, with the numbers of `llvm.set.rounding`."""

    rz = 0
    rn = 1
    rp = 2
    rm = 3


def widen(half: int, fraction_bits: int) -> int:
    top = 0x7FFF >> fraction_bits
    sign = half >> 15 << 63
    exponent = half >> fraction_bits & top
    fraction = half & (1 << fraction_bits) - 1
    if exponent == top:
        return sign | 0x7FF << 52 | fraction << 52 - fraction_bits
    if not exponent:
        if not fraction:
            return sign
        exponent = 1
        while not fraction >> fraction_bits:
            fraction <<= 1
            exponent -= 1
        fraction ^= 1 << fraction_bits
    return sign | exponent - top // 2 + 1023 << 52 | fraction << 52 - fraction_bits


def narrow(double: int, fraction_bits: int, rounding: int) -> int:
    top = 0x7FFF >> fraction_bits
    infinity = top << fraction_bits
    sign = double >> 48 & 0x8000
    exponent = double >> 52 & 0x7FF
    significand = double & 2**52 - 1
    if exponent == 0x7FF:
        return 0x7FFF if significand else sign | infinity
    if exponent:
        significand |= 2**52
    exponent += top // 2 - 1023
    dropped = 52 - fraction_bits
    if exponent < 1:
        dropped += 1 - exponent
        dropped = dropped if dropped < 60 else 60
        exponent = 1
    # The leading one carries into the exponent field, and so does rounding up from the largest fraction.
    half = (exponent - 1 << fraction_bits) + (significand >> dropped)
    rest = significand & (1 << dropped) - 1
    is_outward = rounding == (Rounding.rm if sign else Rounding.rp)
    if rounding == Rounding.rn:
        half += rest + (half & 1) > 1 << dropped - 1
    elif is_outward:
        half += rest != 0
    if half >= infinity:
        half = infinity if rounding == Rounding.rn or is_outward else infinity - 1
    return sign | half
