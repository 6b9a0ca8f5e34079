"""Whether an operator keeps a law on some operands, but for rounding.

The operator is a black box. Two sides differ by rounding if they are a few ulp apart, or if nudging the operands and
the partial results by a few ulp moves them as far. That allows for cancellation, in whichever fields it happens.
"""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from enum import Enum
from typing import TypeAlias

import numpy as np

from soac.combinators.backend import Fields, Value
from soac.ir.frozen import frozen
from soac.testing.closeness import distance, is_float, nudged, ulp

Combine: TypeAlias = Callable[[Fields, Fields], Fields]
Term: TypeAlias = "str | tuple[Term, Term]"

OPERATOR_ERRORS = ArithmeticError, AssertionError, LookupError, ValueError
"""What an operator may raise on operands that it was not written for."""

_FLOOR, _NUDGE, _MARGIN, _TRIALS = 32, 4, 8, 12
_MATCH = 1 / 32
"""Two gaps match if they differ by this share."""


class Law(Enum):
    """Pairs of terms that must be equal."""

    ASSOCIATIVE = (((("a", "b"), "c"), ("a", ("b", "c"))),)
    NEUTRAL = ((("ne", "a"), "a"), (("a", "ne"), "a"))
    COMMUTATIVE = ((("a", "b"), ("b", "a")),)

    @property
    def arity(self) -> int:
        return {Law.ASSOCIATIVE: 3, Law.NEUTRAL: 1, Law.COMMUTATIVE: 2}[self]

    @property
    def denial(self) -> str:
        return "ne is not neutral" if self is Law.NEUTRAL else f"the operator is not {self.name.lower()}"


@frozen
class Witness:
    law: Law
    operands: Sequence[Fields]
    sides: Sequence[tuple[Term, Fields | Exception]]

    def describe(self, neutral: Fields, show: Callable[[Fields], str]) -> str:
        named = [("ne", neutral)] * (self.law is Law.NEUTRAL) + list(zip("abc", self.operands, strict=False))
        lines = [f"{name} = {show(value)}" for name, value in named]
        for term, value in self.sides:
            if not isinstance(term, str):
                lines.append(
                    f"{_spelled(term)} " + (f"raises {value!r}" if isinstance(value, Exception) else f"= {show(value)}")
                )
        return "\n".join(f"    {line}" for line in lines)


class OutOfRange(Exception):
    """The operands take the arithmetic beyond the finite numbers, where no law of it holds."""


def _spelled(term: Term) -> str:
    return term if isinstance(term, str) else f"op({_spelled(term[0])}, {_spelled(term[1])})"


def witness(law: Law, combine: Combine, neutral: Fields, operands: Sequence[Fields]) -> Witness | None:
    """How these operands break the law, if they do."""
    for terms in law.value:
        trial = _Trial(combine, {"ne": neutral, **dict(zip("abc", operands, strict=False))})
        left, right = sides = [trial.attempt(term) for term in terms]
        if isinstance(left, Exception) or isinstance(right, Exception):
            if trial.is_out_of_range():
                raise OutOfRange
        elif trial.agree(terms, left, right):
            continue
        return Witness(law, operands, list(zip(terms, sides, strict=True)))
    return None


class _Trial:
    def __init__(self, combine: Combine, named: dict[str, Fields]) -> None:
        self._combine, self._named = combine, named
        self._operands = [x for x in named.values() if not all(map(_same, x, named["ne"]))]
        self._steps: list[tuple[Fields, Fields, Fields]] = []
        self._flags: set[str] = set()

    def attempt(self, term: Term) -> Fields | Exception:
        try:
            with np.errstate(all="call", call=lambda flag, _: self._flags.add(flag)):
                return self._value(term, lambda fields: fields)
        except OverflowError as error:
            raise OutOfRange from error
        except OPERATOR_ERRORS as error:
            return error

    def _value(self, term: Term, adjust: Callable[[Fields], Fields]) -> Fields:
        if isinstance(term, str):
            return self._named[term]
        left, right = (adjust(self._value(part, adjust)) for part in term)
        self._steps.append((left, right, result := self._combine(left, right)))
        return result

    def _computed(self) -> list[bool]:
        """The fields of floats that are not just picked from one operand. A mere choice is exact, even in a tie."""
        return [
            is_float(ne) and any(not (_same(z[k], x[k]) or _same(z[k], y[k])) for x, y, z in self._steps)
            for k, ne in enumerate(self._named["ne"])
        ]

    def is_out_of_range(self) -> bool:
        if not any(map(is_float, self._named["ne"])):
            return False
        is_finite = all(np.isfinite(x).all() for fields in self._operands for x in fields)
        is_arithmetic = "invalid value" in self._flags or any(self._computed())
        return not self._flags.isdisjoint(["overflow", "underflow"]) or (is_arithmetic and not is_finite)

    def agree(self, terms: Sequence[Term], left: Fields, right: Fields) -> bool:
        if all(map(_same, left, right)):
            return True
        gaps, slack = list(map(distance, left, right)), list(map(self._floor, range(len(left))))
        if _within(gaps, slack):
            return True
        if self.is_out_of_range():
            raise OutOfRange
        computed, rng = self._computed(), np.random.default_rng(0)

        def nudge(fields: Fields) -> Fields:
            steps = (_NUDGE * rng.integers(-1, 2, np.shape(x)) for x in fields)
            return [nudged(x, step) if moves else x for x, step, moves in zip(fields, steps, computed, strict=True)]

        for term, exact in itertools.islice(
            itertools.cycle(zip(terms, (left, right), strict=True)), 2 * _TRIALS * any(computed)
        ):
            with np.errstate(all="ignore"), contextlib.suppress(*OPERATOR_ERRORS):
                moved = map(distance, self._value(term, nudge), exact)
                slack = [np.maximum(old, _MARGIN * new) for old, new in zip(slack, moved, strict=True)]
            if _within(gaps, slack):
                return True
        return False

    def _floor(self, k: int) -> Value:
        """An operator may hold constants near 1, as `1 - (1 - a) * (1 - b)` does, against which it rounds.

        A smaller `ne` sets the scale instead. Otherwise `1e-8`, or the least normal float, would pass for 0.
        """
        if not is_float(ne := self._named["ne"][k]):
            return 0
        magnitudes = [abs(x[k]) for x in self._operands]
        unit = float(np.max(abs(ne), where=abs(ne) < 1, initial=0)) or 1
        largest = max([unit, *(np.max(x, where=np.isfinite(x), initial=0) for x in map(np.asarray, magnitudes))])
        return _FLOOR * ulp(ne.real.dtype.type(largest))


def _same(x: Value, y: Value) -> bool:
    return bool(np.all((x == y) | ((x != x) & (y != y))))


def _within(gaps: Sequence[Value], slack: Sequence[Value]) -> bool:
    """A field may also gain what rounding has taken from another, as in a compensated sum."""
    fields = list(zip(gaps, slack, strict=True))
    lost = [gap for gap, allowed in fields if np.all(gap <= allowed) and np.isfinite(gap).all()]
    return all(
        np.all(gap <= allowed)
        or any(x.shape == gap.shape and np.all(abs(gap - x) <= allowed + _MATCH * x) for x in lost)
        for gap, allowed in fields
    )
