"""Check a call's arguments against a program's parameters."""

from collections.abc import Sequence

import numpy as np

from soac.ir.nodes import Program
from soac.ir.ops import Values
from soac.ir.printer import show_type
from soac.ir.types import Const, Scalar, Var, element_of, shape_of

_WEAK_KINDS: dict[type, str] = {bool: "biufc", int: "iufc", float: "fc", complex: "c"}


def bind_arguments(program: Program, args: Sequence[object]) -> dict[Var, Values]:
    """The value of each size and parameter, in native byte order; a scalar is a 0-d array.

    A wrong count, element type or rank is a `TypeError`, and sizes that disagree are a `ValueError`.
    """
    if len(args) != len(program.params):
        raise TypeError(f"{program.name} takes {len(program.params)} arguments, not {len(args)}")
    bound: dict[Var, Values] = {}
    for param, arg in zip(program.params, args, strict=True):
        wanted = f"argument {param.name} of {program.name} must be {show_type(param.type)}"
        element, shape = element_of(param), shape_of(param)
        value = _as_array(arg, element)
        if value.dtype.newbyteorder("=") != element.dtype or value.ndim != len(shape):
            raise TypeError(f"{wanted}, but has dtype {value.dtype.name} and shape {value.shape}")
        for size, found in zip(shape, value.shape, strict=True):
            known = size.value if isinstance(size, Const) else bound.setdefault(size, np.asarray(found, np.int64))
            if found != known:
                where = f" where {size.name} is {known}" if isinstance(size, Var) else ""
                raise ValueError(f"{wanted}{where}, but has shape {value.shape}")
        bound[param] = value.astype(element.dtype, copy=False)
    return bound


def _as_array(arg: object, element: Scalar) -> Values:
    """A Python scalar is weakly typed: it takes the parameter's type unless that is of a lower kind."""
    return np.asarray(arg, element.dtype if element.kind in _WEAK_KINDS.get(type(arg), "") else None)
