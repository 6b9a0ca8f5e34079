"""Recording what went wrong, for the host to put in words."""

from typing import cast

from soac.runtime.vgpu.machine.state import Thread


def fail(thread: Thread, fault: int, site: int) -> bool:
    """End the launch, and say whether this is its first fault. The thread runs on to its next stop or loop."""
    launch = thread.launch
    thread.fuel = 0
    if launch.fault:
        return False
    launch.fault = fault
    launch.fault_thread = cast(int, thread)
    launch.fault_site = site
    return True
