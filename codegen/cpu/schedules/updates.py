"""Go through a histogram's elements, making the updates in scalar code.

If the elements take real work, vectors compute them and set them aside first. If they are merely read, that would only
add a store and a load to each.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from soac.codegen.cpu.lanes import LANE, Vector, any_lane, rarely
from soac.codegen.cpu.schedules.sizing import MOST_LANES, lanes_for, task_length
from soac.codegen.cpu.schedules.sweep import sweep
from soac.codegen.cpu.schedules.table import Table
from soac.codegen.cpu.schedules.traffic import prefetch
from soac.codegen.cpu.task import CpuHost, Task
from soac.codegen.host.env import Stored
from soac.codegen.host.size import Size
from soac.codegen.imp import FALSE, TRUE, Exp, lit, select, smaller
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.thread import Thread, locate
from soac.codegen.values import Value, fields
from soac.compiler.cost import cost
from soac.ir.nodes import Hist, Index
from soac.ir.traverse import operands, walk
from soac.ir.types import I64, U64, element_of

TURNS = 4
"""Neighbouring elements take so many turns, and each turn may have bins of its own."""

_STEP = 16
"""The updates in one round of a scalar loop."""
_LIGHT = 6


def lanes_for_updates(host: CpuHost, exp: Hist) -> int:
    """Elements that are merely read go a whole cache line at a time, even if they are bytes."""
    return MOST_LANES if _is_light(exp) else max(lanes_for(host, [exp.body], 4), _STEP)


def each_update(
    k: Task,
    exp: Hist,
    dest: Stored,
    parts: Size,
    row: Callable[[Exp], Exp],
    update: Callable[[Exp, Value], None],
    *,
    exact: bool,
) -> None:
    """Call `update(row(turn) + offset, value)` for each element of this task's that falls inside `dest`.

    `exact` says that the result does not depend on how the elements are grouped.
    """
    k.mostly_scalar = True
    updates = _Updates(k, Elements.of(k.host, exp.body, exp.shape), dest, row, update)
    with _stretches(k, exp, parts, exact) as (first, last):
        (updates.directly if _is_light(exp) else updates.by_vectors)(first, last)


@contextmanager
def _stretches(k: Task, exp: Hist, parts: Size, exact: bool) -> Iterator[tuple[Exp, Exp]]:
    """Tasks take elements as they get to them, so that a slow core holds up no other, unless grouping may show."""
    count, longest = k.host.count(exp.shape), 4 * task_length([exp.body])
    total = k.size(count, "count")
    if k.host.deterministic or not exact:
        each = k.size(count.ceil_div(parts * k.lanes) * k.lanes, "each")
        with k.interruptible(*k.share(total, each), longest) as stretch:
            yield stretch
        return
    length = k.size(((count // (parts * 8 * k.lanes) + 1) * k.lanes).at_most(longest), "length")
    with k.loop():
        first = k.let(k.effect("arrive", I64, hint="taken") * length, "first")
        k.break_if(first >= total)
        yield first, k.let(smaller(first + length, total), "last")
        with k.when(total > longest):
            k.return_if(k.effect("should_stop", I64).ne(0))


def _is_light(exp: Hist) -> bool:
    stms = exp.body.body.stms
    computed = [x for stm in walk(stms) if not isinstance(stm.exp, Index) for x in (*stm.targets, *operands(stm.exp))]
    return len(exp.shape) == 1 and cost(stms) <= _LIGHT and all(element_of(x).kind in "biu" for x in computed)


@dataclass(frozen=True, slots=True)
class _Updates:
    k: Task
    elements: Elements
    dest: Stored
    row: Callable[[Exp], Exp]
    update: Callable[[Exp, Value], None]

    def directly(self, first: Exp, last: Exp) -> None:
        """Vectors only look for indices that are outside, which spares each update a branch."""
        k, rows = self.k, self.k.lets([self.row(lit(turn)) for turn in range(TURNS)], "row")
        bins = k.host.count(self.dest.shape)

        def element(index: Exp) -> tuple[Exp, Exp, Value]:
            return locate(k, self.dest, Thread(k, k).call(self.elements.function, [(index,)]))

        def confined(offset: Exp) -> Exp:
            """An index is read twice. If another thread changes it in between, no more than a bin may be wrong."""
            if bins.known and bins.known.bit_count() == 1:
                return offset & (bins.known - 1)
            return smaller(offset.to(U64), k.size(bins - 1, "last_bin").to(U64)).to(I64)

        with k.count(first, last, k.lanes, "start") as start:
            prefetch(k, [k.host.stored[x] for x in self.elements.streamed], start)
            gaps = k.variable(TRUE, "gaps")
            with k.when(start + k.lanes <= last):
                k.set(gaps, any_lane(~element(start + LANE)[0]))
            with k.when(rarely(gaps)), k.count(start, smaller(start + k.lanes, last), hint="index") as index:
                inside, offset, value = element(index)
                with k.when(inside):
                    self.update(k.let(rows[0] + offset, "slot"), value)
            with k.otherwise(), k.count(start, start + k.lanes, _STEP, "step") as step:
                for j in range(_STEP):
                    _, offset, value = element(step + j)
                    self.update(k.let(rows[j % TURNS] + confined(offset), "slot"), value)

    def by_vectors(self, first: Exp, last: Exp) -> None:
        """An element's slot is its row plus its offset, or -1 if it has none."""
        k, rank = self.k, len(self.dest.shape)
        waiting = Table.on_stack(k, fields(I64, *self.elements.result_types[rank:]), k.lanes, "waiting")
        rows, gaps = k.let(self.row(LANE % TURNS), "rows"), k.variable(FALSE, "gaps")

        def set_aside(vector: Vector, results: list[Value]) -> None:
            inside, offset, value = locate(k, self.dest, tuple(chain(*results)))
            inside = k.let(vector.mask & inside, "inside")
            k.set_all(waiting[LANE], (select(inside, rows + offset, -1), *value))
            k.set(gaps, any_lane(~inside))

        def make(lane: Exp) -> None:
            slot, *value = waiting[lane]
            self.update(k.let(slot, "slot"), tuple(value))

        def make_updates(start: Exp) -> None:
            with k.when(gaps):
                k.comment("Close the gaps with no branch, which could not be predicted.")
                kept = k.variable(lit(0), "kept")
                with k.count(0, k.lanes, hint="lane") as lane:
                    entry = k.lets(waiting[lane], "entry")
                    k.set_all(waiting[kept], entry)
                    k.set(kept, kept + (entry[0] >= 0).to(I64))
                with k.count(0, kept, hint="lane") as lane:
                    make(lane)
            with k.otherwise(), k.count(0, k.lanes, _STEP, "step") as step:
                for j in range(_STEP):
                    make(step + j)

        sweep(k, self.elements, first, last, set_aside, then=make_updates)
