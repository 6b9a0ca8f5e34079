"""What a `for` statement runs over, as a count and a function of the step's number."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from soac.ir.frozen import frozen
from soac.ir.spans import Span, exact_span
from soac.ir.types import I64, Atom, Const, const
from soac.tracing.calls import call, item
from soac.tracing.locations import located
from soac.tracing.trace import current, op
from soac.tracing.tracer import ScalarTracer, Tracer
from soac.tracing.values import as_tracer, describe, holds_tracer, is_array, row, scalar

_INT64 = Span.of(I64)


@frozen
class Items:
    count: Atom
    """There are none if it is negative."""
    at: Callable[[Atom], object]
    plain: Callable[[], Any]
    """Gives the same as Python has it, for any other use."""
    is_reversible: bool = True
    lengths: tuple[Atom, ...] = ()
    """These must turn out equal, if the loop runs to its end."""

    def __iter__(self) -> Iterator[object]:
        items: Iterable[object] = self.plain()
        return iter(items)


def countable(value: object) -> Items | None:
    """The items of a range or an array."""
    if isinstance(value, Items):
        return value
    if isinstance(value, range) and all(abs(x) <= _INT64.high for x in (value.start, value.stop, value.step)):
        return _range(lambda: value, value.start, value.stop, value.step)
    if is_array(value):
        return Items(value.sizes[0], functools.partial(row, value), lambda: value)
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biufc":
        return _subscripted(value)
    return None


def counted(function: object, /, *args: object, **kwargs: object) -> object:
    """A call in the head of a `for` statement."""

    def plain() -> object:
        return call(function, *(x.plain() if isinstance(x, Items) else x for x in args), **kwargs)

    found = None
    if function is range and holds_tracer(args) and len(args) <= 3 and not kwargs:
        found = _range(plain, *((0, *args) if len(args) == 1 else args))
    elif function is reversed and len(args) == 1 and not kwargs:
        found = _reversed(plain, countable(args[0]))
    elif function is enumerate and args and len(args) + len(kwargs) <= 2 and kwargs.keys() <= {"start"}:
        found = _enumerate(plain, countable(args[0]), *args[1:], **kwargs)
    elif function is zip and args and kwargs.keys() <= {"strict"}:
        found = _zip(plain, args, **kwargs)
    return plain() if found is None else found


def _number(atom: Atom) -> object:
    return atom.value if isinstance(atom, Const) else ScalarTracer(atom, weak=True)


def _integer(value: object) -> Atom:
    x = as_tracer(value)
    if x.sizes or x.element.kind not in "biu":
        raise located(TypeError, f"{describe(value)} cannot be interpreted as an integer")
    return scalar(as_tracer(call(int, x)), I64)


def _subscripted(values: Sequence[object] | np.ndarray) -> Items:
    return Items(const(len(values)), lambda k: item(values, _number(k)), lambda: values)


def _range(plain: Callable[[], object], start: object, stop: object, step: object = 1) -> Items:
    trace = current()
    first, last, stride = map(_integer, (start, stop, step))
    trace.check(op("not_equal", stride, 0), ValueError, "the step of a range cannot be zero")
    forward = op("less", 0, stride)
    low, high = op("select", forward, first, last), op("select", forward, last, first)
    magnitude = op("select", forward, stride, op("subtract", 0, op("maximum", stride, -_INT64.high)))
    count = _distance(low, high)
    if magnitude != const(1):
        count = op("add", op("floor_divide", op("subtract", count, 1), magnitude), 1)

    def at(k: Atom) -> object:
        i = op("subtract", first, k) if stride == const(-1) else op("add", op("multiply", k, stride), first)
        least, most = trace.spans[low].low, trace.spans[high].high
        trace.narrow(i, Span(least + (trace.spans[stride].high < 0), most - (trace.spans[stride].low > 0)))
        return _number(i)

    return Items(count, at, plain)


def _distance(low: Atom, high: Atom) -> Atom:
    """`high - low`, or anything below 1 if that is."""
    trace = current()
    span = exact_span("subtract", [trace.spans[high], trace.spans[low]])
    if span and span.within(Span(_INT64.low + 1, _INT64.high)):
        return op("subtract", high, low)
    if low == const(0):
        return op("maximum", high, 0)
    distance = op("subtract", op("maximum", high, low), low)
    if not span or span.high > _INT64.high:
        trace.check(op("less_equal", 0, distance), OverflowError, "a range from {} to {} is too long", low, high)
    return distance


def _reversed(plain: Callable[[], object], items: Items | None) -> Items | None:
    if items is None or not items.is_reversible:
        return None

    def at(k: Atom) -> object:
        position = op("subtract", op("subtract", items.count, 1), k)
        current().narrow(position, Span(0, _INT64.high))
        return items.at(position)

    return Items(items.count, at, plain, is_reversible=False)


def _enumerate(plain: Callable[[], object], items: Items | None, start: object = 0) -> Items | None:
    if items is None:
        return None
    first: Any = _number(_integer(start))
    return replace(items, at=lambda k: (_number(k) + first, items.at(k)), plain=plain, is_reversible=False)


def _zip(plain: Callable[[], object], sources: Iterable[object], strict: object = False) -> Items | None:
    found = [(x, countable(x)) for x in sources]
    at_run_time = any(items and not isinstance(items.count, Const) for _, items in found)
    parts = [_subscripted(x) if at_run_time and isinstance(x, tuple | list) else items for x, items in found]
    known = [x for x in parts if x is not None and not x.lengths]
    if len(known) < len(parts) or isinstance(strict, Tracer):
        return None
    count = functools.reduce(functools.partial(op, "minimum"), (x.count for x in known))
    lengths = tuple(op("maximum", x.count, 0) for x in known) if strict else ()
    return Items(count, lambda k: tuple(x.at(k) for x in known), plain, False, lengths)
