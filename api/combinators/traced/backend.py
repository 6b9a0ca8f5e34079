"""The backend that adds to the trace. It picks, for each part of an operator, the code that can apply it."""

from collections.abc import Callable, Sequence

import numpy as np

from soac import trees
from soac.combinators.backend import Fields, Give, Operator, Runs, Value
from soac.combinators.traced import nodes, ordering, rounds, segments
from soac.combinators.traced.nodes import as_size, at, either, integer, length, rows_at
from soac.combinators.traced.parts import Part, by_columns, by_parts
from soac.ir import nodes as ir
from soac.ir.types import Scalar
from soac.rules.arrays import full
from soac.tracing import calls, values
from soac.tracing.failures import Raised
from soac.tracing.locations import refusal
from soac.tracing.tracer import Tracer
from soac.tracing.values import as_tracer, describe, is_numeric


def _column(arrays: Fields, column: Fields) -> Fields:
    """One cell of each row. An array of scalars is its own column."""
    cell = list(map(integer, column))
    return [nodes.view(x, x.sizes[:1], lambda index: [*index, *cell]) for x in arrays]


def _each_column(part: Part, arrays: Fields, fold: Callable[[Operator, Fields], Fields]) -> Fields:
    """Fold each column by itself. If that gives arrays, their axis comes before the columns' in the result."""
    rank = len(part.shape)
    folds = nodes.tabulate(part.shape, lambda *column: fold(part.at(*column), _column(part.of(arrays), column)))
    if not rank or folds[0].ndim == rank:
        return folds
    sizes = [folds[0].sizes[-1], *part.shape]
    return nodes.tabulate(sizes, lambda i, *column: rows_at(folds, *column, i))


def _fold(op: Operator, arrays: Fields, on_scalars: segments.Scan, on_rows: segments.Scan) -> Fields:
    def fold(part: Part) -> Fields:
        if part.mixes_columns:
            return on_rows(part.op, part.of(arrays))
        return by_columns(part, lambda part: _each_column(part, arrays, on_scalars))

    return by_parts(op, fold)


def _scatter_rows(dest: Fields, indices: Fields, rows: Fields) -> Fields:
    """A row must win whole, so one writer is elected for each place first."""
    n, bins = length(indices[0]), dest[0].sizes[: len(indices)]
    (winners,) = nodes.update(nodes.tabulate(bins, lambda *_: [-1]), None, indices, [nodes.iota(n)])

    def place(i: Value) -> Fields:
        index = rows_at(indices, i)
        (winner,) = either(segments.is_inside(index, winners), lambda: [at(winners, *index)], lambda: [-1])
        return [np.where(winner == i, index[0], -1)]

    return nodes.write_rows(dest, [*nodes.tabulate([as_size(n)], place), *indices[1:]], rows)


def _give_cells(sizes: Sequence[Value], index: Fields, rows: Fields) -> Fields:
    """Give each cell of some rows, which have these sizes, to its place after `index`."""
    if not sizes:
        return nodes.emit(ir.Give(tuple(nodes.atoms(index)), tuple(nodes.atoms(rows))))
    return nodes.repeat(sizes[0], [], lambda k: _give_cells(sizes[1:], [*index, k], rows_at(rows, k)))


class Traced:
    def value(self, x: object) -> Tracer:
        return as_tracer(x)

    def cast(self, x: Tracer, to: Scalar) -> Tracer:
        return x if x.element is to and not x.weak else values.copied(values.cast(x, to))

    def call(self, function: object, *args: object) -> object:
        try:
            return calls.call(function, *args)
        except Raised:
            raise refusal("the function raises on every path, so its result has no type") from None

    def element(self, array: Tracer, i: Tracer) -> Tracer:
        return values.row(array, i.read(()))

    def tabulate(self, shape: Fields, function: Callable[..., object]) -> object:
        outline: list[object] = []

        def build(*index: Value) -> Fields:
            outline.append(result := function(*index))
            if not all(map(is_numeric, trees.leaves(result))):
                raise refusal(f"the function returns {describe(result)}, which cannot be the elements of an array")
            return trees.leaves(result)

        arrays = nodes.tabulate(list(map(as_size, shape)), build)
        return trees.with_leaves(outline[0], arrays)

    def indices(self, n: object) -> Value:
        return nodes.iota(n)

    def full(self, shape: Fields, x: Tracer) -> Tracer:
        return full(tuple(shape), x)

    def reduce(self, op: Operator, arrays: Fields) -> Fields:
        return _fold(op, arrays, nodes.reduce, rounds.reduce)

    def scan(self, op: Operator, arrays: Fields, exclusive: bool, reverse: bool) -> Fields:
        return _fold(
            op,
            arrays,
            lambda op, columns: nodes.scan(op, columns, exclusive, reverse),
            lambda op, rows: rounds.scan(op, rows, exclusive, reverse),
        )

    def segmented_scan(self, op: Operator, flags: Value, arrays: Fields) -> Fields:
        return _fold(
            op,
            arrays,
            lambda op, columns: segments.scan(nodes.scan, op, flags, columns),
            lambda op, rows: segments.scan(rounds.scan, op, flags, rows),
        )

    def segmented_reduce(self, op: Operator, offsets: Value, arrays: Fields) -> Fields:
        n, count = length(arrays[0]), length(offsets) - 1

        def each_segment(part: Part) -> Fields:
            def segment(i: Value, *column: Value) -> Fields:
                start, size = segments.bounds(offsets, i, i + 1, n)
                cells = _column(part.of(arrays), column)
                return nodes.reduce(part.at(*column), [nodes.window(x, start, size) for x in cells])

            return nodes.tabulate([as_size(count), *part.shape], segment)

        def fold(part: Part) -> Fields:
            if part.mixes_columns:
                return segments.reduce_rows(part.op, offsets, part.of(arrays))
            return by_columns(part, each_segment)

        def check_lone_offset() -> Fields:
            segments.bounds(offsets, 0, 0, n)
            return []

        either(count == 0, check_lone_offset, list)
        return by_parts(op, fold)

    def update(self, dest: Fields, op: Operator | None, indices: Fields, values: Fields) -> Fields:
        n, axes = indices[0].sizes[0], len(indices)
        rows = [nodes.shaped(x, [n, *array.sizes[axes:]]) for x, array in zip(values, dest, strict=True)]
        if op is None:
            has_rows = any(x.ndim > axes for x in dest)
            return _scatter_rows(dest, indices, rows) if has_rows else nodes.update(dest, None, indices, rows)

        def fold(part: Part) -> Fields:
            if scalar_op := part.for_any_column():
                return nodes.update(part.of(dest), scalar_op, indices, part.of(rows))
            return segments.hist_rows(part.of(dest), part.op, indices, part.of(rows))

        return by_parts(op, fold)

    def accumulate(self, dest: Fields, op: Operator, n: Value, step: Callable[[Value, Give], None]) -> Fields:
        def fold(part: Part) -> Fields:
            if (scalar_op := part.for_any_column()) is None:
                help = "give a scalar as ne, and an operator that treats each cell alike; or use soac.reduce_by_index"
                raise refusal("accumulate cannot apply this operator to whole rows", help)
            arrays, sizes = part.of(dest), (integer(n),)

            def give(index: Fields, values: Fields) -> None:
                _give_cells(arrays[0].shape[len(index) :], index, part.of(values))

            def build(i: Value) -> Fields:
                step(i, give)
                return []

            bins = nodes.variables(arrays)
            return nodes.emit(ir.Accumulate(sizes, nodes.body(sizes, build), bins, nodes.monoid(scalar_op)))

        return by_parts(op, fold)

    def filter(self, flags: Value, arrays: Fields) -> Fields:
        return ordering.filter(flags, arrays)

    def sort(self, keys: Fields, arrays: Fields, descending: bool) -> Fields:
        return ordering.sort(keys, arrays, descending)

    def spread(self, sizes: Value) -> Runs:
        return segments.spread(sizes)
