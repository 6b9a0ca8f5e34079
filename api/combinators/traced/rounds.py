"""Reductions and scans by any operator on rows: a loop of rounds, each a map over pairs of neighbours.

The rounds follow a balanced tree, in place. So n rows take about n applications of the operator for a reduction and 2n
for a scan, in order, and in a number of rounds that grows as log n. The neutral element is one more row, at the start.
"""

from dataclasses import replace

import numpy as np

from soac.combinators.backend import Fields, Operator, Value
from soac.combinators.traced import nodes
from soac.combinators.traced.nodes import as_size, either, length, rows_at

_CHUNK = 16
"""A reduction folds this many rows one after another, before its first round."""

_MOST_ROUNDS = 62


def _row(op: Operator, arrays: Fields, i: Value) -> Fields:
    return either(i == 0, lambda: nodes.neutral(op), lambda: rows_at(arrays, i - 1))


def _round(op: Operator, rows: Fields, first: Value, gap: Value, *, into_left: bool = False) -> Fields:
    """Combine the pairs of rows that lie `gap` apart, from `first` on, each into one of its two places."""
    pairs = [as_size(np.maximum(length(rows[0]) - first + gap - 1, 0) // (2 * gap))]

    def pair(i: Value) -> Fields:
        left = first + 2 * gap * i
        return op.combine(rows_at(rows, left), rows_at(rows, left + gap))

    places = nodes.tabulate(pairs, lambda i: [first + 2 * gap * i + (0 if into_left else gap)])
    return nodes.write_rows(rows, places, nodes.tabulate(pairs, pair))


def reduce(op: Operator, arrays: Fields) -> Fields:
    n = length(arrays[0])

    def chunk(i: Value) -> Fields:
        start = i * _CHUNK
        steps = np.minimum(n - start, _CHUNK - 1)
        return nodes.repeat(steps, _row(op, arrays, start), lambda k, *x: op.combine(x, rows_at(arrays, start + k)))

    def up(_: Value, gap: Value, *rows: Value) -> Fields:
        return 2 * gap < length(rows[0]), 2 * gap, *_round(op, rows, 0, gap, into_left=True)

    _, *rows = nodes.loop(_MOST_ROUNDS, [1, *nodes.tabulate([as_size(n // _CHUNK + 1)], chunk)], up)
    return nodes.tabulate((), lambda: rows_at(rows, 0))


def scan(op: Operator, arrays: Fields, exclusive: bool = False, reverse: bool = False) -> Fields:
    n = length(arrays[0])
    if reverse:
        (backwards,) = nodes.tabulate([as_size(n)], lambda i: [n - 1 - i])
        swapped = replace(op, combine=lambda left, right: op.combine(right, left))
        folds = scan(swapped, [nodes.taken(x, backwards) for x in arrays], exclusive)
        return nodes.tabulate((), lambda: [nodes.taken(x, backwards) for x in folds])

    def up(_: Value, gap: Value, *rows: Value) -> Fields:
        return 4 * gap <= n + 1, 2 * gap, *_round(op, rows, gap - 1, gap)

    def down(_: Value, span: Value, *rows: Value) -> Fields:
        return span > 2, span // 2, *_round(op, rows, span - 1, span // 2)

    state = nodes.loop(_MOST_ROUNDS, [1, *nodes.tabulate([as_size(n + 1)], lambda i: _row(op, arrays, i))], up)
    _, *rows = nodes.loop(_MOST_ROUNDS, state, down)
    return nodes.tabulate((), lambda: [nodes.window(x, 0 if exclusive else 1, n) for x in rows])
