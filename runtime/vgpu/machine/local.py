"""Undefined values in a thread's local memory, which may hold them as registers do.

Each byte has a mark, which lies one span below it. The routines speak of an element of the access just made.
"""

from soac.runtime.vgpu.machine.primitives import byte_at, fill
from soac.runtime.vgpu.machine.state import POISON, Thread

UNWRITTEN = 0
DEFINED = 1
UNDEFINED = 2


def marks_of(thread: Thread) -> int:
    return thread.local - thread.launch.local_span


def clear_local(thread: Thread) -> None:
    fill(thread.local, POISON, thread.launch.local_span)
    fill(marks_of(thread), UNWRITTEN, thread.launch.local_span)


def define_local(thread: Thread) -> None:
    fill(marks_of(thread) + thread.launch.address, DEFINED, thread.launch.size)


def store_origin(thread: Thread, offset: int, size: int, origin: int) -> None:
    if origin and not thread.launch.fault:
        fill(marks_of(thread) + thread.launch.address + offset, UNDEFINED, size)
        thread.stored_origin = origin


def load_origin(thread: Thread, offset: int, size: int) -> int:
    """One defined byte is enough, since a record is copied with its padding."""
    if thread.launch.fault:
        return 0
    origin = thread.last_site
    for i in range(size):
        mark = byte_at(marks_of(thread) + thread.launch.address + offset + i)
        if mark == DEFINED:
            return 0
        if mark == UNDEFINED:
            origin = thread.stored_origin
    return origin
