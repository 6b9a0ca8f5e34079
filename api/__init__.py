"""Compiles NumPy and second-order array combinators to kernels for GPUs and CPUs."""

from soac.combinators.definitions import hist, iota, map, reduce, reduce_by_index, replicate, scan, scatter, tabulate
from soac.decorator import Jitted, jit
from soac.devices import device, to_device
from soac.ir.errors import CompileError, DeviceError, OutOfMemory, SoacError
from soac.lowered import Lowered
from soac.runtime import DeviceArray, profile, synchronize

__version__ = "0.1.0"

__all__ = [
    "CompileError",
    "DeviceArray",
    "DeviceError",
    "Jitted",
    "Lowered",
    "OutOfMemory",
    "SoacError",
    "device",
    "hist",
    "iota",
    "jit",
    "map",
    "profile",
    "reduce",
    "reduce_by_index",
    "replicate",
    "scan",
    "scatter",
    "synchronize",
    "tabulate",
    "to_device",
]
