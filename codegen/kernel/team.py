"""A team: the threads that work on one row together. It is some lanes in each of one or all of a group's waves.

Every member must come to each of its operations. Teams within a wave may go their own ways; those that span waves
meet at the group's barrier, so all the teams of a group must then go the same way.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from soac.codegen.host.size import Size
from soac.codegen.imp import FALSE, Exp, lit, select
from soac.codegen.kernel.builder import Kernel
from soac.codegen.kernel.group import Lanes
from soac.codegen.kernel.operators import Combine
from soac.codegen.values import Value
from soac.ir.types import I32, U32


@dataclass(frozen=True, slots=True)
class Met:
    """What a team's waves learn when they meet."""

    before: Value
    """The fold of the earlier waves. It means nothing in the first."""
    total: Value


@dataclass(frozen=True, slots=True)
class Team:
    k: Kernel
    lanes: Lanes
    waves: int
    seat: Exp
    """Which of the group's teams this is."""
    seats: Size

    @staticmethod
    def within_wave(k: Kernel, members: Size) -> Team:
        """Neighbouring lanes, as many as a power of two says."""
        c, count = k.constants, k.size(members, "members", I32)
        position = k.let(c.lane & (count - 1), "member")
        mask = k.size((Size(1) << members) - 1, "mask", U32) << (c.lane - position).to(U32)
        seat = k.let(c.local_id >> _log2(k, members), "seat")
        return Team(k, Lanes(k, position, count, mask=(k.let(mask, "mask"),)), 1, seat, Size(c.group_size) // members)

    @staticmethod
    def whole_group(k: Kernel) -> Team:
        return Team(k, Lanes.of_wave(k), k.constants.waves, lit(0, I32), Size(1))

    @staticmethod
    def interleaved(k: Kernel, teams: Size, *, one_wave: bool = False) -> Team:
        """Neighbouring lanes are in neighbouring teams, of which a wave has a power of two."""
        c, stride = k.constants, k.size(teams, "teams", I32)
        position, count = k.let(c.lane >> _log2(k, teams), "member"), k.size(Size(c.wave_size) // teams, "lanes", I32)
        lanes, seat = Lanes(k, position, count, stride), k.let(c.lane & (stride - 1), "seat")
        if one_wave:
            return Team(k, lanes, 1, k.let(c.wave * stride + seat, "seat"), teams * c.waves)
        return Team(k, lanes, c.waves, seat, teams)

    @property
    def is_interleaved(self) -> bool:
        return self.lanes.stride != lit(1, I32)

    @property
    def wave(self) -> Exp:
        """Which of the team's waves this member is in."""
        return self.k.constants.wave if self.waves > 1 else lit(0, I32)

    @property
    def rank(self) -> Exp:
        return self.wave * self.lanes.count + self.lanes.position

    @property
    def size(self) -> Exp:
        return self.lanes.count * self.waves

    @property
    def leads(self) -> Exp:
        """True in one member."""
        return self.rank.eq(0)

    def barrier(self) -> None:
        if self.waves > 1:
            self.k.barrier()
        else:
            self.k.do("sync_wave", *self.lanes.mask)

    def meet(self, combine: Combine, value: Value, present: Callable[[Exp], Exp]) -> Met:
        """Fold the values in the first lanes of the `present` waves, which come first, and tell every member."""
        k, stride = self.k, self.lanes.stride
        if self.waves == 1:
            return Met(value, self.lanes.broadcast(value))
        seats = k.constants.wave_size if self.is_interleaved else 1
        posted = [k.alloc_local(x.type, self.waves * seats, "wave_totals") for x in value]
        with k.when(self.lanes.position.eq(0)):
            k.set_all([x[self.wave * stride + self.seat] for x in posted], value)
        k.barrier()
        total = k.variables([x[self.seat] for x in posted], "total")
        before = k.variables(total, "before")
        with k.unrolled(1, self.waves, "w") as w, k.when(present(w.to(I32))):
            k.set_all(before, [select(self.wave.eq(w.to(I32)), a, b) for a, b in zip(total, before, strict=True)])
            k.set_all(total, combine(total, tuple(x[w * stride + self.seat] for x in posted)))
        if k.loop_depth:
            k.barrier()
        return Met(before, total)

    def reduce(self, combine: Combine, value: Value, width: Exp) -> Value:
        """The fold of the first `width` members' values, in every member. It means nothing if there are none."""
        k, count = self.k, self.lanes.count
        total = self.lanes.reduce(combine, value, k.let(width - self.wave * count, "lanes"))
        return self.meet(combine, total, lambda wave: wave * count < width).total

    def broadcast(self, value: Value) -> Value:
        """The leader's value."""
        return self.meet(lambda first, _: first, value, lambda _: FALSE).total

    def any(self, condition: Exp) -> Exp:
        if self.waves == 1:
            return self.k.effect("ballot", U32, condition, *self.lanes.mask, hint="votes").ne(0)
        return self.reduce(lambda a, b: (a[0] | b[0],), (condition,), self.size)[0]


def _log2(k: Kernel, power: Size) -> Exp:
    return k.size(power.bit_length() - 1, "shift", I32)
