"""How far apart numbers are."""

import functools
import math
from typing import Any

import numpy as np

from soac.combinators.backend import Value


def is_float(x: Value) -> bool:
    """Complex numbers count too."""
    return x.dtype.kind in "fc"


def distance(x: Value, y: Value) -> Value:
    """For each cell. NaN is NaN, and the zeros are equal. Integers that differ at all are infinitely far apart."""
    with np.errstate(all="ignore"):
        same = (x == y) | ((x != x) & (y != y))
        if not is_float(x):
            return np.where(same, 0, np.inf)
        gap = abs(np.subtract(x, y, dtype=np.result_type(x, np.float64)))
        return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


@functools.cache
def _grain(dtype: np.dtype[Any]) -> tuple[float, float, complex]:
    """The relative gap between floats, the least gap, and the direction in which to move one."""
    info = np.finfo(dtype)
    return float(info.eps), float(info.smallest_subnormal), 1 + 1j if dtype.kind == "c" else 1


def ulp(x: Value) -> float:
    """The gap from a scalar to the next, or up to twice that."""
    relative, least, _ = _grain(x.dtype)
    return max(float(abs(x)) * relative, least)


def nudged(x: Value, steps: Value) -> Value:
    """Floats moved by some ulp of their magnitudes. Zero and what is not finite stay."""
    if x.ndim:
        return np.array(list(map(nudged, x, steps)), x.dtype).reshape(x.shape)
    return x + ulp(x) * int(steps) * _grain(x.dtype)[2] if 0 < abs(x) < math.inf else x
