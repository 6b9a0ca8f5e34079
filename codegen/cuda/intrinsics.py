"""The vocabulary of generated kernels: Imp's machine operations, callable from Numba CUDA.

Operands keep their width, which Numba's own operators would not. A place in memory is a pointer and an index.
"""

from collections.abc import Callable
from math import inf, nan

from llvmlite import ir

from soac.codegen.cuda.numba_api import (
    Call,
    LlvmValue,
    NumbaType,
    SharedPointer,
    Span,
    cuda,
    libdevice,
    primitive,
    types,
)

__all__ = ["cuda", "inf", "libdevice", "nan"]

CPointer, boolean, float32, float64 = types.CPointer, types.boolean, types.float32, types.float64
int8, int16, int32, int64 = types.int8, types.int16, types.int32, types.int64
uint8, uint16, uint32, uint64 = types.uint8, types.uint16, types.uint32, types.uint64

_I1, _I8, _I16, _I32, _I64 = map(ir.IntType, (1, 8, 16, 32, 64))
_GLOBAL, _SHARED = 1, 3
_Emit = Callable[[Call], LlvmValue]

_keeps_type = primitive(lambda first, *_: first)
_gives_element = primitive(lambda pointer, *_: pointer.dtype)
_gives_named_type = primitive(lambda _, name: name.instance_type)
_gives_nothing = primitive(lambda *_: types.none, literals=True)


def _gives(type: NumbaType) -> Callable[[_Emit], _Emit]:
    return primitive(lambda *_: type)


def _asm(c: Call, result: ir.Type, text: str, *args: LlvmValue, pure: bool = False) -> LlvmValue:
    """PTX, in which `$0`, `$1`, ... are the results and then the arguments."""
    letters = {"i16": "h", "i32": "r", "i64": "l", "float": "f", "double": "d"}
    results = () if result == ir.VoidType() else getattr(result, "elements", [result])
    constraints = ["=" + letters[str(t)] for t in results] + [letters[str(x.type)] for x in args]
    constraints += [] if pure else ["~{memory}"]
    code = ir.InlineAsm(ir.FunctionType(result, [x.type for x in args]), text, ",".join(constraints), not pure)
    return c.builder.call(code, args, attrs=() if pure else ("convergent",))


def _llvm(c: Call, name: str, result: ir.Type, *args: LlvmValue) -> LlvmValue:
    module = c.builder.module
    function = module.globals.get(name) or ir.Function(module, ir.FunctionType(result, [x.type for x in args]), name)
    return c.builder.call(function, args)


def _ptx_type(type: NumbaType) -> str:
    return ("f" if isinstance(type, types.Float) else "s" if type.signed else "u") + str(type.bitwidth)


# Arithmetic


def _instruction(signed: str, unsigned: str = "") -> _Emit:
    def emit(c: Call) -> LlvmValue:
        return getattr(c.builder, signed if c.result.signed else unsigned or signed)(*c.args)

    return _keeps_type(emit)


def _extreme(comparison: str) -> _Emit:
    def emit(c: Call) -> LlvmValue:
        compare = c.builder.icmp_signed if c.result.signed else c.builder.icmp_unsigned
        return c.builder.select(compare(comparison, *c.args), *c.args)

    return _keeps_type(emit)


add, subtract, multiply = _instruction("add"), _instruction("sub"), _instruction("mul")
quotient, rest = _instruction("sdiv", "udiv"), _instruction("srem", "urem")
bit_and, bit_or, bit_xor = _instruction("and_"), _instruction("or_"), _instruction("xor")
shift_left, shift_right = _instruction("shl"), _instruction("ashr", "lshr")
integer_min, integer_max = _extreme("<"), _extreme(">")


@_keeps_type
def multiply_high(c: Call) -> LlvmValue:
    return _asm(c, _I64, "mul.hi.u64 $0, $1, $2;", *c.args, pure=True)


@_keeps_type
def join_halves(c: Call) -> LlvmValue:
    """The low halves of two words in one. LLVM cannot see through this, and so does not keep both."""
    return _asm(c, _I32, "prmt.b32 $0, $1, $2, 0x5410;", *c.args, pure=True)


@_keeps_type
def opaque(c: Call) -> LlvmValue:
    """A float that NVVM cannot see through, and `ptxas` can.

    Before `sm_100`, NVVM leaves a constant such as `0.0 / 0.0` unevaluated, and then takes it to equal itself.
    """
    return _asm(c, c.args[0].type, f"mov.{_ptx_type(c.result)} $0, $1;", *c.args, pure=True)


@_keeps_type
def popcount(c: Call) -> LlvmValue:
    return c.builder.ctpop(*c.args)


@_keeps_type
def leading_zeros(c: Call) -> LlvmValue:
    return c.builder.ctlz(*c.args, _I1(0))


@primitive(lambda _, then, otherwise: then)
def select(c: Call) -> LlvmValue:
    return c.builder.select(*c.args)


@_gives_named_type
def bitcast(c: Call) -> LlvmValue:
    return c.builder.bitcast(c.args[0], c.context.get_value_type(c.result))


@_gives_named_type
def truncate(c: Call) -> LlvmValue:
    text = f"cvt.rzi.{_ptx_type(c.result)}.{_ptx_type(c.types[0])} $0, $1;"
    return _asm(c, c.context.get_value_type(c.result), text, c.args[0], pure=True)


@_gives(uint16)
def to_half(c: Call) -> LlvmValue:
    return _asm(c, _I16, f"cvt.rn.f16.{_ptx_type(c.types[0])} $0, $1;", *c.args, pure=True)


@_gives(float32)
def from_half(c: Call) -> LlvmValue:
    return _asm(c, ir.FloatType(), "cvt.f32.f16 $0, $1;", *c.args, pure=True)


# Loops


@_gives(Span(unroll="disable"))
def span(c: Call) -> LlvmValue:
    return c.result.build(c, *c.args)


@_gives(Span(unroll="full"))
def unrolled(c: Call) -> LlvmValue:
    return c.result.build(c, *c.args, _I64(1))


@_gives(Span(unroll=4))
def strips(c: Call) -> LlvmValue:
    return c.result.build(c, *c.args, _I64(1))


# Memory


@primitive(lambda element, _: CPointer(element.instance_type), literals=True)
def registers(c: Call) -> LlvmValue:
    element = c.context.get_data_type(c.result.dtype)
    return c.builder.gep(c.alloca(ir.ArrayType(element, c.types[1].literal_value)), [_I32(0), _I32(0)])


def _shared_bytes(c: Call, name: str, count: int) -> LlvmValue:
    if (array := c.builder.module.globals.get(name)) is None:
        array = ir.GlobalVariable(c.builder.module, ir.ArrayType(_I8, count), name, _SHARED)
        array.align = 16
        if count:
            array.linkage, array.initializer = "internal", ir.Constant(array.value_type, ir.Undefined)
    return c.builder.addrspacecast(array.gep([_I32(0), _I32(0)]), _I8.as_pointer())


@primitive(lambda element, _: SharedPointer(element.instance_type), literals=True)
def shared(c: Call) -> LlvmValue:
    size = c.types[1].literal_value * _size(c.result)
    start = _shared_bytes(c, f"shared_{len(c.builder.module.globals)}", size)
    return c.builder.bitcast(start, c.context.get_value_type(c.result))


@primitive(lambda element, _: SharedPointer(element.instance_type))
def dynamic_shared(c: Call) -> LlvmValue:
    start = c.builder.gep(_shared_bytes(c, "dynamic_shared", 0), [c.args[1]])
    return c.builder.bitcast(start, c.context.get_value_type(c.result))


def _size(pointer: NumbaType) -> int:
    return int(getattr(pointer.dtype, "bitwidth", 8)) // 8


def _vector(c: Call, memory: int, array: int) -> tuple[LlvmValue, list[list[LlvmValue]]]:
    """A pointer to the vector in `memory`, and for each of its words the registers in `array` that make it up."""
    count, size = c.types[4].literal_value, _size(c.types[memory])
    per_word = min(count, max(1, 4 // size))
    word = ir.IntType(8 * size * per_word) if per_word > 1 else c.args[memory].type.pointee
    vector = c.builder.gep(c.args[memory], [c.args[memory + 1]], inbounds=True)
    first = c.builder.gep(c.args[array], [c.args[array + 1]], inbounds=True)
    slots = [c.builder.gep(first, [_I32(j)], inbounds=True) for j in range(count)]
    words = [slots[j : j + per_word] for j in range(0, count, per_word)]
    return c.builder.bitcast(vector, ir.VectorType(word, len(words)).as_pointer()), words


@_gives_nothing
def load_vector(c: Call) -> None:
    """`load_vector(registers, j, memory, i, count)`: one aligned access of up to 16 bytes."""
    pointer, words = _vector(c, memory=2, array=0)
    size = _size(c.types[0])
    vector = c.builder.load(pointer, align=c.types[4].literal_value * size)
    for position, slots in enumerate(words):
        word = c.builder.extract_element(vector, _I32(position))
        for j, slot in enumerate(slots):
            shifted = c.builder.lshr(word, word.type(8 * size * j)) if j else word
            c.builder.store(c.builder.trunc(shifted, slot.type.pointee), slot)


@_gives_nothing
def store_vector(c: Call) -> None:
    """`store_vector(memory, i, registers, j, count)`: one aligned access of up to 16 bytes."""
    pointer, words = _vector(c, memory=0, array=2)
    size, vector = _size(c.types[0]), ir.Constant(pointer.type.pointee, ir.Undefined)
    for position, slots in enumerate(words):
        word, *others = (c.builder.zext(c.builder.load(slot), vector.type.element) for slot in slots)
        for j, other in enumerate(others, 1):
            word = c.builder.or_(word, c.builder.shl(other, word.type(8 * size * j)))
        vector = c.builder.insert_element(vector, word, _I32(position))
    c.builder.store(vector, pointer, align=c.types[4].literal_value * size)


@primitive(lambda condition, pointer, index: pointer.dtype)
def load_if(c: Call) -> LlvmValue:
    """A predicated load from global or shared memory, or 0."""
    width = 8 * _size(c.types[1])
    condition, (space, address) = c.builder.zext(c.args[0], _I32), _place(c, 1)
    text = f"{{ .reg .pred p; setp.ne.u32 p, $1, 0; mov.b{max(width, 16)} $0, 0; @p ld.{space}.b{width} $0, [$2]; }}"
    bits = _asm(c, ir.IntType(max(width, 16)), text, condition, address)
    return c.builder.bitcast(c.builder.trunc(bits, ir.IntType(width)), c.args[1].type.pointee)


def _place(c: Call, position: int) -> tuple[str, LlvmValue]:
    """The state space and the address, as PTX takes them, for the pointer at `position` and the index after it."""
    name, space = ("shared", _SHARED) if isinstance(c.types[position], SharedPointer) else ("global", _GLOBAL)
    element = c.builder.gep(c.args[position], [c.args[position + 1]])
    return name, c.builder.ptrtoint(c.builder.addrspacecast(element, element.type.pointee.as_pointer(space)), _I64)


# Threads


def _special(register: str) -> _Emit:
    return _gives(int32)(lambda c: _llvm(c, f"llvm.nvvm.read.ptx.sreg.{register}.x", _I32))


def _statement(text: str) -> _Emit:
    def emit(c: Call) -> None:
        _asm(c, ir.VoidType(), text)

    return _gives_nothing(emit)


thread_index, group_index, group_count = _special("tid"), _special("ctaid"), _special("nctaid")
sync_group = _statement("bar.sync 0;")
pause = _statement("nanosleep.u32 100;")
fence_group, fence_device = _statement("fence.acq_rel.cta;"), _statement("fence.acq_rel.gpu;")


def _members(c: Call, position: int) -> LlvmValue:
    """The mask of the lanes that take part in an operation: its last argument, or else all."""
    return c.args[position] if position < len(c.args) else _I32(-1)


@_gives_nothing
def sync_wave(c: Call) -> None:
    _asm(c, ir.VoidType(), "bar.warp.sync $0;", _members(c, 0))


def _shuffle(mode: str, clamp: int) -> _Emit:
    def emit(c: Call) -> LlvmValue:
        b, value = c.builder, c.args[0]
        width = getattr(c.result, "bitwidth", 1)
        bits = b.zext(b.bitcast(value, ir.IntType(width)), ir.IntType(max(width, 32)))
        words, lane = b.bitcast(bits, ir.VectorType(_I32, max(width // 32, 1))), b.trunc(c.args[1], _I32)
        for position in map(_I32, range(words.type.count)):
            text = f"shfl.sync.{mode}.b32 $0, $1, $2, {clamp}, $3;"
            moved = _asm(c, _I32, text, b.extract_element(words, position), lane, _members(c, 2))
            words = b.insert_element(words, moved, position)
        return b.bitcast(b.trunc(b.bitcast(words, bits.type), ir.IntType(width)), value.type)

    return _keeps_type(emit)


shuffle_up, shuffle_down, shuffle_from = _shuffle("up", 0), _shuffle("down", 31), _shuffle("idx", 31)


@_gives(uint32)
def ballot(c: Call) -> LlvmValue:
    text = "{ .reg .pred p; setp.ne.u32 p, $1, 0; vote.sync.ballot.b32 $0, p, $2; }"
    return _asm(c, _I32, text, c.builder.zext(c.args[0], _I32), _members(c, 1))


@_gives(uint32)
def match_byte(c: Call) -> LlvmValue:
    """`match_byte(x, all ones)`: the lanes whose low byte equals this one's.

    `match.any` takes a round for each distinct value, and this eight. A vote is inverted as `-1 * x - 1`, on the
    multiplier, since the unit for logic is the busy one. Were that -1 a constant, ptxas would undo the trick.
    """
    vote = "and.b32 v, $1, {}; setp.ne.u32 p, v, 0; vote.sync.ballot.b32 $0, p, -1; @!p mad.lo.s32 $0, $0, $2, $2;"
    texts = (f"{{ .reg .pred p; .reg .b32 v; {vote.format(1 << bit)} }}" for bit in range(8))
    same, *votes = (_asm(c, _I32, text, *c.args) for text in texts)
    for pair in zip(votes[::2], [*votes[1::2], votes[-1]], strict=True):
        same = _asm(c, _I32, "lop3.b32 $0, $1, $2, $3, 0x80;", same, *pair, pure=True)
    return same


# Atomics. All are relaxed: fences give the order.


def _cell(c: Call) -> tuple[str, LlvmValue]:
    """The qualifiers and the address for `pointer[index]`, the first two arguments."""
    space, address = _place(c, 0)
    return f"relaxed.{'cta' if space == 'shared' else 'gpu'}.{space}", address


def _update(name: str, suffix: Callable[[str], str]) -> _Emit:
    """With no result, for which the thread would have to wait."""

    def emit(c: Call) -> None:
        where, address = _cell(c)
        _asm(
            c, ir.VoidType(), f"red.{where}.{name}.{suffix(_ptx_type(c.types[0].dtype))} [$0], $1;", address, c.args[2]
        )

    return _gives_nothing(emit)


def _exchange(instruction: str) -> _Emit:
    def emit(c: Call) -> LlvmValue:
        (where, address), values = _cell(c), c.args[2:]
        operands = ", ".join(f"${2 + j}" for j in range(len(values)))
        text = f"atom.{where}.{instruction}{c.result.bitwidth} $0, [$1], {operands};"
        return _asm(c, values[0].type, text, address, *values)

    return _gives_element(emit)


atomic_add = _update("add", lambda type: type.replace("s", "u"))
atomic_min, atomic_max = _update("min", str), _update("max", str)
atomic_and, atomic_or, atomic_xor = (_update(name, lambda type: "b" + type[1:]) for name in ("and", "or", "xor"))
atomic_wrap, atomic_cas = _exchange("inc.u"), _exchange("cas.b")


@_gives_nothing
def atomic_cas_pair(c: Call) -> None:
    """`atomic_cas_pair(memory, i, seen, expected0, expected1, new0, new1)`: 128 bits, into the registers `seen`."""
    where, address = _cell(c)
    text = (
        "{ .reg .b128 expected, new, seen; mov.b128 expected, {$3, $4}; mov.b128 new, {$5, $6}; "
        f"atom.{where}.cas.b128 seen, [$2], expected, new; mov.b128 {{$0, $1}}, seen; }}"
    )
    pair = _asm(c, ir.LiteralStructType([_I64, _I64]), text, address, *c.args[3:])
    for j in range(2):
        c.builder.store(c.builder.extract_value(pair, j), c.builder.gep(c.args[2], [_I32(j)]))


@_gives_element
def atomic_load(c: Call) -> LlvmValue:
    where, address = _cell(c)
    return _asm(c, c.args[0].type.pointee, f"ld.{where}.{_ptx_type(c.result)} $0, [$1];", address)


@_gives_nothing
def atomic_store(c: Call) -> None:
    where, address = _cell(c)
    value = c.builder.zext(c.args[2], _I16) if _size(c.types[0]) == 1 else c.args[2]
    _asm(c, ir.VoidType(), f"st.{where}.{_ptx_type(c.types[0].dtype)} [$0], $1;", address, value)
