"""Move the lanes where a condition holds to the front of a vector.

With eight lanes or fewer, x86 looks a permutation up by the condition's bits. With sixteen it has an instruction. For
any other processor, LLVM stores each lane and steps on by its condition, with no branch.
"""

from soac.codegen.cpu.llvm.values import Value, Writer, constant
from soac.ir.types import BOOL, U8, U32, Scalar

_PERMUTES = {32: "llvm.x86.avx2.permd", 64: "llvm.x86.avx512.permvar.si.512"}


def compress(w: Writer, type: Scalar, x: Value, condition: Value, *, keep_rest: bool = False) -> Value:
    x, condition, size = w.widen(x), w.widen(condition), w.processor.vector_bytes // w.lanes
    # Permutations take whole registers, of elements of 32 bits or more.
    permutes = w.processor.vector_bytes in _PERMUTES and size in (4, 8) and type.size <= size
    bits = x if type is BOOL else w.cast("bitcast", x, Scalar(f"u{8 * type.size}"))
    wide = Scalar(f"u{8 * size}") if permutes else U8 if type is BOOL else bits.type
    words = bits if wide is bits.type else w.cast("zext", bits, wide)
    if permutes and w.lanes <= 8:
        moved = _by_table(w, words, condition)
    else:
        rest = Value("undef", wide, vector=True)
        if keep_rest:
            rest = w.reverse(_natively(w, words, w.binary("xor", condition, constant(True, BOOL)), rest))
        moved = _natively(w, words, condition, rest)
    return w.cast("bitcast", moved if wide is bits.type else w.cast("trunc", moved, bits.type), type)


def _natively(w: Writer, x: Value, condition: Value, rest: Value) -> Value:
    name = f"llvm.experimental.vector.compress.{w.suffix(x.type, True)}"
    return Value(w.call(name, w.type(x.type, True), *map(w.typed, (x, condition, rest))), x.type, vector=True)


def _by_table(w: Writer, x: Value, condition: Value) -> Value:
    parts = x.type.size // U32.size
    count, name = w.lanes * parts, f"partitions.{w.lanes}.{parts}"
    if name not in w.declarations:
        orders = (sorted(range(count), key=lambda j: ~bits >> j // parts & 1) for bits in range(1 << w.lanes))
        text = "".join(f"\\{j:02X}" for order in orders for j in order)
        w.declarations[name] = f'@{name} = internal constant [{count << w.lanes} x i8] c"{text}", align 64'
    row, words = f"<{count} x i8>", f"<{count} x i32>"
    entry = w.let(f"getelementptr {row}, ptr @{name}, {w.typed(w.bits(condition))}")
    order = w.let(f"zext {row} {w.let(f'load {row}, ptr {entry}')} to {words}")
    source = w.let(f"bitcast {w.typed(x)} to {words}")
    moved = w.call(_PERMUTES[count * U32.size], words, f"{words} {source}", f"{words} {order}")
    return w.value(f"bitcast {words} {moved} to {w.type(x.type, True)}", x.type, vector=True)
