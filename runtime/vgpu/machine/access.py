"""Every access to memory passes through here: it is checked, counted, and turned into a host address."""

from ctypes import sizeof
from typing import cast

from soac.runtime.vgpu.machine.faults import fail
from soac.runtime.vgpu.machine.primitives import byte_at
from soac.runtime.vgpu.machine.progress import is_news, watch_read, watch_write
from soac.runtime.vgpu.machine.state import WINDOW_BITS, Content, Fault, Launch, Mode, Region, Space, Thread
from soac.runtime.vgpu.machine.traffic import count


def access(thread: Thread, site: int, mode: int, space: int, size: int, address: int, trip: int) -> int:
    """The host address of these bytes. After a fault it is that of scratch memory, so kernels need no branch."""
    launch = thread.launch
    if space == Space.GENERIC:
        window = address >> WINDOW_BITS
        space = window if window == Space.SHARED or window == Space.LOCAL else Space.GLOBAL
        address -= space << WINDOW_BITS

    fault = Fault.MISALIGNED if address & size - 1 else Fault.NONE
    host = address
    is_counted = False
    if space == Space.SHARED:
        host += thread.group.shared
        is_counted = True
        if not is_mapped(launch.shared_map, launch.shared_span, address, size):
            fault = Fault.OUTSIDE
    elif space == Space.LOCAL:
        host += thread.local
        if not is_mapped(launch.local_map, launch.local_span, address, size):
            fault = Fault.OUTSIDE
    else:
        region = region_of(launch, site, address)
        if not region or address + size > region.end or (space == Space.CONST and region.content != Content.CONSTANT):
            fault = Fault.OUTSIDE
        elif mode >= Mode.WRITE and region.content == Content.CONSTANT:
            fault = Fault.READ_ONLY
        else:
            is_counted = region.content == Content.DATA or mode != Mode.READ

    if fault:
        if fail(thread, fault, site):
            launch.fault_mode = mode
            launch.fault_space = space
            launch.fault_size = size
            launch.fault_address = address
        return launch.scratch
    if observe(thread, mode, space, size, host) and is_counted:
        count(thread, site, mode, space, size, address, trip)
    return host


def observe(thread: Thread, mode: int, space: int, size: int, host: int) -> bool:
    """Note any progress, and say whether the access is more than a repeated poll."""
    if mode == Mode.POLL:
        return is_news(thread, host, size)
    if mode == Mode.ATOMIC and not is_news(thread, host, size):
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
