"""Branches on run-time values: trace both arms, then give each value one type whichever arm made it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from numbers import Number

import numpy as np

from soac import trees
from soac.ir.nodes import Apply, Assert, Body, Cast, If, Stm
from soac.ir.spans import SIZE
from soac.ir.types import FALSE, I64, TRUE, Array, Atom, Const, Scalar, Type, Var, const
from soac.tracing.failures import Raised, is_deliberate, record
from soac.tracing.guards import same_constant
from soac.tracing.locations import here, raised_at, refusal
from soac.tracing.sizes import ZERO, holds_outside, unify
from soac.tracing.trace import Scope, current, op
from soac.tracing.tracer import ScalarTracer, Stored, Tracer, View
from soac.tracing.values import (
    as_tracer,
    cast,
    describe,
    freeze,
    is_ndarray,
    is_numeric,
    promoted,
    truth,
    whole,
)

DEAD = object()
"""A value that nothing will read on this path, such as the result of a function that has not returned yet."""

MAX_FORKS = 128


class Arm:
    def __init__(self) -> None:
        self.scope, self.raised = Scope("branch"), True
        self.value: object = DEAD
        self.results: list[Atom] = []

    @staticmethod
    def of(run: Callable[[], object]) -> Arm:
        arm = Arm()
        with current().inside(arm.scope):
            try:
                arm.value, arm.raised = run(), False
            except Raised:
                pass
            except Exception as error:
                if not is_deliberate(error):
                    raise
                record(error, raised_at(error))
        return arm

    @property
    def body(self) -> Body:
        return Body(tuple(self.scope.stms), tuple(self.results))


class Join:
    """The `If` that is being made of two arms. Each value that differs between them becomes one of its results."""

    def __init__(self, condition: Atom, then: Arm, otherwise: Arm) -> None:
        self._condition, self._arms = condition, (then, otherwise)
        self._targets: list[Var] = []
        self._sizes: dict[tuple[Atom, Atom], Var] = {}
        """The results that are sizes, by what each arm gives."""
        self._copied: set[Atom] = set()
        """Sizes that the host chooses, so that guards can go on reading them. An array takes one by being copied."""

    def emit(self) -> None:
        then, otherwise = self._arms
        if then.scope.stms or otherwise.scope.stms or self._targets:
            current().stms.append(Stm(tuple(self._targets), If(self._condition, then.body, otherwise.body), here()))

    def merge(self, a: object, b: object) -> object:
        if a is b:
            return a
        live = [x for x in (a, b) if x is not DEAD]
        if trees.children(live[0]) is not None:
            return self._merge_nodes(a, b, live)
        if not any(isinstance(x, Tracer) for x in live) and self._is_one_constant(live):
            return live[0]
        if not all(map(is_numeric, live)):
            raise self._mismatch(a, b)
        self._disown(live)
        merged = self._merge_tracers([None if x is DEAD else as_tracer(x) for x in (a, b)])
        return Stored(whole(merged)) if any(map(is_ndarray, live)) else merged

    def _is_one_constant(self, live: Sequence[object]) -> bool:
        if len(live) == 1:
            return not any(id(live[0]) in arm.scope.owned for arm in self._arms)
        return isinstance(live[0], Number | str | np.generic | np.dtype) and same_constant(*live)

    def _merge_nodes(self, a: object, b: object, live: Sequence[object]) -> object:
        first, last = live[0], live[-1]
        both_tuples = isinstance(first, tuple) and isinstance(last, tuple) and tuple in (type(first), type(last))
        if not (both_tuples or type(first) is type(last)) or trees.keys(first) != trees.keys(last):
            raise self._mismatch(a, b)
        self._disown(live)
        pairs = zip(*(trees.children(x) or itertools.repeat(DEAD) for x in (a, b)), trees.keys(first), strict=False)
        return trees.rebuilt(last if type(first) is tuple else first, [self.merge(x, y) for x, y, _ in pairs])

    def _merge_tracers(self, values: Sequence[Tracer | None]) -> Tracer:
        live = [x for x in values if x is not None]
        if live[0].ndim != live[-1].ndim:
            raise self._mismatch(*live)
        element, shapes = promoted(*live), [None if x is None else x.sizes for x in values]
        sizes = tuple(self._size(*(x[axis] if x else None for x in shapes)) for axis in range(live[0].ndim))
        results = [self._result(side, x, element, sizes) for side, x in enumerate(values)]
        target = self._give(results, Array(element, sizes) if sizes else element)
        return Stored(target) if sizes else ScalarTracer(target, weak=all(x.weak for x in live))

    def _give(self, results: Sequence[Atom], type: Type) -> Var:
        trace = current()
        for arm, result in zip(self._arms, results, strict=True):
            arm.results.append(result)
        self._targets.append(target := trace.var("t", type))
        if isinstance(type, Scalar) and type.kind in "iu":
            trace.spans[target] = trace.spans[results[0]].union(trace.spans[results[1]])
        return target

    def _size(self, a: Atom | None, b: Atom | None) -> Atom:
        """The size of a result's axis. An arm whose array nothing will read has none."""
        trace, live = current(), [x for x in (a, b) if x is not None]
        if all(holds_outside(x, *(arm.scope for arm in self._arms)) for x in live):
            if unify(live[0], live[-1]):
                return live[0]
            if all(map(trace.is_on_host, (self._condition, *live))):
                self._copied.add(size := op("select", self._condition, *live))
                return size
        if (pair := (a or ZERO, b or ZERO)) not in self._sizes:
            self._sizes[pair] = size = self._give(pair, I64)
            trace.narrow(size, SIZE)
        return self._sizes[pair]

    def _result(self, side: int, x: Tracer | None, element: Scalar, sizes: tuple[Atom, ...]) -> Atom:
        given = {size: pair[side] for pair, size in self._sizes.items()}
        own_sizes = [given.get(size, size) for size in sizes]
        with current().inside(self._arms[side].scope):
            x = View(element, own_sizes, lambda _: const(0, element)) if x is None else cast(x, element)
            return whole(x if self._copied.isdisjoint(sizes) else View(element, own_sizes, x.read))

    @staticmethod
    def _disown(values: Sequence[object]) -> None:
        """The merged value is a copy of one of these, where Python has an alias."""
        for value in values:
            freeze(value)

    @staticmethod
    def _mismatch(*values: object) -> Exception:
        live = [x for x in values if x is not DEAD]
        if all(x is not None and trees.children(x) is None and not is_numeric(x) for x in live):
            kinds = " or ".join(dict.fromkeys(map(describe, live)))
            message = f"which {kinds} this is depends on a run-time branch, but only numbers and arrays can"
            help = "use it inside each branch, hold its numbers in a named tuple, or make the condition static"
            return refusal(message, help)
        found = " and the other ".join(map(describe, live))
        help = "give numbers or arrays of one rank and structure on every path, or make the condition static"
        return refusal(f"one branch gives {found}, which cannot be chosen between at run time", help)


def branch(
    test: object,
    then: Callable[[], object],
    otherwise: Callable[[], object],
    merge: Callable[[Join, object, object], object] = Join.merge,
) -> object:
    """`then() if test else otherwise()`."""
    condition = truth(test) if isinstance(test, Tracer) else None
    if condition is None or isinstance(condition, Const):
        return then() if (test if condition is None else condition.value) else otherwise()
    first, second = Arm.of(then), Arm.of(otherwise)
    if first.raised or second.raised:
        failing, other = (first, second) if first.raised else (second, first)
        _fail_unless(op("invert", condition) if first.raised else condition, failing)
        _continue_with(other.scope)
        if other.raised:
            raise Raised
        return other.value
    join = Join(condition, first, second)
    value = merge(join, first.value, second.value)
    join.emit()
    return value


def _fail_unless(safe: Atom, failing: Arm) -> None:
    *before, last = failing.scope.stms
    if isinstance(last.exp, Assert) and last.exp.condition == FALSE and _is_total(before):
        current().stms += [*before, Stm((), Assert(safe, last.exp.failure, last.exp.values), last.location)]
    else:
        Join(safe, Arm(), failing).emit()


def _is_total(stms: Sequence[Stm]) -> bool:
    return all(isinstance(stm.exp, Apply | Cast) for stm in stms)


def _continue_with(arm: Scope) -> None:
    """The other arm never ends, so this one needs no `If` around it."""
    scope = current().scope
    scope.stms += arm.stms
    scope.bound |= arm.bound
    scope.computed |= arm.computed
    scope.owned |= arm.owned


class _Undecided(BaseException):
    """Stops a run of `explore` at a condition for which it has no answer yet."""

    def __init__(self, condition: Atom) -> None:
        self.condition = condition


def explore(run: Callable[[], object]) -> object:
    """Run code that was not rewritten. Where it asks for `bool(tracer)`, start it again once for each answer."""
    forks = itertools.count(1)

    def follow(*path: bool) -> object:
        scope, answers, known = current().scope, iter(path), dict[Atom, bool]({TRUE: True, FALSE: False})

        def decide(condition: Atom) -> bool:
            if (answer := known[condition] if condition in known else next(answers, None)) is None:
                raise _Undecided(condition)
            return known.setdefault(condition, answer)

        outer, scope.decide = scope.decide, decide
        try:
            return run()
        except _Undecided as stop:
            test = ScalarTracer(stop.condition)
        finally:
            scope.decide = outer
        if next(forks) > MAX_FORKS:
            help = "loops on run-time values are not supported; many branches need the function's source"
            raise refusal(f"this call takes more than {MAX_FORKS} paths", help)
        return branch(test, lambda: follow(*path, True), lambda: follow(*path, False))

    return follow()
