"""Imp: the imperative language of kernels, with structured control flow and only what a machine can do.

Its types are `bool`, the integers, `f32` and `f64`. An `Op` is one of:

- `+ - *` on `i32` and `i64`, and `>> &` by a literal: index arithmetic, promised not to overflow;
- `add subtract multiply`, which wrap on integers; `divide` and `negate` on floats. Each rounds: none fuses;
- `quotient` and `rest`, C's integer division, for divisors that do not trap; `multiply_high` on `u64`;
  `integer_min` and `integer_max`;
- `bit_and bit_or bit_xor`, on `bool` too; `shift_left` and `shift_right` by less than the width;
  `popcount` and `leading_zeros` on 32 or 64 bits;
- `== != < <=` (only `!=` holds for NaN), `not` and `select`;
- `convert`, C's cast, except from float to integer; `truncate`, which does that, clamping, to 32 or 64 bits, with
  no promise for NaN; `bitcast`; `to_half` and `from_half`, between a float and the `u16` bits of a float16;
- `load_if`, a load from global or shared memory that gives 0 unless its condition holds;
- a function of C's math library, named in `MATH`;
- an operation of the machine, such as a shuffle or an atomic, which is an `Effect`;
- on a CPU, those of `soac.codegen.cpu.lanes`, and for its host `saturating_add`, `saturating_multiply`, the
  `address` of a memory, and that of a `kernel`.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from typing import TypeAlias

import numpy as np

from soac.ir.frozen import frozen
from soac.ir.types import BOOL, I32, I64, Scalar, const

MATH = frozenset(
    "fabs copysign floor ceil trunc rint sqrt cbrt fma fmod fmin fmax hypot pow ldexp ilogb nextafter "  # noqa: SIM905
    "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh".split()
)


class Exp:
    """A scalar expression. Python's operators build bigger ones, and a Python number takes its neighbour's type."""

    type: Scalar

    def __add__(self, other: Operand) -> Exp:
        return _arithmetic("+", "add", self, other)

    def __radd__(self, other: Operand) -> Exp:
        return _arithmetic("+", "add", other, self)

    def __sub__(self, other: Operand) -> Exp:
        return _arithmetic("-", "subtract", self, other)

    def __rsub__(self, other: Operand) -> Exp:
        return _arithmetic("-", "subtract", other, self)

    def __mul__(self, other: Operand) -> Exp:
        return _arithmetic("*", "multiply", self, other)

    def __rmul__(self, other: Operand) -> Exp:
        return _arithmetic("*", "multiply", other, self)

    def __truediv__(self, other: Operand) -> Exp:
        return op("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Exp:
        return op("divide", other, self)

    def __floordiv__(self, divisor: int) -> Exp:
        """Divide an index that is not negative by a power of two."""
        assert divisor.bit_count() == 1
        return self if divisor == 1 else Op(">>", (self, lit(divisor.bit_length() - 1, self.type)), self.type)

    def __mod__(self, divisor: int) -> Exp:
        """An index that is not negative, modulo a power of two."""
        assert divisor.bit_count() == 1
        return Op("&", (self, lit(divisor - 1, self.type)), self.type)

    def __neg__(self) -> Exp:
        return op("negate", self) if self.type.kind == "f" else op("subtract", 0, self)

    def __and__(self, other: Operand) -> Exp:
        a, b = _pair(self, other)
        return b if a == TRUE else a if b == TRUE else op("bit_and", a, b)

    def __or__(self, other: Operand) -> Exp:
        a, b = _pair(self, other)
        return TRUE if TRUE in (a, b) else op("bit_or", a, b)

    def __xor__(self, other: Operand) -> Exp:
        return op("bit_xor", self, other)

    def __invert__(self) -> Exp:
        return (
            op("not", self) if self.type is BOOL else self ^ (-1 if self.type.kind == "i" else 256**self.type.size - 1)
        )

    def __lshift__(self, other: Operand) -> Exp:
        return op("shift_left", self, other)

    def __rshift__(self, other: Operand) -> Exp:
        return op("shift_right", self, other)

    def __lt__(self, other: Operand) -> Exp:
        return Op("<", _pair(self, other), BOOL)

    def __le__(self, other: Operand) -> Exp:
        return Op("<=", _pair(self, other), BOOL)

    def __gt__(self, other: Operand) -> Exp:
        return Op("<", _pair(other, self), BOOL)

    def __ge__(self, other: Operand) -> Exp:
        return Op("<=", _pair(other, self), BOOL)

    def eq(self, other: Operand) -> Exp:
        return Op("==", _pair(self, other), BOOL)

    def ne(self, other: Operand) -> Exp:
        return Op("!=", _pair(self, other), BOOL)

    def to(self, type: Scalar) -> Exp:
        if isinstance(self, Lit) and self.type.kind in "biu" and type.kind in "iu":
            return lit(np.array(self.value, self.type.dtype).astype(type.dtype).item(), type)
        return self if type is self.type else Op("convert", (self,), type)

    def bitcast(self, type: Scalar) -> Exp:
        assert type.size == self.type.size
        return (
            self.to(type)
            if "f" not in (type.kind, self.type.kind) or type is self.type
            else Op("bitcast", (self,), type)
        )

    def __bool__(self) -> bool:
        raise TypeError("an Imp expression has no value until the kernel runs")


Operand: TypeAlias = Exp | int | float


@frozen
class Lit(Exp):
    value: int | float
    type: Scalar


@frozen
class Ref(Exp):
    """A variable. Only a mutable one is assigned more than once."""

    name: str
    type: Scalar
    mutable: bool = False


@frozen
class Op(Exp):
    name: str
    args: tuple[Exp | Memory, ...]
    type: Scalar


@frozen
class Effect(Op):
    """An operation that must happen where it stands, once, whether or not its result is used."""


class Space(Enum):
    REGISTERS = "registers"
    """Private to a thread, and indexed only by the counters of unrolled loops."""
    SHARED = "shared"
    GLOBAL = "global"


@frozen
class Memory:
    """A flat array, aligned to 16 bytes unless it is a strided argument."""

    name: str
    element: Scalar
    space: Space

    def __getitem__(self, index: Operand) -> Load:
        return Load(self, as_exp(index), self.element)


@frozen
class Load(Exp):
    memory: Memory
    index: Exp
    type: Scalar


@frozen
class Assign:
    target: Ref | Load
    value: Exp


@frozen
class Do:
    """An effect with no result."""

    name: str
    args: tuple[Exp | Memory, ...] = ()


@frozen
class Declare:
    """Set aside `extent` elements or, if `dynamic`, use what there is in the memory's space from byte `extent` on."""

    memory: Memory
    extent: Exp
    dynamic: bool = False


@frozen
class If:
    condition: Exp
    then: Block
    otherwise: Block = ()


@frozen
class For:
    """Count an `i64` from `start` by a positive `step` while it is below `stop`."""

    counter: Ref
    start: Exp
    stop: Exp
    step: Exp
    body: Block
    unroll: bool = False


@frozen
class Loop:
    """Repeat until a `break`."""

    body: Block


@frozen
class Leave:
    """`break` or `return`; on a GPU also `continue`."""

    keyword: str


@frozen
class Comment:
    text: str


Stm: TypeAlias = Assign | Do | Declare | If | For | Loop | Leave | Comment
Block: TypeAlias = tuple[Stm, ...]


@frozen
class Function:
    """A whole kernel."""

    name: str
    summary: str
    params: tuple[Ref | Memory, ...]
    group_size: int
    body: Block
    mostly_scalar: bool = False
    """On a CPU, whether vectors do only a small part of its work."""
    least_resident: int = 0
    """On a GPU, how many groups a multiprocessor's registers must hold. With 0, the assembler chooses."""
    unaliased: frozenset[str] = frozenset()
    """On a CPU, the memories that are reached by no other name while it runs, unless nothing writes to them."""
    hasty: bool = False
    """On a CPU, whether it is compiled as it stands, since optimising it would take longer than it can save."""


TRUE, FALSE = Lit(True, BOOL), Lit(False, BOOL)


def nodes(x: Exp | Memory) -> Iterator[Exp | Memory]:
    """An expression and all that is in it."""
    yield x
    for child in x.args if isinstance(x, Op) else (x.memory, x.index) if isinstance(x, Load) else ():
        yield from nodes(child)


def lit(value: int | float, type: Scalar = I64) -> Lit:
    return Lit(const(value, type).value, type)


def as_exp(x: Operand, type: Scalar = I64) -> Exp:
    return x if isinstance(x, Exp) else lit(x, type)


def op(name: str, *operands: Operand, result: Scalar | None = None) -> Exp:
    """An operation whose Python operands, and result unless given, have the type of its first expression."""
    type = next(x.type for x in operands if isinstance(x, Exp))
    args = tuple(as_exp(x, type) for x in operands)
    assert name == "ldexp" or all(x.type is type for x in args), f"{name} of mixed types"
    return Op(name, args, result or type)


def select(condition: Exp, then: Operand, otherwise: Operand) -> Exp:
    """One of two values, both of which are computed."""
    a, b = _pair(then, otherwise)
    return (a if condition.value else b) if isinstance(condition, Lit) else Op("select", (condition, a, b), a.type)


def ceil_div(a: Exp, b: Operand) -> Exp:
    """For an index that is not negative and a positive divisor."""
    return op("quotient", a + (as_exp(b, a.type) - 1), b)


def smaller(a: Operand, b: Operand) -> Exp:
    return op("integer_min", *_pair(a, b))


def larger(a: Operand, b: Operand) -> Exp:
    return op("integer_max", *_pair(a, b))


def _pair(a: Operand, b: Operand) -> tuple[Exp, Exp]:
    """Two operands of one type. An `i32` that meets an `i64` widens."""
    type = next((x.type for x in (a, b) if isinstance(x, Exp)), I64)
    x, y = as_exp(a, type), as_exp(b, type)
    if {x.type, y.type} == {I32, I64}:
        return x.to(I64), y.to(I64)
    assert x.type is y.type, f"{x.type} meets {y.type}"
    return x, y


def _arithmetic(symbol: str, name: str, a: Operand, b: Operand) -> Exp:
    x, y = _pair(a, b)
    if x.type not in (I32, I64):
        return Op(name, (x, y), x.type)
    identity, left, right = int(symbol == "*"), *(z.value if isinstance(z, Lit) else None for z in (x, y))
    if right == identity or (symbol == "*" and left == 0):
        return x
    if (left == identity and symbol != "-") or (symbol == "*" and right == 0):
        return y
    if isinstance(x, Lit) and isinstance(y, Lit):
        # The offset of a wild index is never used, but it may be computed.
        exact = {"+": x.value + y.value, "-": x.value - y.value, "*": x.value * y.value}[symbol]
        half = 1 << 8 * x.type.size - 1
        return lit((exact + half) % (2 * half) - half, x.type)
    return Op(symbol, (x, y), x.type)
