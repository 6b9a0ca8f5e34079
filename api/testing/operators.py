"""Test the operators of a function that is running, on the values that reach them."""

import functools
import itertools
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from types import FrameType
from typing import TypeAlias

import numpy as np

from soac.combinators.backend import Fields, Give, Operator, Value
from soac.combinators.loops import Loops, combined, neutral_of
from soac.ir.errors import Location, explain
from soac.ir.ops import Values
from soac.testing.closeness import distance
from soac.testing.laws import OPERATOR_ERRORS, Combine, Law, OutOfRange, witness
from soac.testing.pasting import shown
from soac.tracing.locations import location_in

Cases: TypeAlias = Iterator[tuple[Law, Sequence[Fields]]]

_SAMPLES = 10
_LONGEST_PART = 200


class Watch:
    """Keeps the first broken law of one call. An operator is tried at once, while its closure still holds."""

    def __init__(self) -> None:
        self.broken: str | None = None
        self.checked: set[Location | None] = set()
        self._runs = Counter[Location | None]()
        self._busy = False

    def see(
        self,
        where: Location | None,
        combine: Combine,
        neutral: Fields,
        commutative: bool,
        runs: Iterable[Sequence[Fields]],
    ) -> None:
        """Each run holds elements that are folded together, in their order. Only those ever meet."""
        if self._busy or self.broken:
            return
        self._busy = True
        try:
            for run in filter(None, runs):
                self._try(where, combine, neutral, self._cases(where, combine, commutative, run))
        finally:
            self._busy = False

    def _cases(self, where: Location | None, combine: Combine, commutative: bool, run: Sequence[Fields]) -> Cases:
        self._runs[where] += 1
        count = self._runs[where]
        if count <= _SAMPLES or count.bit_count() == 1:  # Of a nest's many runs, ever fewer are tried.
            yield from _sample(combine, commutative, run)

    def _try(self, where: Location | None, combine: Combine, neutral: Fields, cases: Cases) -> None:
        self.checked.add(where)
        for law, operands in cases:
            with suppress(OutOfRange):
                if not self.broken and (found := witness(law, combine, neutral, operands)):
                    self.broken = f"{explain(law.denial, where)}\n{found.describe(neutral, _shown)}"


class Scrutiny(Watch):
    """Looks through all of every run for the place where grouping matters most."""

    def _cases(self, where: Location | None, combine: Combine, commutative: bool, run: Sequence[Fields]) -> Cases:
        if len(run) > 2 and not self.broken:
            yield from _widest_steps(combine, run)
            if commutative:
                yield from _widest_steps(combine, [run[i] for i in np.argsort([item[0] for item in run])])


def _shown(fields: Fields) -> str:
    return shown(fields[0] if len(fields) == 1 else tuple(fields))


def _sample(combine: Combine, commutative: bool, run: Sequence[Fields]) -> Cases:
    """Neighbours, and the totals of neighbouring parts."""
    n, rng = len(run), random.Random(0)

    def some(places: range) -> list[int]:
        return list(places) if len(places) <= _SAMPLES else [*places[:4], *rng.sample(places, 4), *places[-2:]]

    triples = [run[i : i + 3] for i in some(range(n - 2))]
    for part in sorted({min(n // 3, size) for size in (2, 12, _LONGEST_PART)} - {0, 1}):
        start = rng.randrange(n - 3 * part + 1)
        with suppress(*OPERATOR_ERRORS):
            triples.append([functools.reduce(combine, run[start + k * part :][:part]) for k in range(3)])
    yield from ((Law.ASSOCIATIVE, triple) for triple in triples)
    yield from ((Law.NEUTRAL, [x]) for x in [*(run[i] for i in some(range(n))), *(x[0] for x in triples[_SAMPLES:])])
    if commutative:
        yield from ((Law.COMMUTATIVE, run[i : i + 2]) for i in some(range(n - 1)))


def _widest_steps(combine: Combine, run: Sequence[Fields]) -> Cases:
    """Cut the run in two at each place in turn. Moving the cut past one element is one use of associativity.

    Those steps lead from the right fold to the left fold. Each field gives the one that moves it most.
    """
    with suppress(*OPERATOR_ERRORS):
        heads = list(itertools.accumulate(run[:-1], combine))
        tails = list(itertools.accumulate(run[:0:-1], lambda tail, item: combine(item, tail)))[::-1]
        for totals in map(np.array, zip(*map(combine, heads, tails), strict=True)):
            before, after = totals[:-1], totals[1:]
            k = int(np.where(np.isfinite(before) & np.isfinite(after), distance(before, after), 0).argmax())
            yield Law.ASSOCIATIVE, [heads[k], run[k + 1], tails[k + 1]]


class WatchedLoops(Loops):
    """The `python` device's combinators. Here an operator is still the user's own, on rows and in segments too."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._bins: defaultdict[tuple[Value, ...], list[Fields]] = defaultdict(list)

    def _see(self, op: Operator, runs: Iterable[Sequence[Fields]]) -> None:
        self._watch.see(_users_call(), functools.partial(combined, op), neutral_of(op), op.commutative, runs)

    def reduce(self, op: Operator, arrays: Fields) -> Fields:
        result = super().reduce(op, arrays)
        self._see(op, [list(zip(*arrays, strict=True))])
        return result

    def scan(self, op: Operator, arrays: Fields, exclusive: bool, reverse: bool) -> Fields:
        result = super().scan(op, arrays, exclusive, reverse)
        self._see(op, [list(zip(*arrays, strict=True))])
        return result

    def segmented_scan(self, op: Operator, flags: Values, arrays: Fields) -> Fields:
        result, items = super().segmented_scan(op, flags, arrays), list(zip(*arrays, strict=True))
        self._see(op, (items[i:j] for i, j in itertools.pairwise([0, *np.flatnonzero(flags), len(items)])))
        return result

    def store(self, bins: Fields, op: Operator | None, index: Fields, item: Fields) -> None:
        if op and all(0 <= i < size for i, size in zip(index, bins[0].shape, strict=False)):
            old, run = [x[tuple(index)].copy() for x in bins], self._bins[tuple(index)]
            run += [old] * (not run)
            run.append([np.broadcast_to(new, x.shape)[()].copy() for new, x in zip(item, old, strict=True)])
        super().store(bins, op, index, item)

    def update(self, dest: Fields, op: Operator | None, indices: Fields, values: Fields) -> Fields:
        result = super().update(dest, op, indices, values)
        if op:
            self._see(op, self._bins.values())
        return result

    def accumulate(self, dest: Fields, op: Operator, n: Value, step: Callable[[Value, Give], None]) -> Fields:
        result = super().accumulate(dest, op, n, step)
        self._see(op, self._bins.values())
        return result


def is_from(frame: FrameType | None, *packages: str) -> bool:
    return frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in packages


def _users_call() -> Location | None:
    frame: FrameType | None = sys._getframe()
    while frame and is_from(frame, "soac"):
        frame = frame.f_back
    return frame and location_in(frame.f_code, frame.f_lasti)
