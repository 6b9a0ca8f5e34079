"""A task folds a *batch* of ragged rows.

Short rows would waste most lanes and end their loops unpredictably. So their elements are computed first, into a stage
in the cache; rows that follow each other in memory count as one for that, and fill whole vectors. Then each lane folds
a row from the stage. A long row is folded by vectors along it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from soac.codegen.cpu.lanes import LANE, Vector, any_lane, lane_bits, lane_value, lanes_below, lanes_from, shift_up
from soac.codegen.cpu.schedules.reduce import Share
from soac.codegen.cpu.schedules.sizing import fitting
from soac.codegen.cpu.schedules.sweep import sweep
from soac.codegen.cpu.schedules.table import Table
from soac.codegen.cpu.schedules.traffic import Outputs, prefetch
from soac.codegen.cpu.task import Task
from soac.codegen.host.env import Stored
from soac.codegen.host.ragged import Ragged
from soac.codegen.host.size import Size
from soac.codegen.imp import Exp, lit, op, select
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.packing import same_bits
from soac.codegen.kernel.thread import Thread, neutral, operator, places
from soac.codegen.values import Value, fields, split
from soac.ir.nodes import Lambda
from soac.ir.types import I32, I64, Scalar, element_of

SHORT = 32
_STAGE_BYTES = 64 * 1024
_MOST_ROWS = 256
_IN_A_ROW = 32
_BLOCK_BYTES = 4096


def operand_types(ragged: Ragged) -> tuple[Scalar, ...]:
    return fields(*map(element_of, ragged.op.neutral))


def most_rows(ragged: Ragged, lanes: int) -> int:
    return min(_MOST_ROWS, fitting(_STAGE_BYTES // SHORT, operand_types(ragged), lanes))


def enter_row(k: Task, ragged: Ragged, values: Value) -> tuple[Exp, Exp]:
    """Have the code that follows be about the row whose `before` gave these values. They start with size and origin."""
    size, origin, *kept = k.lets(values, "row")
    k.scalars |= zip(ragged.kept, split(kept, [element_of(x) for x in ragged.kept]), strict=True)
    return size, origin


def fold_along(k: Task, ragged: Ragged, function: Lambda, begin: Exp, end: Exp) -> Value:
    """The fold of a function's values in a range that is not empty."""
    types, elements = operand_types(ragged), _along(k, function)
    share = Share(
        k, elements, len(ragged.op.neutral), Outputs(k, [], Size(0)), operator(k, ragged.op), types, begin, end
    )
    if ragged.op.commutative:
        return share.in_any_order(k.lanes * _IN_A_ROW)
    return share.in_order(fitting(_BLOCK_BYTES, types, 2 * k.lanes))


def finish_row(k: Task, ragged: Ragged, present: Exp, total: Value, results: Sequence[Stored], row: Exp) -> None:
    fold = k.variables(neutral(k, ragged.op), "fold")
    with k.when(present):
        k.set_all(fold, operator(k, ragged.op)(fold, total))
    values = Thread(k, k).call(ragged.after, split(fold, [element_of(x) for x in ragged.after.params]))
    k.set_all(places(k, results, row), values)


def _along(k: Task, function: Lambda) -> Elements:
    """Only the kernel knows where the range ends."""
    return Elements.of(k.host, function, (k.host.builder.var("end", I64),))


class Batch:
    """The rows from `first` to `last`. Those of more than `longest` elements are left to others."""

    def __init__(self, k: Task, ragged: Ragged, first: Exp, last: Exp, longest: int) -> None:
        self.k, self._ragged, self._first, self._longest = k, ragged, first, longest
        self._count, room = k.let(last - first, "count"), most_rows(ragged, k.lanes) + k.lanes
        before = Elements.of(k.host, ragged.before, ragged.shape)
        self._rows = Table.on_stack(k, fields(*before.result_types), room, "rows")
        self._places = Table.on_stack(k, [I32, I32], room, "places")
        """Where each short row's operands start on the stage, and how many there are."""
        self._stage = Table.on_stack(k, operand_types(ragged), room * SHORT, "stage")
        self._totals = Table.on_stack(k, operand_types(ragged), room, "totals")
        """Of the long rows."""

        def note(vector: Vector, results: list[Value]) -> None:
            k.set_all(self._rows[vector.start - first + LANE], tuple(chain(*results)))

        sweep(k, before, first, last, note)

    def compute(self, leave: Callable[[Exp], None]) -> None:
        """Stage the short rows, fold the long ones, and call `leave` with the number of each other."""
        k, seen = self.k, slice(2, 2 + len(fields(*map(element_of, self._ragged.seen))))
        staged, opener = k.variable(lit(0, I32), "staged"), k.variable(lit(0), "opener")
        with self._vectors() as (at, real):
            size, origin, *_ = here = k.lets(self._rows[at + LANE], "row")
            long, short = k.let(real & (size > SHORT), "long"), k.let(real & (size <= SHORT), "short")
            taken = k.let(select(short, size.to(I32), 0), "taken")
            ends = k.let(_running_sum(k, taken) + staged, "ends")
            k.set_all(self._places[at + LANE], (ends - taken, taken))
            k.set(staged, lane_value(ends, k.lanes - 1))

            following = self._rows[at + LANE + 1]
            joins = same_bits((origin + taken.to(I64), *here[seen]), (following[1], *following[seen]))
            with _each_lane(k, real & ~(joins & lanes_below(self._count - at - 1))) as lane:
                closer = k.let(at + lane, "closer")
                self._stage_rows(opener, closer)
                k.set(opener, closer + 1)
            with _each_lane(k, long) as lane:
                size, origin = enter_row(k, self._ragged, self._rows[at + lane])
                with k.when(size > self._longest):
                    leave(self._first + at + lane)
                with k.otherwise():
                    total = fold_along(k, self._ragged, self._ragged.element, origin, k.let(origin + size, "end"))
                    k.set_all(self._totals[at + lane], total)

    def finish(self, results: Sequence[Stored]) -> None:
        k, combine = self.k, operator(self.k, self._ragged.op)
        with self._vectors() as (at, real):
            size, _ = enter_row(k, self._ragged, self._rows[at + LANE])
            start, taken = k.lets(self._places[at + LANE], "place")
            total, step = k.variables(self._totals[at + LANE], "total"), k.variable(lit(1, I32), "step")
            with k.when(taken > 0):
                k.set_all(total, self._stage[start])
            with k.loop():
                k.break_if(~any_lane(step < taken))
                with k.when(step < taken):
                    k.set_all(total, combine(total, k.lets(self._stage[start + step], "operand")))
                k.set(step, step + 1)
            prefetch(k, results, self._first + at, write=True)
            with k.when(real & (size <= self._longest)):
                finish_row(k, self._ragged, size > 0, total, results, self._first + at + LANE)

    @contextmanager
    def _vectors(self) -> Iterator[tuple[Exp, Exp]]:
        with self.k.count(0, self._count, self.k.lanes, "at") as at:
            yield at, self.k.let(lanes_below(self._count - at), "real")

    def _stage_rows(self, opener: Exp, closer: Exp) -> None:
        """These rows and those between are like one."""
        k, elements = self.k, _along(self.k, self._ragged.element)
        (_, origin), (start, _) = enter_row(k, self._ragged, self._rows[opener]), self._places[opener]
        skip, (last_start, last_taken) = k.let(start.to(I64) - origin, "skip"), self._places[closer]

        def put(vector: Vector, results: list[Value]) -> None:
            k.set_all(self._stage[skip + vector.start + LANE], tuple(chain(*results)))

        sweep(k, elements, origin, k.let((last_start + last_taken).to(I64) - skip, "end"), put)


def _running_sum(k: Task, x: Exp) -> Exp:
    for step in range(k.lanes.bit_length() - 1):
        x = k.let(x + select(lanes_from(1 << step), shift_up(x, 1 << step), 0), "sum")
    return x


@contextmanager
def _each_lane(k: Task, condition: Exp) -> Iterator[Exp]:
    """The numbers of the lanes where a condition holds, in scalar code."""
    pending = k.variable(lane_bits(condition), "pending")
    with k.loop():
        k.break_if(pending.eq(0))
        yield k.let(op("popcount", ~pending & (pending - 1)), "lane")
        k.set(pending, pending & (pending - 1))
