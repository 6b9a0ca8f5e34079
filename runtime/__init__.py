"""Runs compiled programs on real and virtual GPUs."""

from soac.runtime.arrays import DeviceArray
from soac.runtime.backend import cuda_available, open_device, synchronize
from soac.runtime.device import Device
from soac.runtime.launcher import Launcher
from soac.runtime.profiling import LaunchRecord, Profile, profile

__all__ = [
    "Device",
    "DeviceArray",
    "LaunchRecord",
    "Launcher",
    "Profile",
    "cuda_available",
    "open_device",
    "profile",
    "synchronize",
]
