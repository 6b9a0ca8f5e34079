"""The combinators as plain loops: the `python` device, against which the others are judged."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from soac import trees
from soac.combinators.backend import Fields, NoElements, Operator, Value
from soac.devices import check_array
from soac.ir.ops import Values, apply_cast
from soac.ir.types import Scalar
from soac.tracing.locations import located, refusal
from soac.tracing.values import describe, is_numeric, is_weak, promoted


def _column(items: Sequence[Value]) -> Values:
    """One type whichever branch made each item."""
    kinds = {(type(x), getattr(x, "dtype", None), np.shape(x)): x for x in items}.values()
    if not all(map(is_numeric, kinds)) or len({np.shape(x) for x in kinds}) > 1:
        found = " and ".join(map(describe, kinds))
        raise refusal(f"the function returns {found}, which cannot be the elements of an array")
    dtype = promoted(*(0 if type(x) is int else x for x in kinds)).dtype
    return np.array(items, dtype)


def _tree(op: Operator, items: Sequence[Fields]) -> Fields:
    """Combine in order, by halves, which keeps a sum of floats accurate."""
    half = len(items) // 2
    return op.combine(_tree(op, items[:half]), _tree(op, items[half:])) if half else items[0]


class Loops:
    def value(self, x: object) -> Value:
        if check_array(x):
            return np.asarray(x, Scalar.of(x.dtype).dtype)[()]
        if not is_numeric(x):
            raise located(TypeError, f"expected a number or an array, not {describe(x)}")
        return x

    def cast(self, x: Value, to: Scalar) -> Value:
        if type(x) is to.dtype.type:
            return x
        return to.dtype.type(x) if is_weak(x) else apply_cast(np.asarray(x), to)[()]

    def call(self, function: object, *args: object) -> object:
        if not callable(function):
            raise located(TypeError, f"{describe(function)} is not callable")
        return function(*args)

    def element(self, array: Values, i: Value) -> Value:
        return array[i]

    def tabulate(self, shape: Fields, function: Callable[..., object]) -> object:
        results = [function(*index) for index in itertools.product(*map(self.indices, shape))]
        if not results:
            raise NoElements
        rows = []
        for result in results:
            if (row := trees.matching_leaves(result, results[0])) is None:
                raise refusal(f"the function returns {describe(results[0])} and also {describe(result)}")
            rows.append(row)
        columns = map(_column, zip(*rows, strict=True))
        return trees.with_leaves(results[0], (x.reshape((*shape, *x.shape[1:]))[()] for x in columns))

    def indices(self, n: Value) -> Values:
        return np.arange(n, dtype=np.int64)

    def full(self, shape: Fields, x: Value) -> Values:
        return np.full(tuple(shape), x, promoted(x).dtype)

    def reduce(self, op: Operator, arrays: Fields) -> Fields:
        items: list[Fields] = list(zip(*arrays, strict=True))
        if items and any(x.dtype.kind in "fc" for x in arrays):
            items = [_tree(op, items)]
        total = op.neutral
        for item in items:
            total = op.combine(total, item)
        return total

    def scan(self, op: Operator, arrays: Fields, exclusive: bool, reverse: bool) -> Fields:
        order = slice(None, None, -1 if reverse else 1)
        folds = [op.neutral]
        for item in list(zip(*arrays, strict=True))[order]:
            folds.append(op.combine(item, folds[-1]) if reverse else op.combine(folds[-1], item))
        folds = (folds[:-1] if exclusive else folds[1:])[order]
        return [np.array([fold[k] for fold in folds], x.dtype) for k, x in enumerate(arrays)]

    def update(self, dest: Fields, op: Operator | None, indices: Fields, values: Fields) -> Fields:
        bins = [x.copy() for x in dest]
        items = zip(*(np.broadcast_to(x, indices[0].shape) for x in values), strict=True)
        for index, item in zip(zip(*indices, strict=True), items, strict=True):
            if all(0 <= i < size for i, size in zip(index, bins[0].shape, strict=True)):
                new = item if op is None else op.combine([x[index] for x in bins], item)
                for x, value in zip(bins, new, strict=True):
                    x[index] = value
        return bins
