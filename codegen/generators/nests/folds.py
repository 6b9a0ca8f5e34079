"""Reduce and scan a row with a team, in order, with any operator.

A member folds each of its runs; lanes exchange those folds by shuffles; waves meet once in shared memory. The
grouping depends only on sizes, so every run gives the same bits. Folds start absent, and the operator sees no padding.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from soac.codegen.generators.nests.pace import Pace
from soac.codegen.generators.nests.rounds import Feed, Round, Sink
from soac.codegen.imp import TRUE, Exp, smaller
from soac.codegen.kernel.operators import Combine, Fold, flipped, optional
from soac.codegen.kernel.places import Place, row_at
from soac.codegen.kernel.team import Team
from soac.codegen.kernel.thread import Thread
from soac.codegen.values import Value, fields, split
from soac.ir.nodes import Reduce, Scan, Soac
from soac.ir.types import element_of


@dataclass(frozen=True, slots=True)
class Work:
    """A team's part of one combinator: the flat indices from `first` to `stop`."""

    team: Team
    thread: Thread
    pace: Pace
    first: Exp
    stop: Exp
    confess: Callable[[], None]
    """Report a failed check. That must happen before another thread can see the garbage that followed it."""

    def share(self) -> Exp:
        """How many consecutive elements each wave takes."""
        count, waves, gap = self.stop - self.first, self.team.waves, self.team.lanes.count * self.pace.run
        return self.team.k.let(
            count if waves == 1 else ((count + (waves - 1)) // waves + (gap - 1)) & (0 - gap), "share"
        )

    @contextmanager
    def rounds(self, exp: Soac, share: Exp) -> Iterator[Round]:
        """Those of this wave's share."""
        k, first = self.team.k, self.team.k.let(self.first + self.team.wave * share, "first")
        stop = k.let(smaller(first + share, self.stop), "stop") if self.team.waves > 1 else self.stop
        with k.count(first, stop, self.team.lanes.count * self.pace.items, "start") as start:
            yield Round(self.team, self.thread, exp, self.pace, start, stop)


def reduce_row(work: Work, exp: Reduce, combine: Combine, outputs: Sequence[Place]) -> Value:
    """The fold of the elements, without the neutral one, in every member. It means nothing if there are none."""
    team, k, share = work.team, work.team.k, work.share()
    types, in_order = fields(*map(element_of, exp.op.neutral)), not exp.op.commutative
    total = Fold(k, combine, types)
    with work.rounds(exp, share) as round:
        feed, sink = Feed(round, work.pace.reads), Sink(round, outputs)
        # A subtotal for each round keeps a float sum's rounding error small.
        subtotal = Fold(k, combine, types, "subtotal")
        with round.runs(together=in_order) as run:
            mine = Fold(k, combine, types, "mine") if in_order else subtotal
            with k.when(run.exists if in_order else TRUE):
                with round.elements(run) as (slot, flat):
                    values = feed.call(slot, flat)
                    sink.set(slot, values[len(types) :])
                    mine.add(values[: len(types)])
                sink.store(run)
            if in_order:
                work.confess()
                subtotal.add(team.lanes.reduce(combine, mine.value[1:], run.lanes), team.lanes.position.eq(0))
        total.add(subtotal.value[1:], subtotal.value[0])
        sink.flush()

    count = k.let(work.stop - work.first, "count")
    value: Value = total.value[1:]
    if not in_order:
        work.confess()
        value = team.lanes.reduce(combine, value, k.let((count - team.wave * share) // work.pace.run, "lanes"))
    return team.meet(combine, value, lambda wave: wave * share < count).total


def scan_row(
    work: Work, exp: Scan, combine: Combine, outputs: Sequence[Place], earlier: Callable[[Combine, Value], Value] | None
) -> None:
    """The team takes a tile at a time, a round for each wave.

    If other teams have the rest of the row, there is one tile. Given its total, `earlier` gives the optional fold of
    the tiles before it.
    """
    team, k, pace = work.team, work.team.k, work.pace
    combine = flipped(combine) if exp.reverse else combine
    piece, carry = team.lanes.count * pace.items, k.variables(work.thread.all(exp.op.neutral), "carry")
    with k.count(work.first, work.stop, piece * team.waves, "tile") as first:
        tile = _Tile(work, Round(team, work.thread, exp, pace, first + team.wave * piece, work.stop), exp, combine)
        met = team.meet(combine, tile.fold(), lambda wave: first + wave * piece < work.stop)
        if earlier:
            k.set_all(carry, optional(k, combine)((TRUE, *carry), earlier(combine, met.total))[1:])
        prefix = k.variables(carry, "prefix")
        with k.when((team.wave > 0) & (tile.round.filled > 0)):
            k.set_all(prefix, combine(prefix, met.before))
        tile.finish(prefix, outputs)
        with k.when(first + piece * team.waves < work.stop):
            k.set_all(carry, combine(carry, met.total))


class _Tile:
    """A wave's part of a scan's tile, in registers."""

    def __init__(self, work: Work, round: Round, exp: Scan, combine: Combine) -> None:
        self.work, self.round, self.exp, self.combine = work, round, exp, combine
        self.types = [element_of(x) for x in exp.body.body.results]
        self.held = [round.hold(type, work.pace.items, "element") for type in self.types]
        self.operands = self.held[: len(exp.op.neutral)]
        self.before = [round.hold(x.element, work.pace.runs, "before") for x in self.operands]
        """For each run but the wave's very first, the fold of the wave's earlier elements."""

    def fold(self) -> Value:
        """Compute the elements, and give their total."""
        k, round, lanes, combine = self.round.k, self.round, self.work.team.lanes, self.combine
        feed, types = Feed(round, self.work.pace.reads), fields(*(x.element for x in self.operands))
        total = Fold(k, combine, types)
        with round.runs(together=True) as run:
            mine = Fold(k, combine, types, "mine")
            with k.when(run.exists), round.elements(run) as (slot, flat):
                k.set_all(row_at(self.held, slot), feed.call(slot, flat))
                mine.add(row_at(self.operands, slot))
            self.work.confess()
            inclusive = lanes.scan(combine, mine.value[1:], run.exists)
            previous = ((lanes.position > 0) & run.exists, *lanes.earlier(inclusive))
            k.set_all(row_at(self.before, run.number), optional(k, combine)(total.value, previous)[1:])
            total.add(lanes.broadcast(inclusive, smaller(run.lanes, lanes.count) - 1))
        return total.value[1:]

    def finish(self, prefix: Value, outputs: Sequence[Place]) -> None:
        k, round, combine, width = self.round.k, self.round, self.combine, len(prefix)
        assert self.work.pace.after
        feed, sink = Feed(round, self.work.pace.after), Sink(round, outputs)
        with round.runs() as run:
            running = k.variables(prefix, "running")
            with k.when(run.offset > 0):
                k.set_all(running, combine(running, row_at(self.before, run.number)))
            with round.elements(run) as (slot, flat):
                values = row_at(self.held, slot)
                following = k.lets(combine(running, values[:width]), "following")
                args = (*(running if self.exp.exclusive else following), *values[width:])
                sink.set(slot, feed.call(slot, flat, split(args, self.types)))
                k.set_all(running, following)
            sink.store(run)
        sink.flush()
