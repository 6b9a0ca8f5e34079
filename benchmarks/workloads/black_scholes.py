"""The prices of European calls and puts: a map that is bound by its logarithm, exponentials and divisions."""

import functools
import math
from collections.abc import Callable
from types import ModuleType

import numpy as np
from numba import prange
from numpy.random import Generator

from benchmarks.workloads.base import Array, Forms, Values, Workload
from benchmarks.workloads.loops import Filling, f32, parallel, serial

RATE, VOLATILITY = 0.02, 0.3
DRIFT = RATE + VOLATILITY**2 / 2
# Abramowitz and Stegun, 26.2.17, with the normal density's factor multiplied in.
P = 0.2316419
B1, B2, B3, B4, B5 = (
    b / math.sqrt(2 * math.pi) for b in (0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429)
)
_BLOCK = 1 << 14


def by_polynomial(xp: ModuleType, d: Array) -> Array:
    k = 1 / (1 + P * xp.abs(d))
    tail = xp.exp(-0.5 * d * d) * k * (B1 + k * (B2 + k * (B3 + k * (B4 + k * B5))))
    return xp.where(d > 0, 1 - tail, tail)


def prices(
    xp: ModuleType, cdf: Callable[[ModuleType, Array], Array], spot: Array, strike: Array, years: Array
) -> Array:
    """In any library whose module `xp` spells its functions as NumPy does. The put follows from the call by parity."""
    spread = VOLATILITY * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + DRIFT * years) / spread
    discounted = strike * xp.exp(-RATE * years)
    call = spot * cdf(xp, d1) - discounted * cdf(xp, d1 - spread)
    return call, call - spot + discounted


def _both_ways(xp: ModuleType, erf: Callable[[Array], Array]) -> Forms:
    def by_erf(_: ModuleType, d: Array) -> Array:
        return 0.5 + 0.5 * erf(d * 0.5**0.5)

    return {
        "polynomial": lambda spot, strike, years: prices(xp, by_polynomial, spot, strike, years),
        "erf": lambda spot, strike, years: prices(xp, by_erf, spot, strike, years),
    }


def _in_blocks(*inputs: Values, dtype: type[np.floating] = f32) -> tuple[Values, Values]:
    """The temporaries of a block stay in the cache."""
    call, put = np.empty_like(inputs[0], dtype), np.empty_like(inputs[0], dtype)
    for start in range(0, len(call), _BLOCK):
        block = slice(start, start + _BLOCK)
        call[block], put[block] = prices(np, by_polynomial, *(x[block].astype(dtype, copy=False) for x in inputs))
    return call, put


@serial
def _cdf(d: Array) -> Array:
    k = f32(1) / (f32(1) + f32(P) * abs(d))
    tail = np.exp(f32(-0.5) * d * d) * k * (f32(B1) + k * (f32(B2) + k * (f32(B3) + k * (f32(B4) + k * f32(B5)))))
    return f32(1) - tail if d > 0 else tail


def _loop(spot: Values, strike: Values, years: Values, call: Values, put: Values) -> tuple[Values, Values]:
    for i in prange(len(spot)):
        spread = f32(VOLATILITY) * np.sqrt(years[i])
        d1 = (np.log(spot[i] / strike[i]) + f32(DRIFT) * years[i]) / spread
        discounted = strike[i] * np.exp(f32(-RATE) * years[i])
        price = spot[i] * _cdf(d1) - discounted * _cdf(d1 - spread)
        call[i], put[i] = price, price - spot[i] + discounted
    return call, put


def _two_results(*inputs: Values) -> tuple[Values, ...]:
    return np.empty_like(inputs[0]), np.empty_like(inputs[0])


_serial_loop, _parallel_loop = serial(_loop), parallel(_loop)


class BlackScholes(Workload):
    name, kind, devices, tolerance = "black-scholes", "map", ("cpu",), 1e-5

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """Prices near enough to each other that no tail is a subnormal number."""
        return tuple(rng.uniform(low, high, n).astype(f32) for low, high in ((25, 100), (25, 100), (0.25, 10)))

    def reference(self, *inputs: Values) -> object:
        return _in_blocks(*inputs, dtype=np.float64)

    def soac(self) -> Forms:
        return {"polynomial": lambda spot, strike, years: prices(np, by_polynomial, spot, strike, years)}

    def numpy(self) -> Forms:
        return {"blocks": _in_blocks}

    def numexpr(self) -> Forms:
        import numexpr

        # A literal with a point would make the expression float64.
        numbers = {"r": RATE, "v": VOLATILITY, "drift": DRIFT, "p": P, "half": 0.5}
        numbers |= {"b1": B1, "b2": B2, "b3": B3, "b4": B4, "b5": B5}
        evaluate = functools.partial(numexpr.evaluate, global_dict={name: f32(x) for name, x in numbers.items()})

        def cdf(d: Values) -> Array:
            k = evaluate("1 / (1 + p * abs(d))", {"d": d})
            tail = "exp(-half * d * d) * k * (b1 + k * (b2 + k * (b3 + k * (b4 + k * b5))))"
            return evaluate(f"half + copysign(half - {tail}, d)", {"d": d, "k": k}, out=k)

        def staged(spot: Values, strike: Values, years: Values) -> tuple[Values, Values]:
            known = {"s": spot, "x": strike, "t": years}
            known["d1"] = evaluate("(log(s / x) + drift * t) / (v * sqrt(t))", known)
            known["n1"], known["n2"] = cdf(known["d1"]), cdf(evaluate("d1 - v * sqrt(t)", known))
            known["paid"] = evaluate("x * exp(-r * t)", known, out=known["d1"])
            known["call"] = evaluate("s * n1 - paid * n2", known, out=known["n1"])
            return known["call"], evaluate("call - s + paid", known, out=known["n2"])

        return {"staged": staged}

    def numba_serial(self) -> Forms:
        return {"loop": Filling(_serial_loop, _two_results)}

    def numba_parallel(self) -> Forms:
        return {"loop": Filling(_parallel_loop, _two_results)}

    def jax(self) -> Forms:
        import jax

        return _both_ways(jax.numpy, jax.lax.erf)

    def torch_eager(self) -> Forms:
        return {"erf": self.torch_compile()["erf"]}

    def torch_compile(self) -> Forms:
        import torch

        return _both_ways(torch, torch.erf)
