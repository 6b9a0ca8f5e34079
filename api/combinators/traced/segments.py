"""Runs of elements of unequal lengths: folding them, and making them."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from soac.combinators.backend import Fields, Operator, Runs, Value
from soac.combinators.checks import check_segment, check_total
from soac.combinators.traced import nodes, ordering, rounds
from soac.combinators.traced.nodes import as_size, at, either, length, rows_at
from soac.ir.spans import SIZE
from soac.ir.types import I64, U32, U64
from soac.tracing.values import as_tracer, cast

Scan: TypeAlias = Callable[[Operator, Fields], Fields]


def scan(
    plain: Scan, op: Operator, flags: Value, arrays: Fields, start: Callable[[Value], Fields] | None = None
) -> Fields:
    """A plain scan of flags and values, in which a flag hides all that came before it.

    The segment that begins at `i` starts from `start(i)`, or else from the neutral element.
    """

    def begun(i: Value) -> Fields:
        row = rows_at(arrays, i)
        return either(at(flags, i), lambda: op.combine(start(i) if start else nodes.neutral(op), row), lambda: row)

    def combine(left: Fields, right: Fields) -> Fields:
        return left[0] | right[0], *either(right[0], lambda: right[1:], lambda: op.combine(left[1:], right[1:]))

    flagged = Operator(combine, [as_tracer(np.False_), *op.neutral], [(), *op.shapes])
    return plain(flagged, [flags, *nodes.tabulate(arrays[0].sizes[:1], begun)])[1:]


def bounds(offsets: Value, first: Value, last: Value, n: Value) -> tuple[Value, Value]:
    """The start and the size of what lies between two offsets, checked against an array's length."""
    low, high = at(offsets, first), at(offsets, last)
    check_segment(low, high, n)
    start: Value = cast(low, I64)
    return start, cast(high, I64) - start


def reduce_rows(op: Operator, offsets: Value, arrays: Fields) -> Fields:
    """By an operator that mixes columns: the last fold in each segment of a scan."""
    n, count = length(arrays[0]), length(offsets) - 1
    base, used = bounds(offsets, 0, count, n)
    starts, sizes = nodes.tabulate([as_size(count)], lambda i: bounds(offsets, i, i + 1, n))
    (blank,) = nodes.tabulate([as_size(used)], lambda _: [False])
    (flags,) = nodes.update([blank], None, [starts - base], [as_tracer(True)])
    folds = scan(rounds.scan, op, flags, [nodes.window(x, base, used) for x in arrays])

    def last(i: Value) -> Fields:
        end = at(starts, i) + at(sizes, i) - base
        # The check that would end the program may not have run yet, if it is another segment's.
        is_inside = (at(sizes, i) > 0) & (end > 0) & (end <= used)
        return either(is_inside, lambda: rows_at(folds, end - 1), lambda: nodes.neutral(op))

    return nodes.tabulate([as_size(count)], last)


def hist_rows(dest: Fields, op: Operator, indices: Fields, rows: Fields) -> Fields:
    """By any operator: sort the values by their bins, scan each bin's from what it holds, and write back the last."""
    n = length(indices[0])
    (inside,) = nodes.tabulate([as_size(n)], lambda i: [is_inside(rows_at(indices, i), dest[0])])
    order, *bins = ordering.filter(inside, [nodes.iota(n), *indices])
    order, *bins = ordering.sort(bins, [order, *bins], False)
    count = length(order)

    def is_edge(i: Value) -> Value:
        before, after = rows_at(bins, np.maximum(i - 1, 0)), rows_at(bins, np.minimum(i, count - 1))
        edge = (i == 0) | (i == count)
        for a, b in zip(before, after, strict=True):
            edge = edge | (a != b)
        return edge

    flags, places = nodes.tabulate(
        [as_size(count)], lambda i: [is_edge(i), np.where(is_edge(i + 1), at(bins[0], i), -1)]
    )
    values = [nodes.taken(x, order) for x in rows]
    folds = scan(rounds.scan, op, flags, values, lambda i: rows_at(dest, *rows_at(bins, i)))
    return nodes.write_rows(dest, [places, *bins[1:]], folds)


def is_inside(index: Fields, array: Value) -> Value:
    """Whether an index of an array's first axes is in bounds."""
    inside = True
    for i, size in zip(index, array.shape, strict=False):
        inside = inside & (i >= 0) & (i < size)
    return inside


def spread(sizes: Value) -> Runs:
    """Each run that is not empty marks its first place with its index, and a running maximum carries that along.

    So each output costs the same, whatever the sizes. Their sum saturates, so that it cannot wrap around.
    """
    n, beyond, zero = length(sizes), SIZE.high + 1, as_tracer(np.int64(0))
    adding = Operator(lambda a, b: [np.minimum(a[0] + b[0], beyond)], [zero], [()], True)
    wide: Value = cast(sizes, U64)
    (ends,) = nodes.scan(adding, [np.minimum(wide, beyond).astype(np.int64)])

    def start(i: Value) -> Value:
        return np.where(i > 0, at(ends, np.maximum(i - 1, 0)), 0)

    (total,) = either(n > 0, lambda: [at(ends, n - 1)], lambda: [zero])
    check_total(total)
    firsts = nodes.tabulate([as_size(n)], lambda i: [np.where(start(i) < at(ends, i), start(i), -1)])
    blank = as_tracer(np.uint32(0))
    marks = nodes.update(nodes.tabulate([as_size(total)], lambda _: [blank]), None, firsts, [cast(nodes.iota(n), U32)])
    (owners,) = nodes.scan(Operator(lambda a, b: [np.maximum(a[0], b[0])], [blank], [()], True), marks)

    def locate(j: Value) -> Fields:
        owner = cast(at(owners, j), I64)
        return owner, j - start(owner)

    return total, locate
