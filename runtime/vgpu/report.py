"""A launch's fault, in words."""

from typing import cast

from soac.ir.errors import DeviceError, OutOfMemory
from soac.runtime.vgpu.errors import Deadlock, OutOfBounds, Trap
from soac.runtime.vgpu.machine.state import Fault, Group, Launch, Mode, Space, Thread
from soac.runtime.vgpu.memory import Allocation
from soac.runtime.vgpu.translate import Kernel

_VERBS = {Mode.READ: "reads", Mode.POLL: "reads", Mode.WRITE: "writes", Mode.ATOMIC: "atomically updates"}
_FAULTS: dict[int, tuple[type[DeviceError], str]] = {
    Fault.TRAP: (Trap, "traps"),
    Fault.NOT_IN_MASK: (Deadlock, "is not in the mask of its own warp operation"),
    Fault.BAD_BARRIER: (Deadlock, "names a barrier above 15, or a thread count that is not a multiple of 32"),
    Fault.STUCK: (Deadlock, "waits for threads that never arrive"),
    Fault.SPINNING: (Deadlock, "spins, and no resident thread makes progress"),
}


def error_of(launch: Launch, kernel: Kernel, allocations: list[Allocation]) -> DeviceError:
    name = kernel.function.name
    if launch.fault == Fault.NO_MEMORY:
        return OutOfMemory(f"the host has no room for the threads of kernel {name}")
    thread = Thread.from_address(launch.fault_thread)
    group = Group.from_address(cast(int, thread.group))
    error, deed = _FAULTS.get(launch.fault) or (OutOfBounds, _bad_access(launch, kernel, allocations))
    line = kernel.sites[launch.fault_site]
    message = f"kernel {name}: thread {thread.x, thread.y, thread.z} of group {group.x, group.y, group.z} {deed}"
    message += f"\n    {line}"
    if line.source and line.source[0] in kernel.files:
        message += f"\n    from {kernel.files[line.source[0]]}:{line.source[1]}"
    return error(message)


def _bad_access(launch: Launch, kernel: Kernel, allocations: list[Allocation]) -> str:
    space, address, size = Space(launch.fault_space), launch.fault_address, launch.fault_size
    deed = f"{_VERBS[Mode(launch.fault_mode)]} {size} bytes of {space.name.lower()} memory"
    if launch.fault == Fault.READ_ONLY:
        return f"{deed} that are constant"
    if space in (Space.SHARED, Space.LOCAL):
        layout = kernel.shared if space == Space.SHARED else kernel.local
        places = [(start, variable.size, variable.name) for variable, start in layout.starts.items()]
        if space == Space.SHARED and (launch.dynamic_size or not places):
            places.append((launch.dynamic_start, launch.dynamic_size, "dynamic shared memory"))
    else:
        places = [(allocation.address, len(allocation.data), "an allocation") for allocation in allocations]
    problem = f"misaligned for {size} bytes" if launch.fault == Fault.MISALIGNED else "out of bounds"
    nearest = min(places, key=lambda place: max(place[0] - address, address - place[0] - place[1]), default=None)
    if nearest is None or abs(address - nearest[0]) > nearest[1] + 2**20:
        return f"{deed} at {address % 2**64:#x}, which is {problem}"
    start, length, what = nearest
    return f"{deed} at offset {address - start} of {what} of {length} bytes, which is {problem}"
