"""Run a lambda on a range of elements, a vector at a time. This is the inner loop of every kernel.

The loop has two bodies. A *whole* vector lies within the range, within one row, and in the interior: it needs no mask
and no check of its own indices. Any other takes the general body, which has masks, checks and gathers.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from soac.codegen.cpu.lanes import LANE, interleave, rarely
from soac.codegen.cpu.schedules.interior import Interior
from soac.codegen.cpu.task import Task
from soac.codegen.host.env import Stored
from soac.codegen.host.size import Size
from soac.codegen.imp import TRUE, Exp, larger, lit, op, smaller
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.thread import Thread, place, scalar
from soac.codegen.values import Value, fields, split
from soac.ir.nodes import Index, Lambda
from soac.ir.traverse import lambdas, operands, walk
from soac.ir.types import BOOL, I32, I64
from soac.runtime import plan

_LINE = 64
_PREFETCH_BYTES = int(os.environ.get("PF", 2048))
"""How far ahead to ask for memory. The processor's own prefetcher stops at the end of each page."""
_SHORT_ROW = 128


@dataclass(frozen=True, slots=True)
class Vector:
    """The elements from position `start` on, in the `count` lanes where `mask` holds. `index` is each one's, flat."""

    start: Exp
    index: Exp
    count: Exp
    mask: Exp

    @property
    def whole(self) -> bool:
        return self.mask is TRUE


def sweep(
    k: Task,
    elements: Elements,
    begin: Exp,
    end: Exp,
    consume: Callable[[Vector, list[Value]], None],
    *,
    args: Callable[[Vector], Sequence[Value]] = lambda _: (),
    reverse: bool = False,
) -> None:
    """`args` supply the lambda's parameters after the index. `consume` gets its results, and runs under no mask.

    In `reverse`, positions count from the far end of the one dimension.
    """
    interior, direction = Interior.of(k.host, elements.function, elements.shape), -1 if reverse else 1
    extents = [scalar(k, size)[0] for size in elements.shape]
    rows = _Rows(k, extents, begin) if len(extents) > 1 and _needs_index(elements) else None

    def call(function: Lambda, vector: Vector, index: Sequence[Exp]) -> Value:
        def shortcut(read: Index) -> Value | None:
            own = read.array in elements.streamed and read.indices == function.params[: len(extents)]
            return place(k, k.host.stored[read.array], vector.index) if own else None

        return Thread(k, k, shortcut).call(function, [*((i,) for i in index), *args(vector)])

    def along_row(lane: Exp) -> list[Exp]:
        return [*rows.index[:-1], rows.index[-1] + lane] if rows else [origin + lane * direction] * len(extents)

    with k.count(begin, end, k.lanes, "start") as start:
        origin = k.let(extents[0] - 1 - start, "origin") if reverse else start
        flat, whole = k.let(origin + LANE * direction, "index"), start + k.lanes <= end
        if rows:
            whole &= rows.index[-1] + k.lanes <= extents[-1]
        for lane in 0, k.lanes - 1:
            whole &= Thread(k, k).call(interior.holds, [(i,) for i in along_row(lit(lane))])[0]

        with k.when(rarely(~whole)):
            count = k.let(smaller(end - start, k.lanes), "count")
            vector = Vector(start, flat, count, k.let(LANE.to(I32) < count.to(I32), "mask"))
            results = k.variables([lit(0, type) for type in fields(*elements.result_types)], "result")
            with k.when(vector.mask):
                k.set_all(results, call(elements.function, vector, rows.ahead(LANE) if rows else along_row(LANE)))
            consume(vector, split(results, elements.result_types))
        with k.otherwise():
            vector = Vector(start, flat, lit(k.lanes), TRUE)
            for x in elements.streamed:
                _prefetch(k, k.host.stored[x], origin, direction)
            consume(vector, split(call(interior.function, vector, along_row(LANE)), elements.result_types))
        if rows:
            rows.advance()


def _needs_index(elements: Elements) -> bool:
    """If a lambda only reads dense arrays at its own index, their rows are of no account."""
    function, index = elements.function, elements.function.params[: len(elements.shape)]
    used = list(function.body.results)
    for exp in (stm.exp for stm in walk(function.body.stms)):
        if not (isinstance(exp, Index) and exp.array in elements.streamed and exp.indices == index):
            used += (*operands(exp), *(x for inner in lambdas(exp) for x in inner.body.results))
    return any(x in index for x in used)


class _Rows:
    """The index of a vector's first element, in several dimensions. It is divided out once, and then carried along."""

    def __init__(self, k: Task, extents: Sequence[Exp], flat: Exp) -> None:
        self._k, self._extents = k, extents
        inner: list[Exp] = []
        for extent in reversed(extents[1:]):
            outer = k.let(op("quotient", flat, larger(extent, 1)), "outer")
            inner.append(flat - outer * extent)
            flat = outer
        self.index = k.variables([flat, *reversed(inner)], "at")
        with k.at_start():
            self._shortened = [k.let(smaller(larger(x, 1), _SHORT_ROW).to(I32), "short") for x in extents]
            self._reciprocals = [k.let(op("quotient", x + 0xFFFF, x), "reciprocal") for x in self._shortened]

    def ahead(self, distance: Exp) -> list[Exp]:
        """The index at most 64 elements further on.

        Only the last `_SHORT_ROW` places of an axis can matter to its carry. The numbers are then so small that
        multiplying by a reciprocal of 16 bits divides exactly.
        """
        k, index = self._k, []
        for axis in range(len(self.index) - 1, 0, -1):
            extent, place = self._extents[axis], self.index[axis]
            near_end = larger(place - extent + self._shortened[axis], -_SHORT_ROW).to(I32) + distance.to(I32)
            carry = k.let((larger(near_end, 0) * self._reciprocals[axis] // 0x10000).to(I64), "carry")
            index.append(k.let(place + distance - carry * extent, "place"))
            distance = carry
        return [self.index[0] + distance, *reversed(index)]

    def advance(self) -> None:
        k, column = self._k, self.index[-1]
        with k.when(column + k.lanes < self._extents[-1]):
            k.set(column, column + k.lanes)
        with k.otherwise():
            k.set_all(self.index, self.ahead(lit(k.lanes)))


def _prefetch(k: Task, array: Stored, origin: Exp, direction: int) -> None:
    size = array.element.size
    for line in range(0, k.lanes * size if _PREFETCH_BYTES else 0, _LINE):
        first, *_ = place(k, array, origin + direction * (_PREFETCH_BYTES + line) // size)
        k.do("prefetch", first.memory, first.index, int(os.environ.get("PL", 2)))


class Outputs:
    """The dense arrays that a kernel fills.

    If they are too large for the cache, their stores pass it by, which saves reading the memory that they replace.
    """

    def __init__(self, k: Task, arrays: Sequence[Stored], count: Size, *, reverse: bool = False) -> None:
        self._k, self._arrays, self._reverse = k, arrays, reverse
        nbytes = count * sum(x.element.size for x in arrays)
        self._large = k.size(Size(plan.CacheBytes()) * int(os.environ.get("NT", 1)) <= nbytes, "large", BOOL)

    def write(self, vector: Vector, values: Sequence[Value]) -> None:
        k = self._k
        for array, value in zip(self._arrays, values, strict=True):
            if not vector.whole or self._reverse:
                with k.when(vector.mask):
                    k.set_all(place(k, array, vector.index), value)
                continue
            first, *_ = place(k, array, vector.start)
            parts = k.lets(interleave(*value) if len(value) == 2 else value)
            places = [first.memory[first.index + j * k.lanes + LANE] for j in range(len(parts))]
            with k.when(self._large):
                for target, part in zip(places, parts, strict=True):
                    k.do("store_streaming", target.memory, target.index, part)
            with k.otherwise():
                k.set_all(places, parts)

    def finish(self) -> None:
        if self._arrays:
            with self._k.when(self._large):
                self._k.do("finish_streaming")
