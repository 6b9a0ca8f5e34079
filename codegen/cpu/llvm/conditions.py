"""Conditions of three or more comparisons, on x86 processors that hold a condition in an ordinary vector.

If the operands fill several registers, LLVM packs each comparison into one, combines them there, and unpacks the
result. That takes longer than all else in an `argmax`. So they are combined as integers of the operands' width, which
LLVM is not told are conditions.
"""

from dataclasses import replace

from soac.codegen.cpu.llvm.values import Junction, Value, Writer, constant
from soac.ir.types import BOOL, I32, I64, Scalar

_MOST = 8


def compare(w: Writer, opcode: str, a: Value, b: Value) -> Value:
    x = w.binary(opcode, a, b, BOOL)
    return replace(x, compared=a.type) if x.vector else x


def join(w: Writer, opcode: str, a: Value, b: Value) -> Value:
    """`and` or `or`, of conditions or of integers."""
    x, left, right = w.binary(opcode, a, b), _compared(a), _compared(b)
    if not (left and right and len(types := left + right) <= _MOST):
        return x
    junction, size = Junction(opcode, a, b), min(type.size for type in types)
    is_packed = w.processor.is_x86 and not w.processor.has("avx512f") and w.lanes * size > w.processor.vector_bytes
    is_bounds = all(type.kind != "f" and type.size == 8 for type in types)  # LLVM may prove those, if it sees them.
    if is_packed and len(types) > 2 and size >= 4 and not is_bounds:
        lanes = _as_integers(w, replace(x, junction=junction), I32 if size == 4 else I64)
        x = w.binary("icmp slt", lanes, constant(0, lanes.type), BOOL)
    return replace(x, junction=junction)


def _compared(x: Value) -> list[Scalar]:
    """The types of the operands in each comparison of a condition, if it is made of nothing else."""
    return _compared(x.junction.a) + _compared(x.junction.b) if x.junction else [x.compared] if x.compared else []


def _as_integers(w: Writer, x: Value, type: Scalar) -> Value:
    if x.junction:
        return w.binary(x.junction.opcode, _as_integers(w, x.junction.a, type), _as_integers(w, x.junction.b, type))

    def hidden(register: str, operand: str) -> str:
        return w.let(f'call {register} asm "", "=x,0"({operand}) nounwind willreturn memory(none)')

    return w.by_register(hidden, w.cast("sext", x, type))
