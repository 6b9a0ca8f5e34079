"""Histograms, with no atomics.

Each task has bins of its own, and a second launch combines them. A few bins get several copies in each task, which
neighbouring elements take in turn, so that updates of one hot bin do not wait for each other. If there is one task and
one copy, the destination itself serves.

Vectors compute the places and values of a block of elements, and a scalar loop then makes the updates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from soac.codegen.cpu.lanes import LANE, any_lane, rarely
from soac.codegen.cpu.schedules.choice import update
from soac.codegen.cpu.schedules.sizing import fitting, lanes_for, task_length
from soac.codegen.cpu.schedules.sweep import Vector, sweep
from soac.codegen.cpu.schedules.table import Table
from soac.codegen.cpu.task import CpuHost, Task, tasks
from soac.codegen.host.env import Stored
from soac.codegen.host.size import Size
from soac.codegen.imp import FALSE, Exp, Load, select
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.packing import same_bits
from soac.codegen.kernel.thread import locate, neutral, operator, place, scalar
from soac.codegen.values import Value, fields, split
from soac.ir.errors import Location
from soac.ir.nodes import Hist
from soac.ir.types import BOOL, I64, Const, element_of
from soac.runtime import plan

_MOST_COPIES = 8
_COPIES_BYTES = 16 * 1024
_BLOCK_BYTES = 4 * 1024
_PADDING = 64
"""Copies lie an odd multiple of this many bins apart. At a power of two, they would collide in the cache."""


def schedule_hist(host: CpuHost, exp: Hist, dests: Sequence[Stored], location: Location | None) -> None:
    count, bins = host.count(exp.shape), host.count(dests[0].shape)
    # Bins must be filled and combined, which few elements would not repay.
    worth = count // (bins * 2).at_least(task_length([exp.body, exp.op.combine]))
    parts = host.let(worth.at_most(host.threads).at_least(1), "parts")
    in_cache = Size(_COPIES_BYTES // sum(x.element.size for x in dests)) // bins.at_least(1)
    copies = in_cache.at_most(count // (parts * (bins + _PADDING) * 8)).at_most(_MOST_COPIES).floor_power_of_two()
    pitch = host.let((bins.ceil_div(2 * _PADDING) * 2 + 1) * _PADDING, "pitch")
    tables = [replace(x, buffer=host.names.fresh("bins")) for x in dests]
    hist = _Histogram(host, exp, dests, tables, count, bins, parts, host.let(copies, "copies"), pitch)
    direct = host.let(parts * hist.copies <= 1, "direct")

    host.branch(direct, hist.use_dests, hist.make_tables)
    hist.fill(direct, location)
    host.branch(direct, lambda: None, hist.merge)


@dataclass(frozen=True, slots=True)
class _Histogram:
    host: CpuHost
    exp: Hist
    dests: Sequence[Stored]
    tables: Sequence[Stored]
    """Where updates go: `parts * copies` rows of bins, `pitch` apart."""
    count: Size
    bins: Size
    parts: Size
    copies: Size
    pitch: Size

    def use_dests(self) -> None:
        self.host.steps += (plan.Let(x.buffer, dest.buffer) for x, dest in zip(self.tables, self.dests, strict=True))

    def make_tables(self) -> None:
        slots = self.parts * self.copies * self.pitch
        self.host.steps += (plan.Allocate(x.buffer, (slots * x.element.size).term) for x in self.tables)

    def fill(self, direct: Size, location: Location | None) -> None:
        host, exp = self.host, self.exp
        lanes = lanes_for(host, [exp.body], 4)
        with tasks(host, "hist", self.parts, lanes, "Update each task's own copies of the bins.", location) as k:
            pitch, copies = k.size(self.pitch, "pitch"), k.size(self.copies, "copies")
            own = k.let(k.number * copies * pitch, "own")
            with k.when(~k.size(direct, "direct", BOOL)), k.count(own, own + copies * pitch, lanes, "slot") as slot:
                k.set_all(_bin(k, self.tables, slot + LANE), neutral(k, exp.op))
            block = _Block(k, exp, self.dests[0], k.let(own + (LANE & (copies - 1)) * pitch, "row"))
            each = k.size(self.count.ceil_div(self.parts), "each")
            with (
                k.interruptible(*k.share(k.size(self.count, "count"), each), task_length([exp.body])) as stretch,
                k.blocks(*stretch, block.length) as (first, last),
                k.hot_loop(block.compute(first, last)) as row,
            ):
                slot, *value = block[row]
                update(k, exp.op, _bin(k, self.tables, k.let(slot, "slot")), tuple(value))

    def merge(self) -> None:
        host, op = self.host, self.exp.op
        length, lanes = task_length([op.combine]), lanes_for(host, [op.combine])
        with tasks(host, "hist_merge", self.bins.ceil_div(length), lanes, "Combine the copies of the bins.") as k:
            begin, end = k.share(k.size(self.bins, "bins"), length)
            with k.count(begin, end, lanes, "bin") as bin, k.when(bin + LANE < end):
                total = k.variables(_bin(k, self.dests, bin + LANE), "total")
                with k.count(0, k.size(self.parts * self.copies, "rows"), hint="row") as row:
                    value = k.lets(_bin(k, self.tables, row * k.size(self.pitch, "pitch") + bin + LANE), "copy")
                    with k.when(~same_bits(value, neutral(k, op))):
                        k.set_all(total, operator(k, op)(total, value))
                k.set_all(_bin(k, self.dests, bin + LANE), total)


def _bin(k: Task, arrays: Sequence[Stored], offset: Exp) -> tuple[Load, ...]:
    return tuple(field for x in arrays for field in place(k, x, offset))


class _Block:
    """Updates that are waiting to be made: for each, a slot in the tables and the value's fields."""

    def __init__(self, k: Task, exp: Hist, dest: Stored, lane_rows: Exp) -> None:
        self._k, self._exp, self._dest, self._lane_rows = k, exp, dest, lane_rows
        self._values = exp.body.body.results[exp.rank :]
        self._types = [element_of(x) for x in self._values if not isinstance(x, Const)]
        self.length = fitting(_BLOCK_BYTES, [I64, *self._types], k.lanes)
        self._table = Table.on_stack(k, fields(I64, *self._types), self.length, "waiting")

    def __getitem__(self, row: Exp) -> Value:
        slot, *rest = self._table[row]
        stored = iter(split(rest, self._types))
        return slot, *chain(*(scalar(self._k, x) if isinstance(x, Const) else next(stored) for x in self._values))

    def compute(self, first: Exp, last: Exp) -> Exp:
        """Compute some elements, and say how many of them fall in a bin."""
        k, exp, table = self._k, self._exp, self._table
        strays = k.variable(FALSE, "strays")

        def consume(vector: Vector, results: list[Value]) -> None:
            inside, offset, _ = locate(k, self._dest, tuple(chain(*results)))
            stored = (
                value for x, value in zip(self._values, results[exp.rank :], strict=True) if not isinstance(x, Const)
            )
            k.set_all(
                table[vector.start - first + LANE], (select(inside, offset + self._lane_rows, -1), *chain(*stored))
            )
            k.set(strays, strays | (vector.mask & ~inside))

        sweep(k, Elements.of(k.host, exp.body, exp.shape), first, last, consume)
        kept = k.variable(last - first, "kept")
        with k.when(rarely(any_lane(strays))):
            k.comment("Close the gaps with no branch, which could not be predicted.")
            k.set(kept, 0)
            with k.count(0, last - first, hint="row") as row:
                update = k.lets(table[row], "update")
                k.set_all(table[kept], update)
                k.set(kept, kept + (update[0] >= 0).to(I64))
        return k.let(kept, "updates")
