"""Cut a range of a space of several dimensions into vectors, none of which crosses the end of a row.

A row is as many of the last axes as run together in memory. So the rows of an image are not its pixels' three colours,
and arithmetic on whole dense arrays has one row.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import mul

from soac.codegen.cpu.task import Task
from soac.codegen.host.env import Host
from soac.codegen.imp import Exp, larger, lit, op, smaller
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.thread import scalar
from soac.ir.nodes import Apply, Index
from soac.ir.traverse import lambdas, operands, walk
from soac.ir.types import Atom, shape_of


@dataclass(frozen=True, slots=True)
class Step:
    """At most a vector of elements, from position `start` on."""

    start: Exp
    count: Exp
    full: Exp
    index: Callable[[Exp], list[Exp]]
    """The index of the element at an offset. Along axes that run together, the last does all the counting."""


def outer_axes(host: Host, elements: Elements) -> int:
    """How many of the first axes pick a row."""
    return next(axis for axis in range(len(elements.shape)) if _run_together(host, elements, axis))


def _run_together(host: Host, elements: Elements, first: int) -> bool:
    """Whether the axes from this one on serve only to read, in their order, the last axes of dense arrays like them."""
    function, shape = elements.function, elements.shape[first:]
    if len(shape) == 1:
        return True
    stms = list(walk(function.body.stms))
    inside = {*function.params, *(x for stm in stms for x in stm.targets)}
    axes: dict[Atom, int] = {x: axis for axis, x in enumerate(function.params[first : first + len(shape)])}
    others = list(function.body.results)
    for stm in stms:
        match stm.exp:
            case Apply("add" | "subtract", (x, offset)) if x in axes and offset not in inside:
                axes[stm.targets[0]] = axes[x]
            case Apply("add", (offset, x)) if x in axes and offset not in inside:
                axes[stm.targets[0]] = axes[x]
            case Index(array, indices) if (
                [axes.get(x) for x in indices[-len(shape) :]] == list(range(len(shape)))
                and host.stored[array].strides is None
                and host.sizes.same(shape_of(array)[1 - len(shape) :], shape[1:])
            ):
                others += indices[: -len(shape)]
            case exp:
                others += (*operands(exp), *(x for inner in lambdas(exp) for x in inner.body.results))
    return not any(x in axes for x in others)


@contextmanager
def steps(k: Task, shape: Sequence[Atom], outer: int, begin: Exp, end: Exp) -> Iterator[Step]:
    extents = [scalar(k, size)[0] for size in shape]
    between: list[Exp] = [lit(0)] * (len(extents) - outer - 1)
    if not outer:
        with k.count(begin, end, k.lanes, "start") as first:
            yield Step(first, smaller(end - first, k.lanes), first + k.lanes <= end, lambda at: [*between, first + at])
        return
    extents = [*extents[:outer], k.let(reduce(mul, extents[outer:]), "width")]
    start, (*row, column) = k.variable(begin, "start"), k.variables(_unflatten(k, begin, extents), "at")
    with k.loop():
        k.break_if(start >= end)
        count = k.let(smaller(smaller(end - start, extents[-1] - column), k.lanes), "count")
        yield Step(k.let(start, "first"), count, count.eq(k.lanes), lambda at: [*row, *between, column + at])
        k.set_all((start, column), (start + count, column + count))
        for axis, (before, place) in reversed(list(enumerate(zip(row, [*row[1:], column], strict=True), 1))):
            with k.when(place.eq(extents[axis])):
                k.set_all((before, place), (before + 1, lit(0)))


def _unflatten(k: Task, flat: Exp, extents: Sequence[Exp]) -> list[Exp]:
    inner: list[Exp] = []
    for extent in reversed(extents[1:]):
        outer = k.let(op("quotient", flat, larger(extent, 1)), "outer")
        inner.append(flat - outer * extent)
        flat = outer
    return [flat, *reversed(inner)]
