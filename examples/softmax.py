"""The softmax of each row: two reductions inside a map. One function serves long rows and short ones.

Usage: python examples/softmax.py [ELEMENTS]
"""

import math
import sys
from typing import Any

import numpy as np

import soac


@soac.jit
def softmax(scores: Any) -> Any:
    def row(x: Any) -> Any:
        weights = np.exp(x - soac.reduce(np.maximum, -np.inf, x))
        return weights * (1 / soac.reduce(np.add, 0, weights))

    return soac.map(row, scores)


def softmax_in_numpy(scores: Any) -> Any:
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def main(elements: int = 2**20) -> None:
    rng = np.random.default_rng(0)
    for width in 2, math.isqrt(elements), elements:
        scores = rng.normal(size=(elements // width, width)).astype(np.float32)
        with soac.profile() as profile:
            weights = softmax(scores)
        np.testing.assert_allclose(weights, softmax_in_numpy(scores), rtol=1e-5)
        print(f"Scores of shape {scores.shape}:\n{profile}\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
