"""Reduce and scan one value per thread, in order, with any operator.

Each wave works through shuffles, and the waves meet once, in shared memory. Every thread must take part, but only the
first `width` have values, and the operator sees no others.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from soac.codegen.imp import TRUE, Exp, Lit, Load, Memory, Operand, Ref, lit, select, smaller
from soac.codegen.kernel.builder import Kernel
from soac.codegen.kernel.operators import Combine
from soac.codegen.values import Value
from soac.ir.types import I32


def shuffle(k: Kernel, direction: str, value: Value, lanes: Operand, *mask: Exp) -> Value:
    return tuple(k.effect(f"shuffle_{direction}", x.type, x, lanes, *mask, hint="other") for x in value)


def _below(position: Exp, width: Exp | None) -> Exp:
    return TRUE if width is None else position < width


@dataclass(frozen=True, slots=True)
class Lanes:
    """`count` lanes of a wave, `stride` apart, that work together. Both are powers of two, and may be run-time ones."""

    k: Kernel
    position: Exp
    """Which of them this lane is."""
    count: Exp
    stride: Exp = lit(1, I32)  # noqa: RUF009
    mask: tuple[Exp, ...] = ()
    """The lanes that come to each operation together, unless all the wave's do."""

    @staticmethod
    def of_wave(k: Kernel, count: int | None = None) -> "Lanes":
        return Lanes(k, k.constants.lane, lit(count or k.constants.wave_size, I32))

    @contextmanager
    def _doubling(self) -> Iterator[Exp]:
        known = isinstance(self.count, Lit)
        most = int(self.count.value) if isinstance(self.count, Lit) else self.k.constants.wave_size
        with self.k.unrolled(0, most.bit_length() - 1, "step") as step:
            reach = self.k.let((lit(1) << step).to(I32), "reach")
            if not known:
                self.k.break_if(reach >= self.count)
            yield reach

    def reduce(self, combine: Combine, value: Value, width: Exp | None = None) -> Value:
        """The fold of the first `width` values, in the first lane."""
        k, total = self.k, self.k.variables(value, "total")
        with self._doubling() as reach:
            other = shuffle(k, "down", total, reach * self.stride, *self.mask)
            # Only lanes at a multiple of twice the reach hold a run of neighbours that the result needs.
            with k.when((self.position & (reach * 2 - 1)).eq(0) & _below(self.position + reach, width)):
                k.set_all(total, combine(total, other))
        return total

    def scan(
        self, combine: Combine, value: Value, active: Exp = TRUE, joined: Callable[[Exp], Exp] = lambda reach: TRUE
    ) -> tuple[Ref, ...]:
        """The inclusive folds of the `active` lanes, which come first. `joined` says how far back a segment goes."""
        k, running = self.k, self.k.variables(value, "running")
        with self._doubling() as reach:
            other = self.earlier(running, reach)
            with k.when((self.position >= reach) & active), k.when(joined(reach)):
                k.set_all(running, combine(other, running))
        return running

    def earlier(self, value: Value, reach: Operand = 1) -> Value:
        """The value of a lane before this one. It means nothing if there is none."""
        return shuffle(self.k, "up", value, self.stride * reach, *self.mask)

    def broadcast(self, value: Value, position: Operand = 0) -> Value:
        source = self.k.constants.lane + (position - self.position) * self.stride
        return shuffle(self.k, "from", value, self.k.let(source, "source"), *self.mask)


def wave_reduce(k: Kernel, combine: Combine, value: Value, width: Exp | None = None, lanes: int | None = None) -> Value:
    """The fold of a wave's first `width` values, in lane 0. `lanes` is a power of two that bounds `width`."""
    return Lanes.of_wave(k, lanes).reduce(combine, value, width)


def group_reduce(k: Kernel, combine: Combine, value: Value, width: Exp | None = None) -> Value:
    """The fold of the first `width` threads' values, by default of all, in thread 0."""
    c = k.constants
    total = wave_reduce(k, combine, value, None if width is None else width - c.wave * c.wave_size)
    totals = _share(k, total, c.lane.eq(0))
    waves = lit(c.waves, I32) if width is None else k.let((width + (c.wave_size - 1)) // c.wave_size, "waves")
    result = k.variables(total, "total")
    with k.when(c.wave.eq(0)):
        mine = k.lets(_row(totals, smaller(c.lane, c.waves - 1)), "total")
        k.set_all(result, wave_reduce(k, combine, mine, waves, 1 << (c.waves - 1).bit_length()))
    _reuse(k)
    return result


@dataclass(frozen=True, slots=True)
class Scanned:
    inclusive: Value
    exclusive: Value
    """The fold at the thread before. It means nothing in thread 0."""
    total: Value
    """The fold at the last thread that has a value, in every thread."""


def group_scan(
    k: Kernel,
    combine: Combine,
    value: Value,
    width: Exp | None = None,
    crosses: Callable[[Exp, Exp], Exp] | None = None,
) -> Scanned:
    """`crosses(a, b)` says whether a segment starts after thread `a` and no later than thread `b`."""
    c, thread = k.constants, k.constants.local_id

    def joined(earlier: Exp, later: Exp) -> Exp:
        return ~crosses(earlier, later) if crosses else TRUE

    def last_of(wave: Exp) -> Exp:
        end = (wave.to(I32) + 1) * c.wave_size
        return (end if width is None else smaller(end, width)) - 1

    lanes = Lanes.of_wave(k)
    running = lanes.scan(combine, value, _below(thread, width), lambda reach: joined(thread - reach, thread))
    totals = _share(k, running, thread.eq(last_of(c.wave)))
    total = k.variables(_row(totals, 0), "total")
    before = k.variables(total, "before")
    with k.unrolled(1, c.waves, "w") as w, k.when(_below(w * c.wave_size, width)):
        k.set_all(before, [select(c.wave.eq(w), a, b) for a, b in zip(total, before, strict=True)])
        with k.when(joined(last_of(w - 1), last_of(w))):
            k.set_all(total, combine(total, _row(totals, w)))
        with k.otherwise():
            k.set_all(total, _row(totals, w))
    with k.when((c.wave > 0) & _below(thread, width)), k.when(joined(c.wave * c.wave_size - 1, thread)):
        k.set_all(running, combine(before, running))
    _reuse(k)
    previous = lanes.earlier(running)
    exclusive = [select(c.lane.eq(0), a, b) for a, b in zip(before, previous, strict=True)]
    return Scanned(running, k.lets(exclusive, "before"), total)


def _share(k: Kernel, value: Value, speaker: Exp) -> list[Memory]:
    """Show the whole group the value of one thread of each wave."""
    totals = [k.alloc_local(x.type, k.constants.waves, "wave_totals") for x in value]
    with k.when(speaker):
        k.set_all(_row(totals, k.constants.wave), value)
    k.barrier()
    return totals


def _reuse(k: Kernel) -> None:
    """In a loop, the next round must not overwrite the waves' totals while a slower wave still reads them."""
    if k.loop_depth:
        k.barrier()


def _row(arrays: list[Memory], index: Operand) -> tuple[Load, ...]:
    return tuple(array[index] for array in arrays)
