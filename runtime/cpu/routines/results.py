"""Results as arrays that own their memory, by way of a NumPy memory handler (NEP 49) over the heap."""

from typing import cast

from soac.runtime.cpu.routines import primitives as c
from soac.runtime.cpu.routines.heap import block_of, hand_over, obtain, recycle
from soac.runtime.cpu.state import ALIGNMENT, Call, Heap, NumPyArray
from soac.runtime.native.words import indirect

_new_array = indirect(8)

_OWNS_DATA, _WRITEABLE = 0x4, 0x400
_MOST_ROOM = 4
"""A result's buffer is at most so many times its size."""


def as_array(call: Call, buffer: int, size: int, dtype: int, rank: int, shape: int) -> int:
    """A buffer that is an earlier result too is copied. So is one that is mostly unused, as a filter may leave it."""
    host = call.host
    block = block_of(buffer)
    data = buffer if _MOST_ROOM * size >= block.size and hand_over(call, block) else _copy(host.heap, buffer, size)
    if not data:
        return c.no_memory()
    c.incref(dtype)
    array = _new_array(host.array_type, dtype, rank, shape, 0, data, _WRITEABLE, 0, host.new_array)
    if not array:
        recycle(block_of(data))
        return 0
    fields = cast(NumPyArray, array + object.__basicsize__)
    fields.flags |= _OWNS_DATA
    fields.memory_handler = host.memory_handler
    c.incref(host.memory_handler)
    return array


def array_malloc(heap: Heap, size: int) -> int:
    block = obtain(heap, size)
    return cast(int, block) + ALIGNMENT if block else 0


def array_calloc(heap: Heap, count: int, size: int) -> int:
    data = array_malloc(heap, count * size)
    if data:
        c.memset(data, 0, count * size)
    return data


def array_realloc(heap: Heap, data: int, size: int) -> int:
    moved = _copy(heap, data, size) if data else array_malloc(heap, size)
    if moved:
        array_free(heap, data, 0)
    return moved


def array_free(heap: Heap, data: int, size: int) -> None:
    if data:
        recycle(block_of(data))


def _copy(heap: Heap, data: int, size: int) -> int:
    """A new buffer of this size, which starts as another does."""
    copy = array_malloc(heap, size)
    if copy:
        c.memcpy(copy, data, size if size < block_of(data).size else block_of(data).size)
    return copy
