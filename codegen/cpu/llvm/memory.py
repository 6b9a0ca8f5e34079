"""Loads and stores. Consecutive elements move as one vector, and any others by a gather or a scatter.

No access touches memory beyond the first and last elements that active lanes name.
"""

from dataclasses import replace

from soac.codegen.cpu.llvm.operations import convert
from soac.codegen.cpu.llvm.values import Cell, Choice, Value, Writer, constant, scalar_type
from soac.ir.types import BOOL, U8, Scalar

_MANY = 32
"""From so many lanes on, a call of `memcpy` is quicker than a branch for each. With 16 it is slower, on Zen 3."""


def element_pointer(w: Writer, base: str, type: Scalar, index: Value) -> str:
    """Typed: one pointer, or a vector of them."""
    address = _address(w, base, type, index)
    return f"<{w.lanes} x ptr> {address}" if index.vector else f"ptr {address}"


def _address(w: Writer, base: str, type: Scalar, index: Value) -> str:
    return w.let(f"getelementptr {scalar_type(U8 if type is BOOL else type)}, ptr {base}, {w.typed(index)}")


def load(w: Writer, base: str, type: Scalar, index: Value) -> Value:
    if type is BOOL:
        return convert(w, BOOL, load(w, base, U8, index))
    if index.uniform:
        return w.value(f"load {scalar_type(type)}, {element_pointer(w, base, type, index)}, align 1", type)
    if index.choice and all(not x.step or x.step.known in (1, -1) for x in index.pieces):
        return _load_pieces(w, base, type, index.choice)
    match index.step and index.step.known:
        case 1:
            return _load_run(w, base, type, index.first, w.mask)
        case -1:
            return w.reverse(_load_run(w, base, type, _last_lane(w, index), w.mask and w.reverse(w.mask)))
        case 2 if not w.mask:
            # The two runs share an element, so that the second ends at the last one needed.
            starts = index.first, w.binary("add", index.first, constant(w.lanes - 1))
            low, high = (_load_run(w, base, type, start, None) for start in starts)
            return w.shuffle(low, high, (2 * lane + (2 * lane >= w.lanes) for lane in range(w.lanes)))
        case None if index.step:
            return _load_by_run_time_step(w, base, type, index, index.step)
    return _gather(w, base, type, index)


def _load_pieces(w: Writer, base: str, type: Scalar, choice: Choice) -> Value:
    """Each under its own mask, if any lane takes it."""
    result = Cell.holding(w, w.widen(constant(0, type)))
    opposite = w.binary("xor", choice.condition, constant(True, BOOL))
    for holds, index in (choice.condition, choice.then), (opposite, choice.otherwise):
        with w.only_if(w.any(mask := w.active(holds))), w.masked(mask):
            result.put(w, w.select(mask, load(w, base, type, index), result.get(w)))
    return result.get(w)


def _gather(w: Writer, base: str, type: Scalar, index: Value) -> Value:
    if w.processor.gathers_slowly and index.step and not w.mask:
        return _load_spaced(w, base, type, index)
    if w.processor.gathers_slowly:
        return _load_each(w, base, type, w.widen(index))
    return _masked_load(w, "gather", element_pointer(w, base, type, w.widen(index)), type, w.active())


def _load_spaced(w: Writer, base: str, type: Scalar, index: Value) -> Value:
    """Elements at even distances need no vector of indices."""
    result = Value("poison", type, vector=True)
    for lane in range(w.lanes):
        x = load(w, base, type, w.extract(index, constant(lane)))
        result = w.value(f"insertelement {w.typed(result)}, {w.typed(x)}, i64 {lane}", type, vector=True)
    return result


def _load_each(w: Writer, base: str, type: Scalar, index: Value) -> Value:
    """A scalar load for each lane, with no branch: an idle lane reads what an active one does.

    The indices pass through memory, which LLVM must not undo. Loading one is cheaper than extracting it.
    """
    if w.mask:
        index = w.select(w.mask, index, w.extract(index, w.lowest(w.bits(w.mask))))
    slot, result = w.slot(w.type(index.type, True), 64), Value("poison", type, vector=True)
    count = min(w.lanes, 32 // index.type.size)  # A load has to wait for a store that is any wider.
    for first in range(0, w.lanes, count):
        picks = ", ".join(f"i32 {lane}" for lane in range(first, first + count))
        part = w.let(f"shufflevector {w.typed(index)}, {w.typed(index)}, <{count} x i32> <{picks}>")
        entry = element_pointer(w, slot, index.type, constant(first))
        w.do(f"store volatile <{count} x {scalar_type(index.type)}> {part}, {entry}")
    for lane in range(w.lanes):
        entry = element_pointer(w, slot, index.type, constant(lane))
        x = load(w, base, type, w.value(f"load volatile {scalar_type(index.type)}, {entry}", index.type))
        result = w.value(f"insertelement {w.typed(result)}, {w.typed(x)}, i64 {lane}", type, vector=True)
    return result


def store(w: Writer, base: str, index: Value, x: Value, *, streaming: bool = False) -> None:
    """Of lanes that write one place, the last wins. A `streaming` store is aligned, and passes the caches by."""
    x = convert(w, U8, x) if x.type is BOOL else x
    if index.uniform and x.uniform:
        w.do(f"store {w.typed(x)}, {element_pointer(w, base, x.type, index)}")
        return
    match index.step and index.step.known:
        case 1 if streaming:
            pointer, alignment = element_pointer(w, base, x.type, index.first), min(64, w.lanes * x.type.size)
            w.do(f"store {w.typed(w.widen(x))}, {pointer}, align {alignment}, !nontemporal !{{i32 1}}")
        case 1:
            _store_run(w, base, index.first, w.widen(x), w.mask)
        case -1:
            _store_run(w, base, _last_lane(w, index), w.reverse(x), w.mask and w.reverse(w.mask))
        case _:
            _masked_store(w, "scatter", element_pointer(w, base, x.type, w.widen(index)), w.widen(x), w.active())


def _last_lane(w: Writer, descending: Value) -> Value:
    return w.binary("sub", descending.first, constant(w.lanes - 1))


def _load_run(w: Writer, base: str, type: Scalar, start: Value, mask: Value | None) -> Value:
    address = _address(w, base, type, start)
    if mask and _copies(w, type):
        with w.only_if(w.any(mask)):
            _copy_span(w, w.spare, address, type, w.bits(mask))
        return w.select(mask, _load_run(w, w.spare, type, constant(0), None), constant(0, type))
    if mask:
        return _masked_load(w, "load", f"ptr {address}", type, mask)
    return w.value(f"load {w.type(type, True)}, ptr {address}, align 1", type, vector=True)


def _store_run(w: Writer, base: str, start: Value, x: Value, mask: Value | None) -> None:
    address = _address(w, base, x.type, start)
    if not mask:
        w.do(f"store {w.typed(x)}, ptr {address}, align {x.type.size}")
    elif w.processor.has("avx512bw"):
        _masked_store(w, "store", f"ptr {address}", x, mask)
    else:  # Elsewhere a mask makes a store several times as slow, and most masks are full.
        full, partial = w.sides(w.binary("icmp eq", w.bits(mask), constant((1 << w.lanes) - 1), BOOL))
        with full:
            _store_run(w, base, start, x, None)
        with partial:
            if _copies(w, x.type):
                _store_stretch(w, address, x, mask)
            else:
                _masked_store(w, "store", f"ptr {address}", x, mask)


def _copies(w: Writer, type: Scalar) -> bool:
    return not w.processor.masks(type.size) and w.lanes >= _MANY


def _store_stretch(w: Writer, to: str, x: Value, mask: Value) -> None:
    """Active lanes that lie together, as at the end of a row, are one copy."""
    bits = w.bits(mask)
    # Adding its lowest bit to one stretch of bits clears it all.
    rest = w.binary("and", bits, w.binary("add", bits, w.binary("and", bits, w.binary("sub", constant(0), bits))))
    with w.only_if(w.any(mask)):
        together, apart = w.sides(w.binary("icmp eq", rest, constant(0), BOOL))
        with together:
            w.do(f"store {w.typed(x)}, ptr {w.spare}")
            _copy_span(w, to, w.spare, x.type, bits)
        with apart:
            _masked_store(w, "store", f"ptr {to}", x, mask)


def _copy_span(w: Writer, to: str, source: str, type: Scalar, bits: Value) -> None:
    """The elements from the first active lane to the last. There must be one."""
    first, end = w.lowest(bits), w.binary("sub", constant(64), w.intrinsic("ctlz", bits, flags=("i1 1",)))
    size = w.binary("mul", w.binary("sub", end, first), constant(type.size))
    places = (element_pointer(w, base, type, first) for base in (to, source))
    w.call("llvm.memcpy.p0.p0.i64", "void", *places, w.typed(size), "i1 false")


def _load_by_run_time_step(w: Writer, base: str, type: Scalar, index: Value, step: Value) -> Value:
    """The rows of a strided array are often dense."""
    result = Cell.new(w, type, vector=True)
    dense, spaced = w.sides(w.binary("icmp eq", step, constant(1), BOOL))
    with dense:
        result.put(w, load(w, base, type, replace(index, step=constant(1))))
    with spaced:
        result.put(w, _gather(w, base, type, index))
    return result.get(w)


def _masked(w: Writer, verb: str, pointer: str, type: Scalar) -> str:
    return f"llvm.masked.{verb}.{w.suffix(type, True)}.{f'v{w.lanes}' * pointer.startswith('<')}p0"


def _masked_load(w: Writer, verb: str, pointer: str, type: Scalar, mask: Value) -> Value:
    vector = w.type(type, True)
    arguments = pointer, f"i32 {type.size}", w.typed(mask), f"{vector} zeroinitializer"
    return Value(w.call(_masked(w, verb, pointer, type), vector, *arguments), type, vector=True)


def _masked_store(w: Writer, verb: str, pointer: str, x: Value, mask: Value) -> None:
    w.call(_masked(w, verb, pointer, x.type), "void", w.typed(x), pointer, f"i32 {x.type.size}", w.typed(mask))
