"""Reduce, in one launch.

Each task folds its share, and the last to finish folds their totals pairwise. The grouping depends only on the length
and the vector's width, so every run gives the same bits, on any number of threads.

A commutative operator keeps a total in every lane of several registers. Any other has its elements laid out in the
cache, a block at a time, and combines neighbours until one is left: one vector operation for each vector of elements.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import and_

from soac.codegen.cpu.lanes import LANE, Vector
from soac.codegen.cpu.schedules.rows import outer_axes
from soac.codegen.cpu.schedules.sizing import fitting, lanes_for, task_length
from soac.codegen.cpu.schedules.sweep import sweep
from soac.codegen.cpu.schedules.table import Table
from soac.codegen.cpu.schedules.traffic import Outputs, prefetch
from soac.codegen.cpu.schedules.walks import walks
from soac.codegen.cpu.task import CpuHost, Task, tasks
from soac.codegen.host.env import Stored
from soac.codegen.host.size import Size
from soac.codegen.imp import Exp, lit, smaller
from soac.codegen.kernel.base import AnyKernel
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.operators import Combine, Fold
from soac.codegen.kernel.thread import neutral, operator, places
from soac.codegen.values import Value, fields
from soac.ir.errors import Location
from soac.ir.nodes import Lambda, Reduce
from soac.ir.types import BOOL, I64, Scalar, element_of

_IN_A_ROW = 32
"""The most values that a lane adds up one after another, which keeps the rounding error near a pairwise sum's."""
_BLOCK_BYTES = 16 * 1024


def schedule_reduce(
    host: CpuHost,
    exp: Reduce,
    results: Sequence[Stored],
    location: Location | None,
    finish: Callable[[AnyKernel, Value], None],
) -> None:
    width, functions = len(exp.op.neutral), [exp.body, exp.op.combine]
    types, count = fields(*map(element_of, exp.op.neutral)), host.count(exp.shape)
    orders = _orders(host, exp)
    # The ends of rows leave lanes empty, and a fold in each lane counts on their being filled from the first.
    any_order = exp.op.commutative and not any(outer_axes(host, elements) for _, elements in orders)
    lanes = lanes_for(host, functions, 4 if any_order and len(types) <= 2 else 2)
    block = lanes * _IN_A_ROW if any_order else fitting(_BLOCK_BYTES, types, 2 * lanes)
    length = min(max(task_length(functions), block), block * _IN_A_ROW)
    shares = host.let(count.ceil_div(length).at_least(1), "shares")
    buffers = [host.allocate((shares + 2 * lanes) * type.size, "totals") for type in types]
    summary = f"Reduce {length} elements in each task, in {'any' if any_order else 'their'} order."

    with tasks(host, "reduce", shares, lanes, summary, location) as k:
        combine, totals = operator(k, exp.op), Table.in_buffers(k, buffers, types)
        begin, end = k.share(k.size(count, "count"), length)
        outputs = Outputs(k, results[width:], count)
        for taken, elements in orders:
            with k.when(k.size(taken, "taken", BOOL)):
                share = _Share(k, elements, width, outputs, combine, types, begin, end)
                k.set_all(totals[k.number], share.in_any_order(block) if any_order else share.in_order(block))
        outputs.finish()

        k.comment("The last task to get here finishes the job.")
        k.return_if(k.effect("arrive", I64, hint="earlier") < k.size(shares, "shares") - 1)
        result = k.variables(neutral(k, exp.op), "result")
        with k.when(k.size(count, "count") > 0):
            k.set_all(result, combine(result, totals.fold(k, combine, k.size(shares, "shares"))))
        k.set_all(places(k, results[:width], lit(0)), result)
        finish(k, k.lets(result, "total"))


def _orders(host: CpuHost, exp: Reduce) -> list[tuple[Size, Elements]]:
    """The orders in which the axes may be walked, and when. Arrays in Fortran's order are best taken in that."""
    elements = Elements.of(host, exp.body, exp.shape)
    free = exp.op.commutative and len(exp.body.body.results) == len(exp.op.neutral) and len(exp.shape) > 1
    steady = walks(host, elements) if free else []
    turned = reduce(and_, (x.runs_along(0) for x in steady), Size(bool(steady)))
    backwards = Elements.of(host, Lambda(exp.body.params[::-1], exp.body.body), exp.shape[::-1])
    return [x for x in ((~turned, elements), (turned, backwards)) if x[0].known != 0]


@dataclass(frozen=True, slots=True)
class _Share:
    """A task's elements. The first `width` results of each are operands, and the rest are outputs."""

    k: Task
    elements: Elements
    width: int
    outputs: Outputs
    combine: Combine
    types: Sequence[Scalar]
    begin: Exp
    end: Exp

    def in_any_order(self, block: int) -> Value:
        k = self.k
        total = Fold(k, self.combine, self.types)
        with k.blocks(self.begin, self.end, block) as (first, last):
            # Whole vectors have a fold of their own, which need not ask each lane whether it has started.
            whole, rest = (Fold(k, self.combine, self.types, hint) for hint in ("whole", "rest"))
            self._sweep(first, last, lambda vector, value: (whole if vector.whole else rest).add(value, vector.mask))
            rest.add(whole.value[1:], whole.value[0])
            total.add(rest.value[1:], rest.value[0])
        lanes = Table.on_stack(k, self.types, 2 * k.lanes, "lanes")
        k.set_all(lanes[LANE], total.value[1:])
        return lanes.fold(k, self.combine, smaller(self.end - self.begin, k.lanes))

    def in_order(self, block: int) -> Value:
        k = self.k
        total, stage = Fold(k, self.combine, self.types), Table.on_stack(k, self.types, block + k.lanes, "stage")
        with k.blocks(self.begin, self.end, block) as (first, last):
            self._sweep(first, last, lambda vector, value: k.set_all(stage[vector.start - first + LANE], value))
            ahead, inputs = k.variable(last, "ahead"), [k.host.stored[x] for x in self.elements.streamed]

            def fetch_next_block() -> None:
                prefetch(k, inputs, ahead)
                k.set(ahead, ahead + k.lanes)

            total.add(stage.fold(k, self.combine, last - first, fetch_next_block))
        return total.value[1:]

    def _sweep(self, first: Exp, last: Exp, take: Callable[[Vector, Value], None]) -> None:
        def consume(vector: Vector, results: list[Value]) -> None:
            self.outputs.write(vector, results[self.width :])
            take(vector, tuple(chain(*results[: self.width])))

        sweep(self.k, self.elements, first, last, consume)
