"""Move the lanes where a condition holds to the front of a vector.

With eight lanes or fewer, the condition's bits look a permutation up in a table. For sixteen there is an instruction.
Where the processor cannot permute, LLVM stores each lane and steps on by its condition, with no branch.
"""

from soac.codegen.cpu.llvm.values import Value, Writer, constant
from soac.ir.types import BOOL, U8, Scalar

_PERMUTES = {
    "avx512bw": ("llvm.x86.avx512.permvar.si.512", 4),
    "avx2": ("llvm.x86.avx2.permd", 4),
    "ssse3": ("llvm.x86.ssse3.pshuf.b.128", 1),
    "neon": ("llvm.aarch64.neon.tbl1.v16i8", 1),
}
"""By feature, the best first: what permutes a whole register, and the bytes in each of the parts that it moves."""


def compress(w: Writer, type: Scalar, x: Value, condition: Value, *, keep_rest: bool = False) -> Value:
    x, condition, size = w.widen(x), w.widen(condition), w.processor.vector_bytes // w.lanes
    fills = size in (4, 8) and type.size <= size
    permute = next((found for feature, found in _PERMUTES.items() if fills and w.processor.has(feature)), None)
    bits = x if type is BOOL else w.cast("bitcast", x, Scalar(f"u{8 * type.size}"))
    wide = Scalar(f"u{8 * size}") if permute else U8 if type is BOOL else bits.type
    words = bits if wide is bits.type else w.cast("zext", bits, wide)
    if permute and w.lanes <= 8:
        moved = _by_table(w, words, condition, *permute)
    else:
        rest = Value("undef", wide, vector=True)
        if keep_rest:
            rest = w.reverse(_natively(w, words, w.binary("xor", condition, constant(True, BOOL)), rest))
        moved = _natively(w, words, condition, rest)
    return w.cast("bitcast", moved if wide is bits.type else w.cast("trunc", moved, bits.type), type)


def _natively(w: Writer, x: Value, condition: Value, rest: Value) -> Value:
    name = f"llvm.experimental.vector.compress.{w.suffix(x.type, True)}"
    return Value(w.call(name, w.type(x.type, True), *map(w.typed, (x, condition, rest))), x.type, vector=True)


def _by_table(w: Writer, x: Value, condition: Value, intrinsic: str, part_size: int) -> Value:
    each = x.type.size // part_size
    count, name = w.lanes * each, f"partitions.{w.lanes}"
    if name not in w.declarations:
        orders = (sorted(range(count), key=lambda j: ~bits >> j // each & 1) for bits in range(1 << w.lanes))
        text = "".join(f"\\{j:02X}" for order in orders for j in order)
        w.declarations[name] = f'@{name} = internal constant [{count << w.lanes} x i8] c"{text}", align 64'
    row, parts = f"<{count} x i8>", f"<{count} x i{8 * part_size}>"
    entry = w.let(f"getelementptr {row}, ptr @{name}, {w.typed(w.bits(condition))}")
    order = w.let(f"load {row}, ptr {entry}")
    order = order if parts == row else w.let(f"zext {row} {order} to {parts}")
    moved = w.call(intrinsic, parts, f"{parts} {w.let(f'bitcast {w.typed(x)} to {parts}')}", f"{parts} {order}")
    return w.value(f"bitcast {parts} {moved} to {w.type(x.type, True)}", x.type, vector=True)
