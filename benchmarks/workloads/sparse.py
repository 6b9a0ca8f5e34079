"""Irregular data in compressed rows, and the ways in which the peers hold it and share it out."""

import warnings
from types import ModuleType

import numpy as np
from numpy.random import Generator

from benchmarks.workloads.base import Array, Values
from benchmarks.workloads.loops import serial

MEAN_DEGREE = 16
_EXPONENT = 2.5
"""The share of vertices with degree `d` falls as `d ** -_EXPONENT`, as on the web."""


def power_law(rng: Generator, vertices: int, count: int) -> Values:
    """Some vertices, of which a few come very often. Vertex 0 comes most often, and the next are strewn about."""
    ranks = (vertices * rng.random(count) ** ((_EXPONENT - 1) / (_EXPONENT - 2))).astype(np.int32)
    return np.append(0, 1 + rng.permutation(vertices - 1)).astype(np.int32)[ranks]


def offsets_of(lengths: Values) -> Values:
    return np.append(0, lengths.cumsum()).astype(np.int32)


def graph(rng: Generator, edges: int, *, directed: bool) -> tuple[Values, Values]:
    """The offsets and the sorted neighbours of a power-law graph. Edges that are drawn twice count once."""
    vertices = max(2, edges // MEAN_DEGREE)
    if directed:
        rows, columns = power_law(rng, vertices, edges), power_law(rng, vertices, edges)
    else:
        rows = power_law(rng, vertices, edges // 2 * 2)
        columns = rows[::-1]
    pairs = np.sort(rows.astype(np.int64) << 32 | columns)
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return offsets_of(np.bincount(pairs >> 32, minlength=vertices)), pairs.astype(np.int32)


def row_of_each(offsets: Array) -> Values:
    """The row of each element, by which a library with no compressed format finds it."""
    lengths = np.diff(np.asarray(offsets))
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)


def exact_sums(offsets: Values, xs: Values) -> Values:
    """Of each row, in double precision."""
    return np.bincount(row_of_each(offsets), xs, len(offsets) - 1)


def sums_by_reduceat(offsets: Values, xs: Values) -> Values:
    """`reduceat` gives an empty row its neighbour's first element, and refuses one at the end."""
    sums = np.zeros(len(offsets) - 1, xs.dtype)
    starts = offsets[: np.searchsorted(offsets, len(xs))]
    np.add.reduceat(xs, starts, out=sums[: len(starts)])
    sums *= offsets[1:] > offsets[:-1]
    return sums


def one_for_each_row(offsets: Values, *_: Values) -> tuple[Values, ...]:
    return (np.empty(len(offsets) - 1, np.float32),)


@serial
def balanced_bounds(offsets: Values, part: int, parts: int) -> tuple[int, int]:
    """The rows of one of some parts that hold equally many elements."""
    first = np.searchsorted(offsets, np.int64(offsets[-1]) * part // parts)
    end = np.searchsorted(offsets, np.int64(offsets[-1]) * (part + 1) // parts)
    return int(first), int(end) if part < parts - 1 else len(offsets) - 1


def square_matrix(sparse: ModuleType, offsets: Array, columns: Array, values: Array) -> Array:
    """In SciPy's `sparse` module, or in CuPy's."""
    return sparse.csr_matrix((values, columns, offsets), shape=(len(offsets) - 1,) * 2)


def torch_matrix(offsets: Array, columns: Array, values: Array) -> Array:
    import torch

    with warnings.catch_warnings(action="ignore"):  # It warns that the format is in beta.
        return torch.sparse_csr_tensor(offsets, columns, values, (len(offsets) - 1,) * 2)


def with_jax_rows(offsets: Array, *others: Array) -> tuple[Array, ...]:
    """The inputs, with the row of each element after the offsets."""
    import jax

    return offsets, jax.device_put(row_of_each(offsets)), *others


def jax_sums(rows: Array, xs: Array, count: int) -> Array:
    import jax

    return jax.ops.segment_sum(xs, rows, count, indices_are_sorted=True, mode="promise_in_bounds")


def jax_take(xs: Array, indices: Array) -> Array:
    return xs.at[indices.astype(np.uint32)].get(mode="promise_in_bounds")
