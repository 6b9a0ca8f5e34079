"""NumPy arrays and scalars as a kernel's parameters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from soac.runtime.vgpu.memory import Memory
from soac.runtime.vgpu.ptx import Function, Variable

Argument = NDArray[np.generic] | np.generic


@contextmanager
def staged(kernel: Function, args: Sequence[Argument], memory: Memory) -> Iterator[bytes]:
    """Copy the arrays into `memory`, give the parameter slots, and copy the arrays back."""
    if len(args) != len(kernel.parameters):
        raise TypeError(f"{kernel.name} takes {len(kernel.parameters)} arguments, not {len(args)}")
    for position, (parameter, arg) in enumerate(zip(kernel.parameters, args, strict=True)):
        if problem := _mismatch(parameter, arg):
            raise TypeError(f"argument {position} of {kernel.name} {problem}")

    arrays = {position: _bytes(arg) for position, arg in enumerate(args) if isinstance(arg, np.ndarray)}
    addresses = _place(arrays, memory)
    for position, array in arrays.items():
        memory.view(addresses[position], len(array))[:] = array
    values = [np.uint64(addresses[position]) if position in arrays else arg for position, arg in enumerate(args)]
    yield b"".join(value.tobytes() + bytes(-value.nbytes % 8) for value in values)
    for position, array in arrays.items():
        if array.flags.writeable:
            array[:] = memory.view(addresses[position], len(array))


def _mismatch(parameter: Variable, arg: object) -> str | None:
    if not isinstance(arg, np.ndarray | np.generic):
        return f"is a {type(arg).__name__}: pass a NumPy array, or a NumPy scalar such as np.int32(1)"
    if not arg.flags.forc or arg.dtype.hasobject:
        return "must be contiguous and hold no Python objects"
    size = 8 if isinstance(arg, np.ndarray) else arg.nbytes
    return f"has {size} bytes, but the parameter has {parameter.size}" if size != parameter.size else None


def _bytes(array: NDArray[np.generic]) -> NDArray[np.uint8]:
    return array.reshape(-1, order="A").view(np.uint8)


def _place(arrays: dict[int, NDArray[np.uint8]], memory: Memory) -> dict[int, int]:
    """An address for each array. Arrays that overlap on the host overlap in the same way on the device."""
    starts = {position: array.ctypes.data for position, array in arrays.items()}
    waiting = sorted(arrays, key=starts.__getitem__)
    addresses = {}
    while waiting:
        cluster = [waiting.pop(0)]
        low = starts[cluster[0]]
        high = low + len(arrays[cluster[0]])
        while waiting and starts[waiting[0]] < high:
            cluster.append(waiting.pop(0))
            high = max(high, starts[cluster[-1]] + len(arrays[cluster[-1]]))
        base = memory.allocate(high - low)
        addresses.update({position: base + starts[position] - low for position in cluster})
    return addresses
