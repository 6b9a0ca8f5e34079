"""Subscripts. Integers and slices make a view; integer arrays gather into a new array."""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from soac import trees
from soac.ir.frozen import frozen
from soac.ir.types import I64, TRUE, U64, Atom, Const, const
from soac.rules.shapes import broadcast, integer
from soac.tracing.branches import branch
from soac.tracing.locations import located, refusal
from soac.tracing.loops import prefer_constant
from soac.tracing.sizes import ONE, ZERO
from soac.tracing.table import rule
from soac.tracing.trace import current, op
from soac.tracing.tracer import Part, ScalarTracer, Tracer
from soac.tracing.values import (
    WEAK_TYPES,
    as_ndarray,
    as_tracer,
    copied,
    describe,
    is_ndarray,
    is_numeric,
    require,
    scalar,
)

_SHORT = 8
"""A sequence of numbers up to this length is indexed by branches, and a longer one becomes a table in memory."""

_FAR = 2**62
"""A constant bound of a slice is clamped to this, which leaves its meaning and keeps sums in range."""


def checked(index: Atom, size: Atom, axis: int) -> Atom:
    """An index of any integer type as a position from the start."""
    trace = current()
    position = trace.cast(index, I64)
    if trace.spans[index].low < 0:
        position = op("select", op("less", position, 0), op("add", position, size), position)
    if trace.bounds_check:
        inside = op("bitwise_and", op("less_equal", 0, position), op("less", position, size))
        trace.check(inside, IndexError, f"index {{}} is out of bounds for axis {axis} with size {{}}", index, size)
    return position


@frozen
class _Bound:
    """`base + offset`, kept apart so that `x[1:]` and `x[:-1]` get the very same size."""

    base: Atom = ZERO
    offset: int = 0

    def minus(self, other: "_Bound") -> Atom:
        base = ZERO if self.base == other.base else op("subtract", self.base, other.base)
        return op("add", base, self.offset - other.offset)


def _bounds(start: Atom | None, stop: Atom | None, size: Atom) -> tuple[_Bound, _Bound]:
    """A start that is not below 0 and a stop that is not above `size`. If they cross, the slice is empty."""

    def from_end(x: Atom) -> Atom:
        return op("maximum", op("add", x, size), 0)

    if start is None or (isinstance(start, Const) and start.value >= 0):
        first = _Bound(ZERO, start.value if start else 0)
    else:
        first = _Bound(op("select", op("less", start, 0), from_end(start), start))
    if stop is None or (isinstance(stop, Const) and stop.value < 0):
        return first, _Bound(size, stop.value if stop else 0)
    return first, _Bound(op("select", op("less", stop, 0), from_end(stop), op("minimum", stop, size)))


def _slice(key: slice, size: Atom) -> tuple[Atom, Callable[[Atom], Atom]]:
    """The length of a slice, and where each of its elements lies. A negative step is a slice of the reversed axis."""
    given = key.step if isinstance(key.step, Tracer) else 1 if key.step is None else operator.index(key.step)
    require(given != 0, ValueError, "slice step cannot be zero")
    step = integer(given if isinstance(given, Tracer) else max(-_FAR, min(given, _FAR)), "a slice's step")
    step = op("maximum", op("minimum", step, _FAR), -_FAR)
    ascends, stride = op("less", 0, step), op("maximum", op("maximum", step, op("subtract", 0, step)), 1)

    def mirrored(x: Atom, end: Atom) -> Atom:
        return x if ascends == TRUE else op("select", ascends, x, op("subtract", end, x))

    def bound(value: object) -> Atom | None:
        if value is None:
            return None
        atom = integer(max(-_FAR // 2, min(value, _FAR // 2)) if isinstance(value, int) else value, "a slice's bound")
        return mirrored(atom, const(-1))

    first, last = _bounds(bound(key.start), bound(key.stop), size)
    start, reach = op("add", first.base, first.offset), op("maximum", last.minus(first), 0)
    end = op("subtract", size, 1)
    length = op("floor_divide", op("add", reach, op("subtract", stride, 1)), stride)
    return length, lambda i: mirrored(op("add", op("multiply", i, stride), start), end)


def _subscripts(key: object, rank: int) -> list[Tracer | slice | None]:
    """One entry for each axis of the array, and `None` for each new one."""

    def entry(part: object) -> Tracer | slice | None:
        if part is None or isinstance(part, slice):
            return part
        x = as_tracer(np.zeros(0, int) if isinstance(part, list) and not part else part)
        if x.element.kind == "b":
            raise refusal(
                "indexing by a mask is not supported", "use np.where, or soac.scatter with indices from a scan"
            )
        if x.element.kind not in "iu":
            raise located(IndexError, f"an index must be an integer, not {describe(part)}")
        return x

    parts = list(key) if isinstance(key, tuple) else [key]
    dots = [position for position, part in enumerate(parts) if part is ...]
    used = sum(part is not None and part is not ... for part in parts)
    if used > rank or len(dots) > 1:
        message = f"too many indices: the array has {rank} dimensions, but {used} were indexed"
        raise located(IndexError, "an index can only have a single ellipsis" if len(dots) > 1 else message)
    gap = dots[0] if dots else len(parts)
    return [*map(entry, parts[:gap]), *[slice(None)] * (rank - used), *map(entry, parts[gap + 1 :])]


def is_basic(key: object) -> bool:
    """Whether a subscript has no mask and no array of indices in it."""
    parts = key if isinstance(key, tuple) else (key,)
    values = [part for part in parts if not (part is None or part is ... or isinstance(part, slice))]
    return all(is_numeric(x) and not as_tracer(x).sizes and as_tracer(x).element.kind != "b" for x in values)


def view(x: Tracer, key: object) -> Part:
    """The elements that a subscript picks."""
    parts = _subscripts(key, x.ndim)
    arrays = [part for part in parts if isinstance(part, Tracer) and part.sizes]
    spread = iter(views := broadcast(arrays) if arrays else [])
    gathered = views[0].sizes if views else ()
    sizes: list[Atom] = []
    readers: list[Callable[[Sequence[Atom], Sequence[Atom]], Atom]] = []
    for part in parts:
        if part is None:
            sizes.append(ONE)
        else:
            part = next(spread) if isinstance(part, Tracer) and part.sizes else part
            readers.append(_reader(part, x.sizes[len(readers)], len(readers), sizes))
    at = _place_of_gathered(key, parts) if gathered else 0

    def place(index: Sequence[Atom]) -> list[Atom]:
        plain, picked = [*index[:at], *index[at + len(gathered) :]], index[at : at + len(gathered)]
        return [reader(plain, picked) for reader in readers]

    return Part(x, [*sizes[:at], *gathered, *sizes[at:]], place, key)


def _index_array(x: Tracer, key: object) -> Tracer:
    picked = view(x, key)
    if not (picked.sizes or any(part is ... for part in trees.leaves(key))):
        return ScalarTracer(picked.read(()))
    # Even a 0-d array as an index makes a copy, as does any subscript of a scalar.
    is_view = is_ndarray(x) and is_basic(key) and not any(map(is_ndarray, trees.leaves(key)))
    return picked if is_view else as_ndarray(copied(picked))


def _reader(
    part: Tracer | slice, size: Atom, axis: int, sizes: list[Atom]
) -> Callable[[Sequence[Atom], Sequence[Atom]], Atom]:
    """The position on one axis, from the indices of the plain axes and the gathered ones. A slice adds to `sizes`."""
    if isinstance(part, slice):
        own, (length, position) = len(sizes), _slice(part, size)
        sizes.append(length)
        return lambda plain, _: position(plain[own])
    if part.sizes:
        return lambda _, picked: checked(part.read(picked), size, axis)
    fixed = checked(scalar(part, part.element), size, axis)
    return lambda *_: fixed


def _place_of_gathered(key: object, parts: Sequence[object]) -> int:
    """The gathered axes stand where their subscripts did if those are side by side, and else come first."""
    written = key if isinstance(key, tuple) else [key]
    places = [k for k, part in enumerate(written) if not (part is None or part is ... or isinstance(part, slice))]
    together = places[-1] - places[0] == len(places) - 1
    return next(k for k, part in enumerate(parts) if isinstance(part, Tracer)) if together else 0


def _index_sequence(items: Sequence[object], key: Tracer) -> object:
    if key.sizes or key.element.kind not in "biu":
        raise located(TypeError, f"{type(items).__name__} indices must be integers, not {describe(key)}")
    index = scalar(key, U64 if key.element is U64 else I64)
    position = checked(index, const(len(items)), 0)
    if not items:
        raise located(IndexError, f"{type(items).__name__} index out of range")
    if key.weak and len(set(map(describe, items))) > 1 and not isinstance(position, Const):
        prefer_constant(f"a {type(items).__name__} of unlike things is indexed by a run-time value")
    if len(items) > _SHORT and not any(isinstance(x, Tracer | np.ndarray) or not is_numeric(x) for x in items):
        element = as_tracer(items).read([position])
        return ScalarTracer(element, weak=all(type(x) in WEAK_TYPES for x in items) and element.type is not U64)

    def pick(low: int, high: int) -> object:
        if (middle := (low + high) // 2) == low:
            return items[low]
        return branch(ScalarTracer(op("less", position, middle)), lambda: pick(low, middle), lambda: pick(middle, high))

    return pick(0, len(items))


@rule(operator.getitem)
def _getitem(value: object, key: object, /) -> object:
    if isinstance(value, Tracer | np.ndarray):
        if isinstance(value, Tracer) and value.weak:
            raise located(TypeError, f"{describe(value)} is not subscriptable")
        return _index_array(as_tracer(value), key)
    if isinstance(value, tuple | list | range | bytes) and isinstance(key, Tracer):
        return _index_sequence(value if trees.children(value) is not None else tuple(value), key)
    return NotImplemented
