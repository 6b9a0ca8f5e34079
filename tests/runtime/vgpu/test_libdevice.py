"""NVIDIA's math library, as NVVM inlines it, uses most of the instruction set and has known answers."""

import math

import numpy as np
import pytest

from soac.runtime.vgpu import Module

UNARY = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "exp", "exp2", "expm1", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "sqrt", "cbrt", "rint", "floor")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "erf": np.vectorize(math.erf),
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
BINARY = {"pow": np.power, "atan2": np.arctan2, "hypot": np.hypot, "fmod": np.fmod, "fmin": np.fmin}


@pytest.mark.parametrize(("dtype", "suffix"), [(np.float32, "f"), (np.float64, "")])
def test_elementary_functions_are_within_their_bounds(rng, monkeypatch, dtype, suffix):
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)  # numba-cuda needs it, and NumPy 2.5 has none
    from numba import cuda, from_dtype, types
    from numba.cuda import libdevice

    edges = [0, -0.0, 1, -1, 1e5, -3e9, 1e22, 1e38, 1e-40, np.inf, -np.inf, np.nan]
    x = np.array([*edges, *rng.normal(size=500) * 10.0 ** rng.integers(-3, 3, 500)], dtype)
    y = rng.permutation(x)
    calls = [f"{name}{suffix}(x[i]{', y[i]' * (name in BINARY)})" for name in UNARY | BINARY]
    lines = [f"out[i + {row * len(x)}] = libdevice.{call}" for row, call in enumerate(calls)]
    namespace = {"cuda": cuda, "libdevice": libdevice}
    exec("\n    ".join(["def k(x, y, out):", "i = cuda.threadIdx.x", *lines]), namespace)
    pointer = types.CPointer(from_dtype(np.dtype(dtype)))
    ptx, _ = cuda.compile_ptx(namespace["k"], (pointer,) * 3, cc=(9, 0), abi_info={"abi_name": "k"})

    out = np.zeros((len(calls), len(x)), dtype)
    counters = Module(ptx).launch("k", 1, len(x), x, y, out)

    assert counters.bytes_read <= 2 * out.nbytes
    for got, (name, function) in zip(out, (UNARY | BINARY).items(), strict=True):
        with np.errstate(all="ignore"):
            expected = function(*[x.astype(float), y.astype(float)][: 1 + (name in BINARY)]).astype(dtype)
        limits = np.finfo(dtype)
        np.testing.assert_allclose(got, expected, rtol=4 * limits.eps, atol=4 * limits.smallest_subnormal, err_msg=name)
