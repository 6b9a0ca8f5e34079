"""What the virtual GPU finds wrong with a kernel."""

from soac.ir.errors import DeviceError


class UnsupportedPtx(DeviceError):
    """PTX that is malformed, or that the virtual GPU does not implement."""


class OutOfBounds(DeviceError):
    """An access that leaves its allocation, or is not aligned to its size."""


class Deadlock(DeviceError):
    """Threads that wait for something that can never happen."""


class Trap(DeviceError):
    """A thread executed `trap`."""
