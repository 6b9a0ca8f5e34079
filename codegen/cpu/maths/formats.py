"""Take a float apart and put one together, through its bits."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from soac.codegen.code import Code
from soac.codegen.cpu.lanes import any_lane, rarely
from soac.codegen.imp import Exp, lit, op, select
from soac.codegen.scalars.floats import fabs
from soac.ir.types import F32, F64, I32, U32, U64, Scalar


@dataclass(frozen=True, slots=True)
class Format:
    type: Scalar
    unsigned: Scalar
    fraction: int
    """How many bits lie below the exponent."""
    bias: int

    @property
    def width(self) -> int:
        return 8 * self.type.size

    @property
    def tiny(self) -> float:
        """The least normal number."""
        return 2.0 ** (1 - self.bias)

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, and leaves that integer in the sum's low bits."""
        return 1.5 * 2.0**self.fraction

    def bits(self, value: float) -> int:
        return int(np.array(value, self.type.dtype).view(self.unsigned.dtype))


FORMATS = {F32: Format(F32, U32, fraction=23, bias=127), F64: Format(F64, U64, fraction=52, bias=1023)}


@contextmanager
def when_rare(code: Code, condition: Exp) -> Iterator[None]:
    """A `when` that is kept out of the usual path, and out of its registers."""
    condition = code.let(condition)
    with code.when(rarely(any_lane(condition))), code.when(condition):
        yield


def bits(x: Exp) -> Exp:
    return x.bitcast(FORMATS[x.type].unsigned)


@dataclass(frozen=True, slots=True)
class Whole:
    """An integer, both as a float and in the low bits of an unsigned number, with no conversion between them."""

    value: Exp
    low_bits: Exp

    @staticmethod
    def nearest(code: Code, x: Exp, factor: float = 1) -> "Whole":
        """Round `x * factor`. If that is huge, infinite or NaN then so is `value`, and the bits mean nothing."""
        rounder = FORMATS[x.type].rounder
        total = code.let(x + rounder if factor == 1 else op("fma", x, factor, rounder))
        return Whole(code.let(total - rounder, "n"), code.let(bits(total)))


def shift(x: Exp, n: Whole) -> Exp:
    """`x * 2**n`, where both that and `x` are normal."""
    return (bits(x) + (n.low_bits << FORMATS[x.type].fraction)).bitcast(x.type)


def two_to(n: Whole) -> Exp:
    return shift(lit(1, n.value.type), n)


def scale(code: Code, x: Exp, n: Whole) -> Exp:
    """`x * 2**n` for any `n`, and `x` between 1/2 and 2. Where `n` is far out of range, `x` may be anything."""
    format = FORMATS[x.type]
    x = code.let(x)
    result = code.variable(shift(x, n))
    with when_rare(code, ~(fabs(n.value) < format.bias - 1)):
        # Two factors reach further than one. Only the second product rounds, and that of zero is not slow.
        reach = format.bias + format.fraction + 2
        above, below = code.lets((n.value > reach, n.value < -reach))
        within = code.let(select(above, reach, select(below, 0, n.value)))
        first = Whole.nearest(code, within, 0.5)
        second = Whole.nearest(code, within - first.value)
        code.set(result, select(above, 1, select(below, 0, x)) * two_to(first) * two_to(second))
    return code.let(result)


def decompose(code: Code, x: Exp) -> tuple[Exp, Exp]:
    """The floats `m` and `e` for which `x = m * 2**e`, with `m` between sqrt(1/2) and sqrt(2).

    Unless `x` is positive and finite, `e` is its logarithm, an infinity or NaN, and `m` is still in that interval.
    """
    format = FORMATS[x.type]
    x = code.let(x)
    m, e = code.variables(_decompose_normal(code, x))
    with when_rare(code, ~((x >= format.tiny) & (x < math.inf))):
        raised_m, raised_e = _decompose_normal(code, x * 2.0**format.fraction)
        special = select(x.eq(0), -math.inf, select(x < 0, math.nan, x))
        code.set(m, raised_m)
        code.set(e, select((x > 0) & (x < math.inf), raised_e - format.fraction, special))
    return code.let(m, "m"), code.let(e, "e")


def _decompose_normal(code: Code, x: Exp) -> tuple[Exp, Exp]:
    format = FORMATS[x.type]
    least = format.bits(math.sqrt(0.5))
    offset = code.let(bits(x) - least)
    m = ((offset & (2**format.fraction - 1)) + least).bitcast(x.type)
    if x.type is F32:
        return m, (offset.bitcast(I32) >> format.fraction).to(F32)
    # With its sign flipped, the 12-bit exponent is e + 2048. It goes into the low bits of a large float.
    large = format.rounder + 2048
    return m, ((offset >> format.fraction) ^ format.bits(large)).bitcast(F64) - large
