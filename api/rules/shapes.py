"""Sizes that the user gives, and broadcasting."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from soac.ir.spans import SIZE, Span
from soac.ir.types import FALSE, I64, TRUE, Atom, Const, Var, const
from soac.tracing.layouts import laid_like
from soac.tracing.locations import located, refusal
from soac.tracing.sizes import DERIVED, ONE, ZERO, check_room, host_differences, unify
from soac.tracing.trace import current, op
from soac.tracing.tracer import Tracer, View
from soac.tracing.values import as_tracer, describe, row, scalar, tabulate

_MISMATCH = "operands could not be broadcast together: an axis has sizes {} and {}"


def integer(value: object, what: str) -> Atom:
    x = as_tracer(value)
    if x.sizes or x.element.kind not in "iu":
        raise located(TypeError, f"{what} must be an integer, not {describe(value)}")
    return scalar(x, I64)


def listed(values: object) -> list[Any]:
    """The items of an argument that may be one number or several, such as a shape."""
    if isinstance(values, Tracer) and values.sizes and not isinstance(values.sizes[0], Const):
        # The length decides a rank, so the program is specialised on it.
        guards, name = current().guards, current().guard_name(values.sizes[0])
        if name is None:
            raise refusal("the length of this array decides a rank, so it must be known", "give a tuple")
        length: Any = guards.evaluate(name)
        guards.require_constant(name, length)
        return [row(values, const(k)) for k in range(length)]
    is_several = isinstance(values, tuple | list | range) or getattr(values, "ndim", 0) > 0
    return list(values) if is_several and isinstance(values, Iterable) else [values]


def product(sizes: Sequence[Atom]) -> Atom:
    """The number of elements along some axes of an array."""
    trace = current()
    check_room(*sizes)
    total: Atom = ONE
    for size in sizes:
        if isinstance(total := op("multiply", total, size), Var) and not trace.spans[total].within(SIZE):
            trace.spans[total] = SIZE
    return total


def flat_index(index: Sequence[Atom], sizes: Sequence[Atom]) -> Atom:
    """The position of an element in C order."""
    position: Atom = ZERO
    for i, size in zip(index, sizes, strict=True):
        position = op("add", op("multiply", position, size), i)
    return position


def split_index(position: Atom, sizes: Sequence[Atom]) -> list[Atom]:
    """The inverse of `flat_index`."""
    index = []
    for size in sizes[:0:-1]:
        index.append(op("remainder", position, size))
        position = op("floor_divide", position, size)
    return [position, *index[::-1]][: len(sizes)]


def sizes_of(shape: object) -> tuple[Atom, ...]:
    """The sizes in an integer or a sequence of them, checked not to be negative."""
    trace, sizes = current(), []
    for value in listed(shape):
        size = integer(value, "a size")
        trace.check(op("less_equal", 0, size), ValueError, "a size cannot be negative, but is {}", size)
        trace.narrow(size, Span(0, Span.of(I64).high))
        # The size may leave this scope, and its check will not.
        sizes.append(op("maximum", size, 0))
    return tuple(sizes)


def shape_for(shape: object) -> tuple[Atom, ...]:
    """The sizes of a new array."""
    trace, sizes = current(), sizes_of(shape)
    is_derived = any(isinstance(x, Var) for x in sizes) and all(trace.spans[x].high < DERIVED for x in sizes)
    if not is_derived:
        check_room(*sizes)
    return sizes


class _Axis(NamedTuple):
    """The size of an axis of a result, and for each operand whether it is stretched from size 1."""

    size: Atom
    stretched: tuple[Atom, Atom]


def _meet(a: Atom, b: Atom) -> _Axis:
    """Broadcast two sizes. Where a guard can tell which of them is 1, the program is specialised on that."""
    trace = current()
    if a == b or ONE in (a, b):
        return _Axis(b if a == ONE else a, (TRUE if a == ONE else FALSE, TRUE if b == ONE else FALSE))
    if not (trace.is_on_host(a) and trace.is_on_host(b)):
        return _meet_at_run_time(a, b)
    first, second = trace.guard_name(a), trace.guard_name(b)
    if first and second and trace.guards.decide(f"{first} != {second} and ({first} == 1 or {second} == 1)"):
        is_first = trace.guards.decide(f"{first} == 1")
        trace.check(op("equal", a if is_first else b, 1), ValueError, _MISMATCH, a, b)
        return _Axis(b, (TRUE, FALSE)) if is_first else _Axis(a, (FALSE, TRUE))
    trace.check(op("equal", a, b), ValueError, _MISMATCH, a, b)
    return _Axis(b if isinstance(b, Const) else a, (FALSE, FALSE))


def _meet_at_run_time(a: Atom, b: Atom) -> _Axis:
    """A choice at each index is slow, so it is left only for a size that may really be stretched."""
    trace = current()
    if unify(a, b):
        return _Axis(a, (FALSE, FALSE))
    if (pairs := host_differences(a, b)) and not all(trace.guard_name(x) for pair in pairs for x in pair):
        # With no data, as on the host, arrays that look alike are taken to be equally long.
        trace.check(op("equal", a, b), ValueError, _MISMATCH, a, b)
        return _Axis(a, (FALSE, FALSE))
    first, second = _is_one(a), _is_one(b)
    trace.check(op("bitwise_or", op("equal", a, b), op("bitwise_or", first, second)), ValueError, _MISMATCH, a, b)
    return _Axis(b if second == FALSE else op("select", first, b, a), (first, second))


def _is_one(size: Atom) -> Atom:
    trace = current()
    name = trace.guard_name(size)
    return FALSE if name and not trace.guards.decide(f"{name} == 1") else op("equal", size, 1)


def _stretch(x: Tracer, sizes: Sequence[Atom], stretched: Sequence[Atom]) -> Tracer:
    def at(index: Sequence[Atom]) -> Atom:
        own = index[len(sizes) - x.ndim :]
        return x.read([op("select", flag, ZERO, i) for flag, i in zip(stretched, own, strict=True)])

    return View(x.element, sizes, at)


def broadcast(operands: Sequence[Tracer]) -> list[Tracer]:
    """Views of the operands that all have one shape."""
    rank = max(x.ndim for x in operands)
    sizes: list[Atom] = [ONE] * rank
    stretched: list[dict[int, Atom]] = []
    for x in operands:
        mine = {}
        for axis, size in enumerate(x.sizes, rank - x.ndim):
            sizes[axis], (earlier, mine[axis]) = _meet(sizes[axis], size)
            for flags in stretched:
                if axis in flags:
                    flags[axis] = op("bitwise_or", flags[axis], earlier)
        stretched.append(mine)
    return [_stretch(x, sizes, list(flags.values())) for x, flags in zip(operands, stretched, strict=True)]


def broadcast_to(x: Tracer, sizes: Sequence[Atom]) -> Tracer:
    if x.ndim > len(sizes):
        raise located(ValueError, f"{describe(x)} cannot be broadcast to {len(sizes)} dimensions")
    view, _ = broadcast([x, View(x.element, sizes, x.read)])
    for found, wanted in zip(view.sizes, sizes, strict=True):
        current().check(op("equal", found, wanted), ValueError, "size {} cannot be broadcast to {}", found, wanted)
    return View(x.element, sizes, view.read)


def elementwise(function: Callable[..., Sequence[Atom]], operands: Sequence[Tracer]) -> list[Tracer]:
    """Apply a function of scalars across broadcast operands."""
    views = broadcast(operands)
    results = tabulate(views[0].sizes, lambda index: function(*(x.read(index) for x in views)))
    return [laid_like(x, operands) for x in results]
