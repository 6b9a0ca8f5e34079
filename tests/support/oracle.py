"""Compare a compiled function with the same function as plain Python."""

import numpy as np
import pytest
from compare import same

import soac
from soac.ir import Scalar

DTYPES = [scalar.dtype for scalar in Scalar]


def agrees(function, *args, rtol=0.0, **kwargs):
    """The same result, or the same built-in exception. `function` may be jitted already, to be compiled only once."""
    jitted = function if isinstance(function, soac.Jitted) else soac.jit(function)
    try:
        with np.errstate(all="ignore"):
            want = jitted.py_func(*args, **kwargs)
    except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
        builtin = next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins")
        with pytest.raises(builtin):
            jitted(*args, **kwargs)
    else:
        same(jitted(*args, **kwargs), want, rtol)


def refused(function, *args, match):
    """The error with which a function is refused, which must name a line of the file that defines it."""
    with pytest.raises(soac.CompileError, match=match) as caught:
        soac.jit(function).lower(*args)
    assert caught.value.location.file == function.__code__.co_filename
    return caught.value


def awkward(dtype):
    """Values of a type that lie at the edges of its operations."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = {0, 1, 2, 7, 40, -1, -2, -7, limits.min, limits.max}
        return np.array(sorted(x for x in values if limits.min <= x <= limits.max), dtype)
    if dtype.kind == "f":
        return np.array([0.0, -0.0, 0.5, 1, -1, 2.5, -7.25, 1000, np.inf, -np.inf, np.nan], dtype)
    return np.array([0, 1, -2.5, 1j, 0.5 - 3j, -1 + 0.25j], dtype)
