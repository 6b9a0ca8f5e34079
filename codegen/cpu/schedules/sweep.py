"""Run a lambda on a range of elements, a vector at a time. This is the inner loop of every kernel.

The loop has two bodies. A *whole* vector lies within the range, within one row, and in the interior: it needs no mask
and no check of its own indices. Any other takes the general body, which has masks, checks and gathers.
"""

from collections.abc import Callable, Sequence

from soac.codegen.cpu.lanes import LANE, Vector, rarely
from soac.codegen.cpu.schedules.interior import Interior
from soac.codegen.cpu.schedules.traffic import prefetch
from soac.codegen.cpu.task import Task
from soac.codegen.imp import TRUE, Exp, larger, lit, op, smaller
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.thread import Thread, place, scalar
from soac.codegen.values import Value, fields, split
from soac.ir.nodes import Index, Lambda
from soac.ir.traverse import lambdas, operands, walk
from soac.ir.types import I32, I64

_SHORT_ROW = 128


def sweep(
    k: Task,
    elements: Elements,
    begin: Exp,
    end: Exp,
    consume: Callable[[Vector, list[Value]], None],
    *,
    args: Callable[[Vector], Sequence[Value]] = lambda _: (),
    then: Callable[[], None] = lambda: None,
    reverse: bool = False,
) -> None:
    """`args` supply the lambda's parameters after the index. `consume` gets its results, and runs under no mask.

    `then` follows either body. In `reverse`, positions count from the far end of the one dimension.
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
            vector = Vector(start, origin, flat, count, k.let(LANE.to(I32) < count.to(I32), "mask"))
            results = k.variables([lit(0, type) for type in fields(*elements.result_types)], "result")
            with k.when(vector.mask):
                k.set_all(results, call(elements.function, vector, rows.ahead(LANE) if rows else along_row(LANE)))
            consume(vector, split(results, elements.result_types))
        with k.otherwise():
            vector = Vector(start, origin, flat, lit(k.lanes), TRUE)
            prefetch(k, [k.host.stored[x] for x in elements.streamed], origin, direction)
            consume(vector, split(call(interior.function, vector, along_row(LANE)), elements.result_types))
        then()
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
