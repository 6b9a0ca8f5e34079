"""The `python` device: the function itself, untouched, with the same conventions at its boundary."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar

import numpy as np

from soac import trees
from soac.devices import PYTHON, HostArray, check_array
from soac.runtime import DeviceArray
from soac.tracing.values import WEAK_TYPES

RUNNING: ContextVar[bool] = ContextVar("running on the python device", default=False)


def run_plainly(function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    arrays = [leaf for leaf in trees.leaves((args, kwargs)) if check_array(leaf)]
    resident = any(isinstance(x, DeviceArray) for x in arrays)
    if resident:
        args = [trees.map_leaves(_import, x) for x in args]
        kwargs = {key: trees.map_leaves(_import, x) for key, x in kwargs.items()}
    token = RUNNING.set(True)
    try:
        with np.errstate(all="ignore"):
            result = function(*args, **kwargs)
    finally:
        RUNNING.reset(token)
    return trees.map_leaves(lambda leaf: _export(leaf, resident), result)


def _import(leaf: object) -> object:
    return leaf.to_numpy() if isinstance(leaf, DeviceArray) else leaf


def _export(leaf: object, resident: bool) -> object:
    if type(leaf) in WEAK_TYPES:
        leaf = np.asarray(leaf, WEAK_TYPES[type(leaf)].dtype)
    if not isinstance(leaf, np.ndarray | np.number | np.bool_):
        return leaf
    return HostArray(np.asarray(leaf), PYTHON) if resident else leaf if leaf.ndim else leaf[()]
