"""Run a lambda on a range of elements, a vector at a time. This is the inner loop of every kernel.

The loop has two bodies. A *whole* vector is full and lies in the interior: it needs no mask, and no check of its own
indices. Any other takes the general body, which has both.
"""

from collections.abc import Callable, Sequence

from soac.codegen.cpu.lanes import LANE, Vector, rarely
from soac.codegen.cpu.schedules.interior import Interior
from soac.codegen.cpu.schedules.rows import outer_axes, steps
from soac.codegen.cpu.schedules.traffic import prefetch
from soac.codegen.cpu.task import Task
from soac.codegen.imp import TRUE, Exp, lit
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.thread import Thread, scalar
from soac.codegen.values import Value, fields, split
from soac.ir.nodes import Lambda
from soac.ir.types import I32


def sweep(
    k: Task,
    elements: Elements,
    begin: Exp,
    end: Exp,
    consume: Callable[[Vector, list[Value]], None],
    *,
    args: Callable[[Vector], Sequence[Value]] = lambda _: (),
    then: Callable[[Exp], None] = lambda start: None,
    reverse: bool = False,
) -> None:
    """`args` supply the lambda's parameters after the index. `consume` gets its results, and runs under no mask.

    `then` follows either body. In `reverse`, positions count from the far end of the one dimension.
    """
    interior, direction = Interior.of(k.host, elements.function, elements.shape), -1 if reverse else 1
    outer = outer_axes(k.host, elements)
    aligned = not reverse and not outer

    with steps(k, elements.shape, outer, begin, end) as step:
        origin = k.let(scalar(k, elements.shape[0])[0] - 1 - step.start, "origin") if reverse else step.start
        flat, whole = k.let(origin + LANE * direction, "index"), step.full

        def call(function: Lambda, lane: Exp, more: Sequence[Value] = ()) -> Value:
            index = [origin - lane] if reverse else step.index(lane)
            return Thread(k, k).call(function, [*((i,) for i in index), *more])

        for lane in 0, k.lanes - 1:
            whole &= call(interior.holds, lit(lane))[0]

        with k.when(rarely(~whole)):
            count = k.let(step.count, "count")
            vector = Vector(step.start, origin, flat, count, k.let(LANE.to(I32) < count.to(I32), "mask"), direction)
            results = k.variables([lit(0, type) for type in fields(*elements.result_types)], "result")
            with k.when(vector.mask):
                k.set_all(results, call(elements.function, LANE, args(vector)))
            consume(vector, split(results, elements.result_types))
        with k.otherwise():
            vector = Vector(step.start, origin, flat, lit(k.lanes), TRUE, direction, aligned)
            prefetch(k, [k.host.stored[x] for x in elements.streamed], origin, direction)
            consume(vector, split(call(interior.function, LANE, args(vector)), elements.result_types))
        then(step.start)
