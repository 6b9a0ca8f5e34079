"""LLVM values with PTX types. Operators emit instructions, signed, unsigned or float as the left operand is."""

import struct
from dataclasses import dataclass

from soac.runtime.native.listing import Listing
from soac.runtime.native.words import Routine
from soac.runtime.vgpu.machine import address_of
from soac.runtime.vgpu.ptx import PRED, U64, Type


def llvm_type(type: Type) -> str:
    """16-bit floats are carried as their bits."""
    if type.kind == "f" and type.bits > 16:
        return "float" if type.bits == 32 else "double"
    return f"i{type.bits}"


def from_bits(code: Listing, type: Type, bits: int) -> "Value":
    text, name = str(bits % 2**type.bits), llvm_type(type)
    return Value(code, type, text if name[0] == "i" else f"bitcast (i{type.bits} {text} to {name})")


def call_native(code: Listing, routine: Routine, *words: "Value | int") -> "Value":
    arguments = ", ".join(f"i64 {word.text if isinstance(word, Value) else int(word)}" for word in words)
    return Value(code, U64, code.let(f"call i64 inttoptr (i64 {address_of(routine)} to ptr)({arguments})"))


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    code: Listing
    type: Type
    text: str

    def __str__(self) -> str:
        return f"{llvm_type(self.type)} {self.text}"

    def like(self, other: "Operand") -> "Value":
        """A number as a constant of this value's type."""
        if isinstance(other, Value):
            return other
        if self.type.is_float:
            return Value(self.code, self.type, f"0x{struct.pack('>d', other).hex()}")
        return from_bits(self.code, self.type, int(other))

    def emit(self, instruction: str, type: Type | None = None) -> "Value":
        return Value(self.code, type or self.type, self.code.let(instruction))

    def view(self, type: Type) -> "Value":
        """The same bits as another type."""
        if llvm_type(type) == llvm_type(self.type):
            return Value(self.code, type, self.text)
        return self.emit(f"bitcast {self} to {llvm_type(type)}", type)

    def to(self, type: Type) -> "Value":
        """These bits, cut or extended to another type. Only a signed value extends its sign."""
        if type.bits == self.type.bits:
            return self.view(type)
        how = "trunc" if type.bits < self.type.bits else "sext" if self.type.kind == "s" else "zext"
        return self.emit(f"{how} {self.bits} to i{type.bits}", Type("u", type.bits)).view(type)

    @property
    def bits(self) -> "Value":
        return self.view(Type("u", self.type.bits))

    @property
    def signed(self) -> "Value":
        return self.view(Type("s", self.type.bits))

    def intrinsic(self, name: str, *others: "Value") -> "Value":
        """Call an LLVM intrinsic that is overloaded on this value's type, and returns it."""
        callee = f"{llvm_type(self.type)} @llvm.{name}.{'f' if self.type.is_float else 'i'}{self.type.bits}"
        arguments = (self, *others)
        self.code.declarations[callee] = f"declare {callee}({', '.join(llvm_type(a.type) for a in arguments)})"
        return self.emit(f"call {callee}({', '.join(map(str, arguments))})")

    def binary(self, opcode: str, other: "Operand") -> "Value":
        return self.emit(f"{'f' * self.type.is_float}{opcode} {self}, {self.like(other).text}")

    def compare(self, relation: str, other: "Operand") -> "Value":
        """Apply one of LLVM's own predicates."""
        return self.emit(f"{'f' if self.type.is_float else 'i'}cmp {relation} {self}, {self.like(other).text}", PRED)

    def ordered(self, relation: str, other: "Operand") -> "Value":
        if self.type.is_float:
            return self.compare("o" + relation, other)
        return self.compare(relation if relation in ("eq", "ne") else self._sign + relation, other)

    def select(self, yes: "Operand", no: "Operand") -> "Value":
        model = yes if isinstance(yes, Value) else no
        assert isinstance(model, Value)
        return model.emit(f"select {self}, {model.like(yes)}, {model.like(no)}")

    def eq(self, other: "Operand") -> "Value":
        return self.ordered("eq", other)

    def min(self, other: "Operand") -> "Value":
        return (self < other).select(self, other)

    def max(self, other: "Operand") -> "Value":
        return (self > other).select(self, other)

    @property
    def is_nan(self) -> "Value":
        return self.compare("uno", self)

    @property
    def _sign(self) -> str:
        return "s" if self.type.kind == "s" else "u"

    def __lt__(self, other: "Operand") -> "Value":
        return self.ordered("lt", other)

    def __le__(self, other: "Operand") -> "Value":
        return self.ordered("le", other)

    def __gt__(self, other: "Operand") -> "Value":
        return self.ordered("gt", other)

    def __ge__(self, other: "Operand") -> "Value":
        return self.ordered("ge", other)

    def __add__(self, other: "Operand") -> "Value":
        return self.binary("add", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.binary("sub", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.binary("mul", other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self.binary("div" if self.type.is_float else self._sign + "div", other)

    def __mod__(self, other: "Operand") -> "Value":
        return self.binary(self._sign + "rem", other)

    def __and__(self, other: "Operand") -> "Value":
        return self.binary("and", other)

    def __or__(self, other: "Operand") -> "Value":
        return self.binary("or", other)

    def __xor__(self, other: "Operand") -> "Value":
        return self.binary("xor", other)

    def __lshift__(self, other: "Operand") -> "Value":
        return self.binary("shl", other)

    def __rshift__(self, other: "Operand") -> "Value":
        return self.binary("ashr" if self.type.kind == "s" else "lshr", other)

    def __invert__(self) -> "Value":
        return self ^ -1

    def __neg__(self) -> "Value":
        return self.emit(f"fneg {self}") if self.type.is_float else self.like(0) - self


Operand = Value | float
