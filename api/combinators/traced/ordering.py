"""Filters and sorts. Scalars travel through the node itself, and rows are fetched afterwards by their indices."""

from collections.abc import Callable, Sequence

import numpy as np

from soac.combinators.backend import Fields, Value
from soac.combinators.traced import nodes
from soac.combinators.traced.nodes import length, taken
from soac.ir.nodes import Filter, Sort
from soac.tracing.values import copied


def _moved(arrays: Fields, move: Callable[[Fields], Fields]) -> Fields:
    """Do to any arrays what `move` does to 1-d ones."""
    if all(x.ndim == 1 for x in arrays):
        return move(arrays)
    indices, *scalars = move([nodes.iota(length(arrays[0])), *(x for x in arrays if x.ndim == 1)])
    return [scalars.pop(0) if x.ndim == 1 else copied(taken(x, indices)) for x in arrays]


def filter(flags: Value, arrays: Fields) -> Fields:
    def move(vectors: Fields) -> Fields:
        return nodes.emit(Filter(*nodes.reading([flags, *vectors])))[1:]

    return _moved(arrays, move)


def sort(keys: Fields, arrays: Fields, descending: bool) -> Fields:
    """Several keys take one stable sort each, from the last to the first. All but the first move only indices."""
    first, *others = [part for key in keys for part in _real_parts(key)]
    if first.ndim == 1 and not others:
        return _moved(arrays, lambda vectors: _sorted(first, vectors, descending))
    order = nodes.iota(length(first))
    for key in reversed([first, *others]):
        order = _refined(order, key, descending)
    return [copied(taken(x, order)) for x in arrays]


def _real_parts(key: Value) -> Sequence[Value]:
    """As in NumPy, a complex number that has a NaN in it comes after all those that have none."""
    return (np.isnan(key), key.real, key.imag) if key.element.kind == "c" and key.ndim == 1 else (key,)


def _sorted(key: Value, vectors: Fields, descending: bool) -> Fields:
    others = [x for x in vectors if x is not key]
    keys, *moved = nodes.emit(Sort(*nodes.reading([key, *others]), descending))
    return [keys if x is key else moved.pop(0) for x in vectors]


def _refined(order: Value, key: Value, descending: bool) -> Value:
    """Indices in the order of their keys, and where those are equal, in the order that they had."""
    if key.ndim == 1:
        for part in reversed(_real_parts(key)):
            (order,) = _sorted(taken(part, order), [order], descending)
        return order

    def step(k: Value, order: Value) -> Fields:
        column = nodes.integer(columns - 1 - k)
        cells = nodes.view(key, [key.sizes[0], *key.sizes[2:]], lambda index: [index[0], column, *index[1:]])
        return [_refined(order, cells, descending)]

    columns = length(nodes.at(key, 0))
    return nodes.repeat(columns, [order], step)[0]
