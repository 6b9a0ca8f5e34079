"""Every access to memory passes through here: it is checked, counted, and turned into a host address."""

from ctypes import sizeof
from typing import cast

from soac.runtime.native.words import Array
from soac.runtime.vgpu.machine.faults import deed_of, fail_at, suspect
from soac.runtime.vgpu.machine.heap import allocate
from soac.runtime.vgpu.machine.local import define_local
from soac.runtime.vgpu.machine.order import tick
from soac.runtime.vgpu.machine.primitives import byte_at
from soac.runtime.vgpu.machine.progress import is_news, watch_read, watch_write
from soac.runtime.vgpu.machine.races import check_order, shadow_size
from soac.runtime.vgpu.machine.signals import signal
from soac.runtime.vgpu.machine.state import WINDOW_BITS, Content, Fault, Launch, Mode, Region, Scope, Space, Thread
from soac.runtime.vgpu.machine.traffic import count

ONES = 0x0101010101010101


def access(thread: Thread, site: int, mode: int, scope: int, space: int, size: int, address: int, trip: int) -> int:
    """The host address of these bytes. After a fault it is that of scratch memory, so kernels need no branch."""
    launch = thread.launch
    if space == Space.GENERIC:
        window = address >> WINDOW_BITS
        space = window if window == Space.SHARED or window == Space.LOCAL else Space.GLOBAL
        address -= space << WINDOW_BITS
    launch.space = space
    launch.size = size
    launch.address = address
    thread.last_site = site

    fault = Fault.MISALIGNED if address & size - 1 else Fault.NONE
    host = offset = address
    is_counted = False
    defined = shadow = 0
    if space == Space.SHARED:
        host += thread.group.shared
        defined = thread.group.defined
        shadow = thread.group.shadow
        is_counted = True
        if not is_mapped(launch.shared_map, launch.shared_span, address, size):
            fault = Fault.OUTSIDE
    elif space == Space.LOCAL:
        host += thread.local
        if not is_mapped(launch.local_map, launch.local_span, address, size):
            fault = Fault.OUTSIDE
        elif mode >= Mode.WRITE:
            define_local(thread)
    else:
        region = region_of(launch, site, address)
        if not region or address + size > region.end or (space == Space.CONST and region.content != Content.CONSTANT):
            fault = Fault.OUTSIDE
        elif mode >= Mode.WRITE and region.content == Content.CONSTANT:
            fault = Fault.READ_ONLY
        elif region.content != Content.CONSTANT:
            is_counted = region.content == Content.DATA or mode != Mode.READ
            offset -= region.start
            defined = region.defined
            shadow = region.shadow = region.shadow or allocate(launch, shadow_size(region.end - region.start))

    if fault:
        fail_at(thread, fault, deed_of(launch, site, mode, scope))
        return launch.scratch
    if shadow:
        if scope:
            tick(launch)
            signal(thread, mode, Scope.GROUP if space == Space.SHARED else scope, host, size)
        check_order(thread, shadow, offset, site, mode, scope)
        if thread.hoisted:
            note_undefined(thread, defined + offset)
        else:
            check_defined(thread, defined + offset, site, mode, scope)
    if observe(thread, mode, space, size, host) and is_counted:
        count(thread, site, mode, space, size, address, trip)
    return host


def check_defined(thread: Thread, marks: int, site: int, mode: int, scope: int) -> None:
    """The access is aligned, so its marks lie within one word or fill several."""
    size = thread.launch.size
    ones = (ONES if size >= 8 else ONES >> 64 - 8 * size) << 8 * (marks & 7)
    words = cast(Array[int], marks & ~7)
    for i in range(size + 7 >> 3):
        if ones & ~words[i]:
            if mode == Mode.WRITE or mode == Mode.EXCHANGE:
                words[i] |= ones
            else:
                suspect(thread, Fault.UNDEFINED, deed_of(thread.launch, site, mode, scope))


def note_undefined(thread: Thread, marks: int) -> None:
    """Tell the kernel which elements of a hoisted load have no defined byte."""
    thread.undefined = (1 << thread.launch.size // thread.hoisted) - 1
    for i in range(thread.launch.size):
        thread.undefined &= ~(byte_at(marks + i) << i // thread.hoisted)
    thread.hoisted = 0


def observe(thread: Thread, mode: int, space: int, size: int, host: int) -> bool:
    """Note any progress, and say whether the access is more than a repeated poll."""
    if mode == Mode.POLL:
        return is_news(thread, host, size)
    if mode >= Mode.ATOMIC and not is_news(thread, host, size):
        thread.launch.is_contended = True
    if mode != Mode.READ:
        watch_write(thread.launch, host, size)
    elif space == Space.GLOBAL:
        watch_read(thread, host)
    return True


def is_mapped(bytemap: int, span: int, address: int, size: int) -> int:
    """The gaps between variables are wider than any access, so its two ends decide."""
    return (
        address >= 0 and address <= span - size and byte_at(bytemap + address) & byte_at(bytemap + address + size - 1)
    )


def region_of(launch: Launch, site: int, address: int) -> Region | None:
    recent = launch.recent_regions[site & 63]
    if recent and recent.start <= address and address < recent.end:
        return recent
    low = 0
    high = launch.region_count
    while low < high:
        middle = (low + high) // 2
        region = cast(Region, launch.regions + middle * sizeof(Region))
        if address < region.start:
            high = middle
        elif address >= region.end:
            low = middle + 1
        else:
            launch.recent_regions[site & 63] = region
            return region
    return None
