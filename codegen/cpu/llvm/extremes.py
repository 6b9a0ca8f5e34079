"""NumPy's `minimum` and `maximum` of floats in two instructions, where LLVM by itself would take four."""

from dataclasses import dataclass

from soac.codegen.cpu.llvm.values import Value, Writer, scalar_type
from soac.codegen.imp import Exp, Op
from soac.codegen.scalars.floats import isnan
from soac.ir.types import BOOL, F32

_REGISTER_BYTES = 64
_CURRENT_ROUNDING = "i32 4"


@dataclass(frozen=True, slots=True)
class Extreme:
    """`a` if it is NaN or the more extreme, and else `b`."""

    name: str
    a: Exp
    b: Exp

    @staticmethod
    def of(w: Writer, x: Exp) -> "Extreme | None":
        """Only for whole registers of AVX-512, whose `min` gives its second operand if either is NaN."""
        match x:
            case Op("select", (Op("bit_or", (Op("<", pair), unordered)), Exp() as a, Exp() as b), type) if (
                type.kind == "f" and unordered == isnan(a) and pair in ((a, b), (b, a))
            ):
                whole = w.processor.vector_bytes == _REGISTER_BYTES <= w.lanes * type.size and w.full_width
                return Extreme("min" if pair == (a, b) else "max", a, b) if whole else None
        return None

    def emit(self, w: Writer, a: Value, b: Value) -> Value:
        a, b, count = w.widen(a), w.widen(b), _REGISTER_BYTES // a.type.size
        part, own, whole = f"<{count} x {scalar_type(a.type)}>", f"v{count}f{8 * a.type.size}", w.suffix(a.type, True)
        instruction, result = f"llvm.x86.avx512.{self.name}.{'ps' if a.type is F32 else 'pd'}.512", a
        for first in (f"i64 {lane}" for lane in range(0, w.lanes, count)):
            pieces = [w.call(f"llvm.vector.extract.{own}.{whole}", part, w.typed(x), first) for x in (a, b)]
            chosen = w.call(instruction, part, *(f"{part} {x}" for x in pieces), _CURRENT_ROUNDING)
            arguments = w.typed(result), f"{part} {chosen}", first
            result = Value(w.call(f"llvm.vector.insert.{whole}.{own}", w.type(a.type, True), *arguments), a.type, True)
        return w.select(w.binary("fcmp ord", a, a, BOOL), result, a)
