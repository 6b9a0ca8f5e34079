"""The Mandelbrot set: each pixel runs a loop of its own length.

Usage: python examples/mandelbrot.py [WIDTH]
"""

import sys
from typing import Any

import numpy as np

import soac


def escape_time(x: Any, y: Any, limit: Any) -> Any:
    real, imag, steps = x, y, np.int32(0)
    while steps < limit and real * real + imag * imag <= 4:
        real, imag = real * real - imag * imag + x, 2 * real * imag + y
        steps += 1
    return steps


@soac.jit
def mandelbrot(xs: Any, ys: Any, limit: Any) -> Any:
    """For each point of a grid, the steps that it stays within 2 of the origin, up to `limit`."""
    return soac.tabulate((len(ys), len(xs)), lambda i, j: escape_time(xs[j], ys[i], np.int32(limit)))


def mandelbrot_in_python(xs: Any, ys: Any, limit: int) -> Any:
    return np.array([[escape_time(x, y, limit) for x in xs] for y in ys])


def main(width: int = 100, limit: int = 60) -> None:
    xs, ys = np.linspace(-2, 0.6, width, dtype=np.float32), np.linspace(-1.1, 1.1, width // 3, dtype=np.float32)

    steps = mandelbrot(xs, ys, limit)
    np.testing.assert_array_equal(steps, mandelbrot_in_python(xs, ys, limit))
    shades = np.array(list(" .:-=+*#%@"))
    print(*map("".join, shades[steps * (len(shades) - 1) // limit]), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
