"""Sizes that are equal though their atoms are not, and sizes that must hold outside the scope that computes them."""

import math
from collections import Counter
from collections.abc import Sequence

from soac.ir.nodes import Apply, Body, Cast, If, Lambda
from soac.ir.spans import SIZE
from soac.ir.traverse import Rewriter
from soac.ir.types import I64, TRUE, Atom, Const, const, shape_of
from soac.tracing.trace import Scope, current, op

ZERO, ONE = const(0), const(1)
_UNEQUAL = "arrays that must have one size have sizes {} and {}"
DERIVED = 16 * SIZE.high
"""A size that is known to be less follows from those of arrays that exist, as `2 * len(x) + 1` does."""


def check_room(*sizes: Atom, most: int = SIZE.high) -> None:
    """An array may never be stored, and then no allocation shows that a sum or a product of its sizes wraps."""
    trace = current()
    is_small = math.prod(max(trace.spans[x].high, 1) for x in sizes) < DERIVED
    if is_small or any(Counter(sizes) <= Counter(shape_of(x.var)) for x in trace.inputs):
        return
    room: Atom = const(most)
    for size in sizes[1:]:
        room = op("floor_divide", room, op("maximum", size, 1))
    message = f"an array of shape ({', '.join('{}' for _ in sizes)}{',' * (len(sizes) == 1)}) is too big"
    trace.check(op("less_equal", sizes[0], room), ValueError, message, *sizes)


def host_differences(a: Atom, b: Atom) -> list[tuple[Atom, Atom]] | None:
    """If two integers are computed alike but for some that the host knows, the pairs of those."""
    trace, pending = current(), [(a, b)]
    seen: set[tuple[Atom, Atom]] = set()
    found: list[tuple[Atom, Atom]] = []
    while pending:
        x, y = pair = pending.pop()
        if x == y or pair in seen:
            continue
        seen.add(pair)
        match trace.definitions.get(x), trace.definitions.get(y):
            case _ if isinstance(x, Const) and isinstance(y, Const):
                return None
            case _ if x.type is y.type is I64 and trace.is_on_host(x) and trace.is_on_host(y):
                found.append(pair)
            case Apply() as first, Apply() as second if first.op == second.op:
                pending += zip(first.args, second.args, strict=True)
            case Cast() as first, Cast() as second if first.to is second.to:
                pending.append((first.value, second.value))
            case _:
                return None
    return found


def unify(a: Atom, b: Atom) -> bool:
    """Whether two sizes are equal in every call that the guards admit. If so, the program is told.

    It is told at its top too, which lets the optimiser see that one slice of two equally long arrays has one length.
    """
    trace = current()
    if (pairs := host_differences(a, b)) is None:
        return False
    names = [(trace.guard_name(x), trace.guard_name(y)) for x, y in pairs]
    if not all(x and y and trace.guards.decide(f"{x} == {y}") for x, y in names):
        return False
    with trace.inside(trace.scopes[0]):
        for x, y in [*filter(None, map(_equal_wholes, pairs)), *pairs]:
            trace.check(op("equal", x, y), ValueError, _UNEQUAL, x, y)
    trace.check(op("equal", a, b), ValueError, _UNEQUAL, a, b)
    return True


def _equal_wholes(pair: tuple[Atom, Atom]) -> tuple[Atom, Atom] | None:
    """The sizes of which two lengths are the same slice, if they are equal too, as all but the shortest must be."""
    trace, (x, y) = current(), pair
    while isinstance(a := trace.definitions.get(x), Apply) and isinstance(b := trace.definitions.get(y), Apply):
        if not (a.op == b.op and a.op in ("add", "subtract", "maximum") and a.args[1] == b.args[1]):
            break
        x, y = a.args[0], b.args[0]
    first, second = trace.guard_name(x), trace.guard_name(y)
    if (x, y) == pair or not (first and second and trace.guards.evaluate(f"{first} == {second}")):
        return None
    trace.guards.require(f"{first} == {second}")
    return x, y


def holds_outside(size: Atom, *scopes: Scope) -> bool:
    """Whether a size is one even where these scopes, and so their checks, have not run."""
    trace = current()
    return trace.spans[size].low >= 0 and (trace.is_on_host(size) or not any(size in x.bound for x in scopes))


def at_first_element(shape: Sequence[Atom], body: Lambda) -> Sequence[Atom]:
    """The sizes that a body gives at the first index of a shape, or zeros if there is none."""
    trace = current()
    exists: Atom = TRUE
    for size in shape:
        exists = op("bitwise_and", exists, op("less", 0, size))
    first = trace.body(lambda: Rewriter(trace, rename=True).call(body, [ZERO] * len(shape)))
    sizes = trace.emit(If(exists, first, Body((), (ZERO,) * len(first.results))), "size")
    trace.spans.known.update(dict.fromkeys(sizes, SIZE))
    return sizes
