"""Scan, in one pass over memory.

A task scans its share as if nothing came before, into a stage that stays in the cache. In its turn it takes the fold of
all earlier shares, and leaves that with its own total for the next task. Last, it puts that prefix before each staged
value and writes the results. Only the handing on is serial, and the grouping is the same on every run.

A reverse scan counts from the far end, with the operands swapped.
"""

import os
from collections.abc import Sequence
from itertools import chain

from soac.codegen.cpu.lanes import LANE, lane_value, shift_up
from soac.codegen.cpu.schedules.sizing import fitting, lanes_for, task_length
from soac.codegen.cpu.schedules.sweep import Outputs, Vector, sweep
from soac.codegen.cpu.schedules.table import Table
from soac.codegen.cpu.task import CpuHost, Task, tasks
from soac.codegen.host.env import Stored
from soac.codegen.host.size import Size
from soac.codegen.imp import TRUE, Exp, Load, Ref, lit
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.operators import Combine, flipped
from soac.codegen.kernel.thread import neutral, operator
from soac.codegen.values import Value, fields, split
from soac.ir.errors import Location
from soac.ir.nodes import Apply, Index, Monoid, Scan
from soac.ir.traverse import walk
from soac.ir.types import I32, I64, element_of

_STAGE_BYTES = int(os.environ.get("SB", 64)) * 1024
_DIVISIONS = {"floor_divide", "remainder", "fmod", "gcd", "lcm"}


def schedule_scan(host: CpuHost, exp: Scan, results: Sequence[Stored], location: Location | None) -> None:
    before, after = Elements.of(host, exp.body, exp.shape), Elements.of(host, exp.post, exp.shape)
    types, staged = fields(*map(element_of, exp.op.neutral)), fields(*before.result_types)
    functions, width = [exp.body, exp.op.combine, exp.post], len(types)
    count, lanes = host.count(exp.shape), lanes_for(host, functions)
    length = min(task_length(functions), fitting(_STAGE_BYTES, staged, lanes))
    buffers = [host.allocate(Size(type.size), "prefix") for type in types]
    summary = f"Scan {length} elements in each task, in one pass."

    with tasks(host, "scan", count.ceil_div(length), lanes, summary, location, ordered=True) as k:
        combine = flipped(operator(k, exp.op)) if exp.reverse else operator(k, exp.op)
        begin, end = k.share(k.size(count, "count"), length)
        # The stage starts with a spare vector, which an exclusive scan reads one row of.
        stage, skip = Table.on_stack(k, staged, lanes + length, "stage"), k.let(lanes - begin, "skip")
        folds, others = Table(stage.columns[:width]), Table(stage.columns[width:])
        in_lanes, carry = _suits_lanes(exp.op), k.variables([lit(0, type) for type in types], "carry")

        def scan_locally(vector: Vector, values: list[Value]) -> None:
            row = tuple(chain(*values))
            running = _scan_lanes(k, combine, vector, row[:width], carry, vector.start > begin) if in_lanes else ()
            k.set_all(stage[vector.start + skip + LANE], (*running, *row[len(running) :]))

        sweep(k, before, begin, end, scan_locally, reverse=exp.reverse)
        if not in_lanes:
            k.set_all(carry, folds[lanes])
            with k.count(lanes + 1, end + skip, hint="row") as row:
                k.set_all(carry, combine(carry, folds[row]))
                k.set_all(folds[row], carry)

        prefix = _hand_on(k, combine, Table.in_buffers(k, buffers, types)[0], neutral(k, exp.op), carry)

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


def _scan_lanes(k: Task, combine: Combine, vector: Vector, value: Value, carry: Sequence[Ref], carried: Exp) -> Value:
    """The running folds of a vector, by doubling (Hillis and Steele), from `carry` if there is one yet. It moves on."""
    running = k.variables(value, "running")
    for distance in (1 << step for step in range(k.lanes.bit_length() - 1)):
        earlier = k.lets([shift_up(x, distance) for x in running], "earlier")
        with k.when(vector.mask & (distance <= LANE)):
            k.set_all(running, combine(earlier, running))
    with k.when(carried), k.when(vector.mask):
        k.set_all(running, combine(tuple(carry), running))
    k.set_all(carry, [lane_value(x, vector.count - 1) for x in running])
    return running


def _hand_on(k: Task, combine: Combine, shared: Sequence[Load], neutral: Value, total: Value) -> Value:
    """The fold of all earlier tasks' shares."""
    prefix = k.variables(neutral, "prefix")
    with k.when(k.number > 0):
        k.return_if(k.effect("await_turn", I64, k.number, hint="failed").ne(0))
        k.set_all(prefix, shared)
    k.set_all(shared, combine(prefix, total))
    k.do("arrive")
    return k.lets(prefix, "before")
