"""Runs compiled programs on real and virtual GPUs, and on the CPU."""

from typing import TYPE_CHECKING

from soac.runtime.arrays import DeviceArray
from soac.runtime.backend import cuda_available, open_device, synchronize
from soac.runtime.profiling import LaunchRecord, Profile, profile

if TYPE_CHECKING:
    from soac.runtime.device import Device

__all__ = [
    "Device",
    "DeviceArray",
    "LaunchRecord",
    "Profile",
    "cuda_available",
    "open_device",
    "profile",
    "synchronize",
]


def __getattr__(name: str) -> object:
    """`Device` brings in all that drives a GPU, which a program on the CPU should not wait for."""
    if name != "Device":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from soac.runtime.device import Device

    return Device
