"""The `python` device: the function itself, untouched, with the same conventions at its boundary."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar

import numpy as np

from soac import trees
from soac.devices import PYTHON, HostArray, check_array, device
from soac.ir.spans import Span
from soac.ir.types import I64
from soac.parameters import Parameters
from soac.runtime import DeviceArray
from soac.tracing.values import WEAK_TYPES

RUNNING: ContextVar[bool] = ContextVar("running on the python device", default=False)


def run_plainly(parameters: Parameters, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    """The call of a jitted function. One that another makes is an ordinary call, as it is inlined elsewhere."""
    if RUNNING.get():
        args, kwargs = parameters.conform(args, kwargs)
        return parameters.function(*args, **kwargs)
    for leaf in parameters.dynamic(args, kwargs):
        if type(leaf) is int and not Span(leaf, leaf).within(Span.of(I64)):
            raise OverflowError(f"the argument {leaf} does not fit int64")
    arrays = [leaf for leaf in trees.leaves((args, kwargs)) if check_array(leaf)]
    if resident := any(isinstance(x, DeviceArray) for x in arrays):
        args = [trees.map_leaves(_import, x) for x in args]
        kwargs = {key: trees.map_leaves(_import, x) for key, x in kwargs.items()}
    token = RUNNING.set(True)
    try:
        with device(PYTHON), np.errstate(all="ignore"):
            result = run_plainly(parameters, args, kwargs)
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
    array = np.asarray(leaf)
    return HostArray(array, PYTHON) if resident else array if array.ndim else array[()]
