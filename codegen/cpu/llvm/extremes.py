"""NumPy's `minimum` and `maximum` of floats in two instructions, where LLVM by itself would take four."""

from dataclasses import dataclass

from soac.codegen.cpu.llvm.values import Value, Writer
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
        a, b = w.widen(a), w.widen(b)
        instruction = f"llvm.x86.avx512.{self.name}.{'ps' if a.type is F32 else 'pd'}.512"
        chosen = w.by_register(lambda type, x, y: w.call(instruction, type, x, y, _CURRENT_ROUNDING), a, b)
        return w.select(w.binary("fcmp ord", a, a, BOOL), chosen, a)
