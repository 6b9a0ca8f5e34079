"""LLVM's operands: scalars, vectors, and the sequences between them that need no vector."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property

from soac.ir.types import BOOL, F32, F64, I64, Scalar
from soac.runtime.native.code import Processor
from soac.runtime.native.listing import Listing


@dataclass(frozen=True, slots=True)
class Value:
    """A vector; or a scalar, which stands for `text + lane * step`, wrapping round, and is uniform with no step."""

    text: str
    type: Scalar
    vector: bool = False
    step: Value | None = None
    choice: Choice | None = None
    """Of a vector of indices: the sequences that it was picked from."""
    compared: Scalar | None = None
    """Of a vector of comparisons: the type of their operands."""
    junction: Junction | None = None
    """Of a vector of conditions: the comparisons that it was joined from."""
    mirrors: Value | None = None
    """Of a vector: one that has the same lanes in reverse order."""

    @property
    def pieces(self) -> list[Value]:
        """Each lane's value is that of one of these."""
        return [*self.choice.then.pieces, *self.choice.otherwise.pieces] if self.choice else [self]

    @property
    def uniform(self) -> bool:
        return not self.vector and self.step is None

    @property
    def first(self) -> Value:
        """Of a scalar: its value in lane 0."""
        return Value(self.text, self.type)

    @property
    def known(self) -> int | None:
        """The value of an integer constant."""
        return int(self.text) if self.uniform and self.text.lstrip("-").isdecimal() else None


@dataclass(frozen=True, slots=True)
class Choice:
    """An index that wraps round, or stops at an edge, is consecutive in pieces. Those need no gather."""

    condition: Value
    then: Value
    otherwise: Value


@dataclass(frozen=True, slots=True)
class Junction:
    opcode: str
    a: Value
    b: Value


def constant(value: float, type: Scalar = I64) -> Value:
    if type.kind == "f":
        return Value("0x" + struct.pack(">d", value).hex(), type)
    half = 1 << 8 * type.size - 1
    return Value(str(int(value) if type is BOOL else (int(value) + half) % (2 * half) - half), type)


@cache
def scalar_type(type: Scalar) -> str:
    return {BOOL: "i1", F32: "float", F64: "double"}.get(type) or f"i{8 * type.size}"


def _mirrored(*xs: Value) -> list[Value]:
    """Some operands as they were before they were reversed, if they all were or are uniform.

    Working on those leaves no reversal in a loop that loads and stores from the far end.
    """
    if any(x.mirrors for x in xs) and all(x.mirrors or x.uniform for x in xs):
        return [x.mirrors or x for x in xs]
    return []


class Writer(Listing):
    """The body of a function whose vectors have `lanes` elements."""

    def __init__(self, processor: Processor, lanes: int, *, full_width: bool = True) -> None:
        super().__init__()
        self.processor, self.lanes = processor, lanes
        self.full_width = full_width
        """Whether the function is sure to be allowed the widest registers."""
        self.slots: list[str] = []
        self.mask: Value | None = None
        """The active lanes, unless all are. Only code that has no effect runs with none."""

    def type(self, type: Scalar, vector: bool) -> str:
        return f"<{self.lanes} x {scalar_type(type)}>" if vector else scalar_type(type)

    def suffix(self, type: Scalar, vector: bool = False) -> str:
        """A type as it stands in the name of an intrinsic."""
        return f"v{self.lanes}" * vector + (f"f{8 * type.size}" if type.kind == "f" else scalar_type(type))

    def typed(self, x: Value) -> str:
        assert x.step is None
        return f"{self.type(x.type, x.vector)} {x.text}"

    def value(self, instruction: str, type: Scalar, vector: bool = False) -> Value:
        return Value(self.let(instruction), type, vector)

    def slot(self, type: str, alignment: int = 0) -> str:
        """Room on the stack."""
        self.slots.append(f"%{(name := self.fresh())} = alloca {type}" + f", align {alignment}" * bool(alignment))
        return f"%{name}"

    @cached_property
    def spare(self) -> str:
        """Room for any one vector, which stays there only while it is copied."""
        return self.slot(self.type(I64, True), 64)

    def call(self, name: str, result: str, *arguments: str) -> str:
        """Call a function from outside the module, on typed arguments."""
        types = ", ".join(x[: x.index(">") + 1] if x.startswith("<") else x.split()[0] for x in arguments)
        self.declarations[name] = f"declare {result} @{name}({types})"
        text = f"call {result} @{name}({', '.join(arguments)})"
        if result == "void":
            self.do(text)
            return ""
        return self.let(text)

    def sequence(self, numbers: Iterable[int], type: Scalar = I64) -> Value:
        """A constant vector."""
        return Value(f"<{', '.join(f'{scalar_type(type)} {n}' for n in numbers)}>", type, vector=True)

    def widen(self, x: Value) -> Value:
        if x.vector:
            return x
        if x.step:
            lanes = self.sequence(range(self.lanes), x.type)
            return self.binary("add", x.first, self.binary("mul", lanes, x.step))
        if not x.text.startswith("%"):
            return Value(f"splat ({self.typed(x)})", x.type, vector=True)
        seed = self.value(f"insertelement {self.type(x.type, True)} poison, {self.typed(x)}, i64 0", x.type, True)
        return self.shuffle(seed, seed, [0] * self.lanes)

    def alike(self, *xs: Value) -> list[Value]:
        """All uniform, or all vectors."""
        return list(xs if all(x.uniform for x in xs) else map(self.widen, xs))

    def binary(self, opcode: str, a: Value, b: Value, result: Scalar | None = None) -> Value:
        if mirrored := _mirrored(a, b):
            return self.reverse(self.binary(opcode, mirrored[0], mirrored[1], result))
        a, b = self.alike(a, b)
        return self.value(f"{opcode} {self.typed(a)}, {b.text}", result or a.type, a.vector)

    def cast(self, opcode: str, x: Value, to: Scalar) -> Value:
        if x.mirrors:
            return self.reverse(self.cast(opcode, x.mirrors, to))
        (x,) = self.alike(x)
        return self.value(f"{opcode} {self.typed(x)} to {self.type(to, x.vector)}", to, x.vector)

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        if mirrored := _mirrored(condition, a, b):
            return self.reverse(self.select(*mirrored))
        a, b = self.alike(a, b) if condition.uniform else (self.widen(a), self.widen(b))
        return self.value(f"select {self.typed(condition)}, {self.typed(a)}, {self.typed(b)}", a.type, a.vector)

    def intrinsic(self, name: str, *xs: Value, flags: tuple[str, ...] = ()) -> Value:
        """One that works lane by lane, and whose operands and result have one type."""
        if mirrored := _mirrored(*xs):
            return self.reverse(self.intrinsic(name, *mirrored, flags=flags))
        first, *_ = operands = self.alike(*xs)
        full, result = f"llvm.{name}.{self.suffix(first.type, first.vector)}", self.type(first.type, first.vector)
        return Value(self.call(full, result, *map(self.typed, operands), *flags), first.type, first.vector)

    def shuffle(self, a: Value, b: Value, order: Iterable[int]) -> Value:
        picks = self.typed(self.sequence(order, Scalar.I32))
        operands = ", ".join(self.typed(self.widen(x)) for x in (a, b))
        return self.value(f"shufflevector {operands}, {picks}", a.type, vector=True)

    def by_register(self, operation: Callable[..., str], *xs: Value) -> Value:
        """Apply `operation(type, *operands)` to vectors of one type, a register's share of their lanes at a time."""
        result, type, count = xs[0], xs[0].type, self.processor.vector_bytes // xs[0].type.size
        part, own, whole = f"<{count} x {scalar_type(type)}>", f"v{count}{self.suffix(type)}", self.suffix(type, True)
        for first in (f"i64 {lane}" for lane in range(0, self.lanes, count)):
            pieces = [self.call(f"llvm.vector.extract.{own}.{whole}", part, self.typed(x), first) for x in xs]
            arguments = self.typed(result), f"{part} {operation(part, *(f'{part} {x}' for x in pieces))}", first
            result = Value(
                self.call(f"llvm.vector.insert.{whole}.{own}", self.type(type, True), *arguments), type, True
            )
        return result

    def reverse(self, x: Value) -> Value:
        return x.mirrors or replace(self.shuffle(x, x, reversed(range(self.lanes))), mirrors=self.widen(x))

    def extract(self, x: Value, lane: Value) -> Value:
        if x.step:
            return self.binary("add", x.first, self.binary("mul", x.step, self._resized(lane, x.type)))
        return x if x.uniform else self.value(f"extractelement {self.typed(x)}, {self.typed(lane)}", x.type)

    def _resized(self, index: Value, to: Scalar) -> Value:
        return index if to.size == index.type.size else self.cast("trunc", index, to)

    def active(self, condition: Value | None = None) -> Value:
        """The active lanes, or those of them where a condition holds. A select keeps the others' poison out."""
        condition = condition or constant(True, BOOL)
        return self.select(self.mask, condition, constant(False, BOOL)) if self.mask else self.widen(condition)

    def bits(self, lanes: Value) -> Value:
        """A vector of conditions as the bits of a word."""
        packed = self.let(f"bitcast {self.typed(lanes)} to i{self.lanes}")
        return Value(packed, I64) if self.lanes == 64 else self.value(f"zext i{self.lanes} {packed} to i64", I64)

    def lowest(self, bits: Value) -> Value:
        return self.intrinsic("cttz", bits, flags=("i1 1",))

    def any(self, lanes: Value) -> Value:
        return self.binary("icmp ne", self.bits(lanes), constant(0), BOOL)

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        """A real branch, on a uniform condition."""
        self.leave_if(condition.text, end := self.fresh(), holds=False)
        yield
        self.enter(end)

    def sides(self, condition: Value) -> tuple[AbstractContextManager[None], AbstractContextManager[None]]:
        """A branch with two sides, to be written at once and in order."""
        otherwise, end = self.fresh(), self.fresh()
        self.leave_if(condition.text, otherwise, holds=False)

        @contextmanager
        def side(onward: str) -> Iterator[None]:
            yield
            self.leave(f"br label %{end}")
            self.enter(onward)

        return side(otherwise), side(end)

    @contextmanager
    def masked(self, mask: Value | None) -> Iterator[None]:
        outer, self.mask = self.mask, mask
        yield
        self.mask = outer


@dataclass(frozen=True, slots=True)
class Cell:
    """A variable on the stack, which LLVM turns into registers."""

    pointer: str
    type: Scalar
    vector: bool

    @staticmethod
    def new(w: Writer, type: Scalar, vector: bool) -> Cell:
        return Cell(w.slot(w.type(type, vector)), type, vector)

    @staticmethod
    def holding(w: Writer, x: Value) -> Cell:
        cell = Cell.new(w, x.type, not x.uniform)
        cell.put(w, x)
        return cell

    def get(self, w: Writer) -> Value:
        return w.value(f"load {w.type(self.type, self.vector)}, ptr {self.pointer}", self.type, self.vector)

    def put(self, w: Writer, x: Value) -> None:
        assert self.vector or x.uniform
        w.do(f"store {w.typed(w.widen(x) if self.vector else x)}, ptr {self.pointer}")
