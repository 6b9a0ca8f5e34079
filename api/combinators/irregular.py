"""The combinators whose results have a size, an order or a grouping that depends on the data.

A predicate, a key or a size goes through an ordinary map first, so that it may hold combinators. Fusion joins the two.
"""

from soac import trees
from soac.combinators.backend import MOST_RUNS, Backend, Fields, Function, Runs, Value
from soac.combinators.calling import backend, combinator
from soac.combinators.checks import arrays_in, check_callable, common_length, elements_at, rank, size, vector
from soac.combinators.elements import operands
from soac.ir.types import BOOL
from soac.tracing.locations import refusal
from soac.tracing.values import describe, is_numeric, require


def _each(on: Backend, function: Function, xs: object) -> object:
    n, at = elements_at(on, [xs], "xs")
    return on.tabulate([n], lambda i: function(*at(i)))


def _flags(on: Backend, pred: Function, xs: object) -> Value:
    def holds(x: object) -> Value:
        if not is_numeric(answer := on.call(pred, x)) or rank(answer):
            raise refusal(f"the predicate returns {describe(answer)}, not a truth value")
        return on.cast(on.value(answer), BOOL)

    return _each(on, holds, xs)


@combinator
def filter(pred: Function, xs: object) -> object:
    """The elements for which `pred` holds, in their order."""
    on = backend()
    check_callable(pred, "soac.filter(pred, xs)")
    return trees.with_leaves(xs, on.filter(_flags(on, pred, xs), arrays_in(on, xs, "xs")))


@combinator
def partition(pred: Function, xs: object) -> object:
    """The elements for which `pred` holds, and the others, each in their order."""
    on = backend()
    check_callable(pred, "soac.partition(pred, xs)")
    flags, arrays = _flags(on, pred, xs), arrays_in(on, xs, "xs")
    return tuple(trees.with_leaves(xs, on.filter(side, arrays)) for side in (flags, ~flags))


def _keys(on: Backend, keys: object, what: str) -> Fields:
    arrays = arrays_in(on, keys, what)
    common_length(arrays)
    return arrays


@combinator
def sort(xs: object, *, key: Function | None = None, descending: bool = False) -> object:
    """The elements in the order of their keys, and of their places where the keys are equal.

    Tuples, rows and complex numbers are compared part by part. NaN is the largest, and the two zeros are equal.
    """
    on = backend()
    keys = arrays = _keys(on, xs, "xs")
    if key is not None:
        check_callable(key, "soac.sort(xs, key=function)")
        keys = _keys(on, _each(on, lambda x: on.call(key, x), xs), "the keys")
    return trees.with_leaves(xs, on.sort(keys, arrays, bool(descending)))


@combinator
def argsort(keys: object, *, descending: bool = False) -> object:
    """The int64 indices that put `keys` in the order of `sort`."""
    on = backend()
    arrays = _keys(on, keys, "keys")
    return on.sort(arrays, [on.indices(arrays[0].shape[0])], bool(descending))[0]


@combinator
def segmented_scan(op: Function, ne: object, flags: object, xs: object) -> object:
    """A scan that starts again from `ne` at each element whose flag is true."""
    on = backend()
    (elements, arrays), starts = operands(on, xs), vector(on, flags, "flags")
    common_length([starts, *arrays])
    return elements.narrowed(on.segmented_scan(elements.operator(op, ne, False), on.cast(starts, BOOL), arrays))


@combinator
def segmented_reduce(op: Function, ne: object, offsets: object, xs: object) -> object:
    """The reduction of `xs[offsets[i]:offsets[i + 1]]` for each `i`. An empty segment gives `ne`."""
    on = backend()
    (elements, arrays), bounds = operands(on, xs), vector(on, offsets, "offsets")
    if bounds.dtype.kind not in "iu":
        raise refusal(f"offsets must hold integers, not {bounds.dtype.name}", "convert with offsets.astype(np.int64)")
    count = bounds.shape[0]
    require(count > 0, ValueError, "there must be one more offset than segments, but there are {}", count)
    return elements.narrowed(on.segmented_reduce(elements.operator(op, ne, False), bounds, arrays))


def _spread(on: Backend, function: Function, xs: object) -> Runs:
    return on.spread(_each(on, lambda x: size(on, on.call(function, x), "a size"), xs))


@combinator
def expand(size: Function, get: Function, xs: object) -> object:
    """`get(x, k)` for each element `x` and each `k < size(x)`, one after another. `k` is an int64."""
    on = backend()
    for function in size, get:
        check_callable(function, "soac.expand(size, get, xs)")
    n, at = elements_at(on, [xs], "xs")
    require(n <= MOST_RUNS, OverflowError, f"expand takes at most {MOST_RUNS} elements, not {{}}", n)
    total, locate = _spread(on, size, xs)

    def result(place: Value) -> object:
        owner, k = locate(place)
        return on.call(get, *at(owner), k)

    return on.tabulate([total], result)
