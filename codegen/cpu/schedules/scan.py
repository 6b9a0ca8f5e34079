"""Scan, in one pass over memory.

A task scans its share as if nothing came before, into a stage that stays in the cache. In its turn it takes the fold of
all earlier shares, and leaves that with its own total for the next task. Last, it puts that prefix before each staged
value and writes the results. Only the handing on is serial, and the grouping is the same on every run.

A reverse scan counts from the far end, with the operands swapped.
"""

from collections.abc import Sequence
from itertools import chain

from soac.codegen.cpu.lanes import LANE, Vector, lane_value, opaque, shift_up
from soac.codegen.cpu.schedules.sizing import fitting, lanes_for, task_length
from soac.codegen.cpu.schedules.sweep import sweep
from soac.codegen.cpu.schedules.table import Table
from soac.codegen.cpu.schedules.traffic import Outputs
from soac.codegen.cpu.task import CpuHost, Task, tasks
from soac.codegen.host.env import Stored
from soac.codegen.host.size import Size
from soac.codegen.imp import TRUE, Exp, Load, lit
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.operators import Combine, flipped
from soac.codegen.kernel.thread import neutral, operator
from soac.codegen.values import Value, fields, split
from soac.ir.errors import Location
from soac.ir.nodes import Apply, Index, Monoid, Scan
from soac.ir.traverse import walk
from soac.ir.types import I32, I64, element_of

_STAGE_BYTES = 128 * 1024
_DIVISIONS = {"floor_divide", "remainder", "fmod", "gcd", "lcm"}


def schedule_scan(host: CpuHost, exp: Scan, results: Sequence[Stored], location: Location | None) -> None:
    before, after = Elements.of(host, exp.body, exp.shape), Elements.of(host, exp.post, exp.shape)
    types, staged = fields(*map(element_of, exp.op.neutral)), fields(*before.result_types)
    functions, width = [exp.body, exp.op.combine, exp.post], len(types)
    count, lanes = host.count(exp.shape), lanes_for(host, functions)
    length = min(2 * task_length(functions), fitting(_STAGE_BYTES, staged, lanes))
    buffers = [host.allocate(Size(type.size), "prefix") for type in types]
    summary = f"Scan {length} elements in each task, in one pass."

    with tasks(host, "scan", count.ceil_div(length), lanes, summary, location, ordered=True) as k:
        combine = flipped(operator(k, exp.op)) if exp.reverse else operator(k, exp.op)
        begin, end = k.share(k.size(count, "count"), length)
        # The stage starts with a spare vector, which an exclusive scan reads one row of.
        stage, skip = Table.on_stack(k, staged, lanes + length, "stage"), k.let(lanes - begin, "skip")
        folds, others = Table(stage.columns[:width]), Table(stage.columns[width:])
        scanner = (_InLanes if _suits_lanes(exp.op) else _OneByOne)(k, combine, folds)

        def put_on_stage(vector: Vector, values: list[Value]) -> None:
            row = tuple(chain(*values))
            k.set_all(stage[vector.start + skip + LANE], (*scanner.take(vector, row[:width], begin), *row[width:]))

        sweep(k, before, begin, end, put_on_stage, reverse=exp.reverse)
        total = scanner.finish(lit(lanes), end + skip)
        prefix = _hand_on(k, combine, Table.in_buffers(k, buffers, types)[0], neutral(k, exp.op), total)

        def complete(vector: Vector) -> list[Value]:
            row, fold = vector.start + skip + LANE, k.variables(prefix, "fold")
            local = k.lets(folds[row - int(exp.exclusive)], "local")
            with k.when(LANE.to(I32) >= vector.start.eq(begin).to(I32) if exp.exclusive else TRUE):
                k.set_all(fold, combine(prefix, local))
            return split((*fold, *others[row]), before.result_types)

        outputs = Outputs(k, results, count, reverse=exp.reverse)
        sweep(k, after, begin, end, outputs.write, args=complete, reverse=exp.reverse)
        outputs.finish()


def _suits_lanes(op: Monoid) -> bool:
    """A scan across lanes applies the operator several times over, which pays only if each is one vector operation."""
    exps = [stm.exp for stm in walk(op.combine.body.stms)]
    return not any(isinstance(x, Index) or (isinstance(x, Apply) and x.op in _DIVISIONS) for x in exps)


class _InLanes:
    """Scans each vector as it comes, by doubling (Hillis and Steele)."""

    def __init__(self, k: Task, combine: Combine, folds: Table) -> None:
        self._k, self._combine = k, combine
        # Any varying start will do. It keeps the carry in every lane, from which it need not be broadcast.
        self._carry = k.variables([LANE.to(column.element) for column in folds.columns], "carry")
        # LLVM makes a constant mask into shuffles, which is a loss where an operation takes a mask for free.
        hide = opaque if k.host.processor.has("avx512bw") else lambda x: x
        distances = (1 << step for step in range(k.lanes.bit_length() - 1))
        self._reached = {d: k.let(LANE.to(I32) >= hide(lit(d, I32)), "reached") for d in distances}

    def take(self, vector: Vector, value: Value, begin: Exp) -> Value:
        k, running = self._k, self._k.variables(value, "running")
        for distance, reached in self._reached.items():
            earlier = k.lets([shift_up(x, distance) for x in running], "earlier")
            with k.when(vector.mask & reached):
                k.set_all(running, self._combine(earlier, running))
        with k.when(vector.start > begin), k.when(vector.mask):
            k.set_all(running, self._combine(self._carry, running))
        k.set_all(self._carry, [lane_value(x, vector.count - 1) for x in running])
        return running

    def finish(self, first: Exp, last: Exp) -> Value:
        return self._k.lets([lane_value(x, 0) for x in self._carry], "total")


class _OneByOne:
    """Scans the stage in scalar code, once it is full."""

    def __init__(self, k: Task, combine: Combine, folds: Table) -> None:
        self._k, self._combine, self._folds = k, combine, folds

    def take(self, vector: Vector, value: Value, begin: Exp) -> Value:
        return value

    def finish(self, first: Exp, last: Exp) -> Value:
        k, total = self._k, self._k.variables(self._folds[first], "total")
        with k.count(first + 1, last, hint="row") as row:
            k.set_all(total, self._combine(total, self._folds[row]))
            k.set_all(self._folds[row], total)
        return total


def _hand_on(k: Task, combine: Combine, shared: Sequence[Load], neutral: Value, total: Value) -> Value:
    """The fold of all earlier tasks' shares."""
    prefix = k.variables(neutral, "prefix")
    with k.when(k.number > 0):
        k.return_if(k.effect("await_turn", I64, k.number, hint="failed").ne(0))
        k.set_all(prefix, shared)
    k.set_all(shared, combine(prefix, total))
    k.do("arrive")
    return k.lets(prefix, "before")
