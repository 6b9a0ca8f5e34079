"""Hand a running fold from task to task, in a kernel whose tasks start in order.

In its turn, a task takes the fold of all earlier shares, and posts that with its own total for the next task.

A task whose turn is slow to come does not wait for a thread that has lost its core. It works the missing totals out
itself, to the same bits, and stages its own share again.
"""

from collections.abc import Callable

from soac.codegen.cpu.schedules.table import Table
from soac.codegen.cpu.task import Task
from soac.codegen.imp import Exp, Ref, select, smaller
from soac.codegen.kernel.operators import Combine
from soac.codegen.values import Value
from soac.ir.types import I64


def prefix_in_turn(
    k: Task, posted: Table, combine: Combine, neutral: Value, stage_share: Callable[[Exp], Value]
) -> tuple[Ref, ...]:
    """The fold of the shares before this task's, which is staged last. `stage_share` gives a share's total."""

    def prefix_of(share: Exp) -> tuple[Ref, ...]:
        prefix = k.variables(neutral, "prefix")
        with k.when(share > 0):
            k.set_all(prefix, posted[share - 1])
        return prefix

    share = k.variable(k.number, "share")
    with k.loop():
        total = stage_share(share)
        turn = k.effect("await_turn", I64, share, hint="turn")
        k.return_if(turn < 0)
        with k.when(turn.eq(share)):
            k.set_all(posted[share], combine(prefix_of(share), total))
            k.do("pass_turn", share)
        k.break_if(share.eq(k.number) & (turn >= share))
        k.set(share, smaller(select(turn.eq(share), turn + 1, turn), k.number))
    return prefix_of(k.number)
