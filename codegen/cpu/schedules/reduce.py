"""Reduce, in one launch.

Each task folds its share, and the last to finish folds their totals pairwise. The grouping depends only on the length
and the vector's width, so every run gives the same bits, on any number of threads.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import chain
from operator import and_

from soac.codegen.cpu.lanes import Vector
from soac.codegen.cpu.schedules.choice import deciding_field, keeps_left
from soac.codegen.cpu.schedules.folding import IN_A_ROW, Folder, Take, block_length
from soac.codegen.cpu.schedules.rows import outer_axes
from soac.codegen.cpu.schedules.sizing import lanes_for, task_length
from soac.codegen.cpu.schedules.sweep import sweep
from soac.codegen.cpu.schedules.table import Table
from soac.codegen.cpu.schedules.traffic import Outputs, prefetch
from soac.codegen.cpu.schedules.walks import walks
from soac.codegen.cpu.task import CpuHost, Task, tasks
from soac.codegen.host.env import Stored
from soac.codegen.host.size import Size
from soac.codegen.imp import Exp, lit
from soac.codegen.kernel.base import AnyKernel
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.thread import neutral, operator, places
from soac.codegen.values import Value, fields
from soac.ir.errors import Location
from soac.ir.nodes import Lambda, Reduce
from soac.ir.types import BOOL, I64, element_of

_LONGER = 4
"""Tasks that pass over most of their elements are longer, since each starts with no best of its own."""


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
    in_one_run = not any(outer_axes(host, elements) for _, elements in orders)
    any_order = exp.op.commutative and in_one_run
    # Some elements are then computed twice, so none may be stored. One field is as quickly folded as compared.
    deciding = deciding_field(exp.op) if in_one_run and len(results) == width > 1 else None
    lanes = lanes_for(host, functions, 4 if any_order and len(types) <= 2 else 2)
    block = block_length(types, lanes, any_order=any_order)
    length = min(max(task_length(host, functions), block), block * IN_A_ROW) * (_LONGER if deciding else 1)
    shares = host.let(count.ceil_div(length).at_least(1), "shares")
    buffers = [host.allocate((shares + 2 * lanes) * type.size, "totals") for type in types]
    summary = f"Reduce {length} elements in each task, in {'any' if any_order else 'their'} order."

    with tasks(host, "reduce", shares, lanes, summary, location) as k:
        combine, totals = operator(k, exp.op), Table.in_buffers(k, buffers, types)
        begin, end = k.share(k.size(count, "count"), length)
        outputs = Outputs(k, results[width:], count)
        for taken, elements in orders:
            folder = Folder(k, combine, types, partial(sweep_operands, k, elements, width, outputs))
            fetch = partial(prefetch, k, [host.stored[x] for x in elements.streamed])
            fold = folder.in_any_order if any_order else partial(folder.in_order, fetch=fetch)
            if deciding:
                fold = partial(folder.contenders, fold, partial(keeps_left, exp.op, deciding))
            with k.when(k.size(taken, "taken", BOOL) & (begin < end)):
                k.set_all(totals[k.number], fold(begin, end))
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


def sweep_operands(
    k: Task, elements: Elements, width: int, outputs: Outputs, first: Exp, last: Exp, take: Take
) -> None:
    """The first `width` results of each element are operands, and the rest are outputs."""

    def consume(vector: Vector, results: list[Value]) -> None:
        outputs.write(vector, results[width:])
        take(vector, tuple(chain(*results[:width])))

    sweep(k, elements, first, last, consume)
