"""The selective scan of a state-space model: a scan, inside a loop over states, inside a map over channels.

Usage: python examples/selective_scan.py [LENGTH]
"""

import sys
from typing import Any

import numpy as np

import soac


def compose(f: Any, g: Any) -> Any:
    """The step `h -> h * f[0] + f[1]`, and then the step `g`."""
    return f[0] * g[0], f[1] * g[0] + g[1]


@soac.jit
def selective_scan(x: Any, dt: Any, a: Any, b: Any, c: Any) -> Any:
    """In each channel, `h[t] = exp(dt[t] * a) * h[t - 1] + dt[t] * x[t] * b[:, t]` and `y[t] = c[:, t] @ h[t]`.

    `x`, `dt` and `y` are channels by times, `a` is channels by states, and `b` and `c` are states by times.
    """

    def channel(x: Any, dt: Any, a: Any) -> Any:
        y = np.zeros_like(x)
        for state in range(len(a)):
            _, h = soac.scan(compose, (1, 0), (np.exp(dt * a[state]), dt * x * b[state]))
            y += c[state] * h
        return y

    return soac.map(channel, x, dt, a)


def selective_scan_in_numpy(x: Any, dt: Any, a: Any, b: Any, c: Any) -> Any:
    h, y = np.zeros(a.shape), np.empty(x.shape)
    for t in range(x.shape[1]):
        h = np.exp(dt[:, t, None] * a) * h + (dt[:, t] * x[:, t])[:, None] * b[:, t]
        y[:, t] = h @ c[:, t]
    return y


def main(length: int = 2048, channels: int = 64, states: int = 16) -> None:
    rng = np.random.default_rng(0)
    x, dt = rng.standard_normal((channels, length), np.float32), rng.random((channels, length), np.float32) / 10
    a, (b, c) = -rng.random((channels, states), np.float32), rng.standard_normal((2, states, length), np.float32)

    np.testing.assert_allclose(selective_scan(x, dt, a, b, c), selective_scan_in_numpy(x, dt, a, b, c), atol=1e-3)
    print(f"Scanned {channels} channels of {states} states over {length:,} times.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
