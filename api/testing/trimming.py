"""Shrink a failing input further, by cutting rows out of it.

Hypothesis shortens an array only from its end, and cannot move the cells that matter in two arrays at once.
"""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from soac.ir.types import Var, shape_of

Arguments = tuple[Any, ...]

_SECONDS = 3


def trimmed(
    params: Sequence[Var], args: Arguments, fault: str, fault_in: Callable[[Arguments], str | None]
) -> tuple[Arguments, str]:
    """Along each named size, drop ever shorter stretches so long as a fault remains.

    They are first dropped from the end alone, which takes few tries.
    """
    deadline = time.monotonic() + _SECONDS
    lengths = {x: args[k].shape[axis] for k, param in enumerate(params) for axis, x in enumerate(shape_of(param))}
    for anywhere, size in itertools.product((False, True), lengths):
        stretch = lengths[size] // 2 if isinstance(size, Var) else 0
        while stretch:
            stop = lengths[size]
            while stretch <= stop and (anywhere or stop == lengths[size]) and time.monotonic() < deadline:
                shorter = _without(params, args, size, slice(stop - stretch, stop))
                if found := fault_in(shorter):
                    args, fault, lengths[size] = shorter, found, lengths[size] - stretch
                stop -= stretch
            stretch //= 2
    return args, fault


def _without(params: Sequence[Var], args: Arguments, size: object, rows: slice) -> Arguments:
    cut = list(args)
    for k, param in enumerate(params):
        for axis, x in enumerate(shape_of(param)):
            if x == size:
                cut[k] = np.delete(cut[k], rows, axis)
    return tuple(cut)
