"""Run a function and see what it launched."""

import numpy as np

import soac


def launched(f, *args):
    """The results on the current device, as NumPy arrays, and the launches that made them."""
    args = [soac.to_device(x) if isinstance(x, np.ndarray) else x for x in args]
    with soac.profile() as profile:
        results = f(*args)
        soac.synchronize()
    return tuple(map(np.asarray, results)) if isinstance(results, tuple) else np.asarray(results), profile.launches


def counted(f, *args):
    """The same on the virtual GPU, whose launches have counters."""
    with soac.device("vgpu"):
        return launched(f, *args)


def kinds(launches):
    return [launch.kind for launch in launches]


def spills(lowered, launches):
    """The bytes that the kernels of some launches spill."""
    names = {launch.kernel for launch in launches}
    return [kernel.spill_bytes for kernel in lowered.kernels if kernel.name in names]
