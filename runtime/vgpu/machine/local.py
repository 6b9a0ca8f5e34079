"""Undefined values in a thread's local memory, which may hold them as registers do.

Each byte has an origin, from the time when the thread first stores one. The routines speak of the access just made.
"""

from typing import cast

from soac.runtime.native.words import Array
from soac.runtime.vgpu.machine.heap import allocate
from soac.runtime.vgpu.machine.primitives import fill
from soac.runtime.vgpu.machine.state import POISON, Thread


def clear_local(thread: Thread) -> None:
    fill(thread.local, POISON, thread.launch.local_span)
    if thread.origins:
        fill(thread.origins, 0, 8 * thread.launch.local_span)


def define_local(thread: Thread) -> None:
    if thread.origins:
        fill(thread.origins + 8 * thread.launch.address, 0, 8 * thread.launch.size)


def store_origin(thread: Thread, offset: int, size: int, origin: int) -> None:
    launch = thread.launch
    if origin and not thread.origins:
        thread.origins = allocate(launch, 8 * launch.local_span)
    if origin and not launch.fault:
        for i in range(size):
            cast(Array[int], thread.origins)[launch.address + offset + i] = origin


def load_origin(thread: Thread, offset: int, size: int) -> int:
    if thread.origins and not thread.launch.fault:
        for i in range(size):
            if origin := cast(Array[int], thread.origins)[thread.launch.address + offset + i]:
                return origin
    return 0
