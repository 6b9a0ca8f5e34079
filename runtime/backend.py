"""The devices of each platform, opened when they are first named."""

from __future__ import annotations

import ctypes
import functools
import re
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from soac.ir.errors import DeviceError

if TYPE_CHECKING:
    from soac.runtime.device import Device
    from soac.runtime.driver import Driver


class Backend:
    """One platform's devices. Nothing is imported or started before one is asked for."""

    def __init__(self, name: str, start: Callable[[], tuple[int, Callable[[int], Driver]]]) -> None:
        self._name, self._start, self._lock = name, start, threading.RLock()
        self.opened: dict[int, Device] = {}

    def device(self, ordinal: int) -> Device:
        """The device with this number; `DeviceError` says what is missing."""
        if device := self.opened.get(ordinal):
            return device
        with self._lock:
            if ordinal not in self.opened:
                self.opened[ordinal] = self._open(ordinal)
            return self.opened[ordinal]

    def _open(self, ordinal: int) -> Device:
        from soac.runtime.device import Device

        try:
            count, driver = self._start()
            if ordinal >= count:
                raise DeviceError(f"there {'is 1 such device' if count == 1 else f'are {count} such devices'}")
            return Device(self._name, ordinal, driver(ordinal))
        except DeviceError as error:
            raise type(error)(f"cannot open {self._name}:{ordinal}: {error}") from error.__cause__


def _start_cuda() -> tuple[int, Callable[[int], Driver]]:
    try:  # Far quicker than importing the bindings only to hear the same from them.
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise DeviceError("the NVIDIA driver (libcuda) is not installed") from error
    try:
        from soac.runtime import cuda
    except ImportError as error:
        raise DeviceError("the package cuda-bindings is not installed") from error
    return cuda.device_count(), cuda.CudaDriver


def _start_vgpu() -> tuple[int, Callable[[int], Driver]]:
    from soac.runtime import virtual

    return virtual.DEVICES, lambda _: virtual.VirtualDriver()


_BACKENDS = {"cuda": Backend("cuda", _start_cuda), "vgpu": Backend("vgpu", _start_vgpu)}


@functools.cache
def open_device(name: str) -> Device:
    """The device `"cuda"`, `"vgpu"`, or either with an ordinal, as in `"cuda:1"`."""
    parts = re.fullmatch(r"(\w+)(?::([0-9]+))?", name)
    if not parts or parts[1] not in _BACKENDS:
        raise DeviceError(f"{name!r} is not a GPU; those are named cuda, cuda:N, vgpu and vgpu:N")
    return _BACKENDS[parts[1]].device(int(parts[2] or 0))


@functools.cache
def cuda_available() -> bool:
    """Whether there is an NVIDIA GPU that soac can use."""
    try:
        return _start_cuda()[0] > 0
    except DeviceError:
        return False


def synchronize() -> None:
    """Wait for every call so far. If any failed and nobody has been told, raise the earliest failure, once."""
    devices = [device for backend in _BACKENDS.values() for device in backend.opened.copy().values()]
    for device in devices:
        device.lane.synchronize()
    if faults := [fault for device in devices for fault in device.ledger.collect()]:
        error = faults[0].report()
        if len(faults) > 1:
            error.add_note(f"later calls that failed too: {len(faults) - 1}")
        raise error
