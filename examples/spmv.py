"""A sparse matrix times a vector. The work is shared out by entries, so a few long rows hold nothing up.

Usage: python examples/spmv.py [ROWS]
"""

import sys
from typing import Any

import numpy as np

import soac


@soac.jit
def spmv(offsets: Any, columns: Any, values: Any, x: Any) -> Any:
    """The matrix is in compressed sparse rows: SciPy calls its three arrays `indptr`, `indices` and `data`."""

    def row(low: Any, high: Any) -> Any:
        return soac.reduce(np.add, 0, values[low:high] * x[columns[low:high]])

    return soac.map(row, offsets[:-1], offsets[1:])


def spmv_in_numpy(offsets: Any, columns: Any, values: Any, x: Any) -> Any:
    lengths = np.diff(offsets)
    return np.bincount(np.repeat(np.arange(len(lengths)), lengths), values * x[columns], len(lengths))


def main(rows: int = 100_000) -> None:
    rng = np.random.default_rng(0)
    lengths = np.minimum(rng.zipf(2, rows) - 1, rows)
    offsets = np.append(0, lengths.cumsum())
    matrix = offsets, rng.integers(0, rows, offsets[-1], np.int32), rng.random(offsets[-1], np.float32)
    x = rng.random(rows, np.float32)

    np.testing.assert_allclose(spmv(*matrix, x), spmv_in_numpy(*matrix, x), rtol=1e-5)
    print(f"Multiplied {offsets[-1]:,} entries in {rows:,} rows, of which the longest has {lengths.max():,}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
