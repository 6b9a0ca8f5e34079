"""DLPack capsules, made and read by NumPy.

NumPy handles capsules of host memory only, but never touches the memory while it does. So it is shown device memory
under the host's label. The arrays involved must not leave this module: printing one would read the device's addresses.
"""

import ctypes
from typing import Any, Protocol, TypeAlias

import numpy as np

from soac.ir.frozen import frozen

Place: TypeAlias = tuple[int, int]
"""DLPack's device type, and the device's ordinal."""

HOST, CUDA, PINNED = 1, 2, 3

_PLACE_OFFSET = 8
"""Where a `DLManagedTensor` holds its device, after the data pointer."""

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Producer(Protocol):
    """An array of any library that speaks DLPack."""

    def __dlpack__(self, *, stream: Any = None) -> object: ...

    def __dlpack_device__(self) -> Place: ...


@frozen
class Tensor:
    """Memory that lives as long as `owner`. Strides are in bytes."""

    owner: object
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    __repr__ = object.__repr__  # The owner's would read a GPU's memory from the host.

    @property
    def __array_interface__(self) -> dict[str, object]:
        # NumPy takes a null pointer for a request to use the buffer protocol.
        data = (self.address or self.dtype.itemsize, False)
        return {"version": 3, "data": data, "shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}


@frozen
class _OnHost:
    capsule: object

    def __dlpack__(self, **_: object) -> Any:
        return _label(self.capsule, (HOST, 0))

    def __dlpack_device__(self) -> Place:
        return HOST, 0


def _label(capsule: object, place: Place) -> object:
    (ctypes.c_int32 * 2).from_address(_capsule_pointer(capsule, b"dltensor") + _PLACE_OFFSET)[:] = list(place)
    return capsule


def pack(tensor: Tensor, place: Place) -> object:
    """A capsule that keeps the tensor's owner alive until its consumer lets go."""
    return _label(np.asarray(tensor).__dlpack__(), place)


def unpack(capsule: object) -> Tensor:
    """Consume a capsule."""
    array = np.from_dlpack(_OnHost(capsule))
    return Tensor(array, array.ctypes.data, array.shape, array.strides, array.dtype)
