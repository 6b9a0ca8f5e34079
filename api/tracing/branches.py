"""Branches on run-time values: trace both arms, then give each value one type whichever arm made it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from numbers import Number

import numpy as np

from soac import trees
from soac.ir.nodes import Apply, Assert, Body, Cast, If, Stm
from soac.ir.types import FALSE, TRUE, Array, Atom, Const, Scalar, Var, const
from soac.tracing.failures import Raised, is_deliberate, record
from soac.tracing.guards import same_constant
from soac.tracing.locations import here, raised_at, refusal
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
    refuse_in_operator,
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
        trace, live = current(), [x for x in values if x is not None]
        if live[0].ndim != live[-1].ndim:
            raise self._mismatch(*live)
        if live[0].ndim:
            refuse_in_operator("choosing between arrays")
        element = promoted(*live)
        sizes = tuple(itertools.starmap(self._size, zip(live[0].sizes, live[-1].sizes, strict=True)))
        results = [self._result(arm, x, element, sizes) for arm, x in zip(self._arms, values, strict=True)]
        for arm, result in zip(self._arms, results, strict=True):
            arm.results.append(result)
        self._targets.append(target := trace.var("t", Array(element, sizes) if sizes else element))
        if not sizes and element.kind in "iu":
            trace.spans[target] = trace.spans[results[0]].union(trace.spans[results[1]])
        return Stored(target) if sizes else ScalarTracer(target, weak=all(x.weak for x in live))

    def _size(self, a: Atom, b: Atom) -> Atom:
        if any(size in stm.targets for arm in self._arms for stm in arm.scope.stms for size in (a, b)):
            raise refusal("the shape of an array is computed inside the branch", "compute the size before the branch")
        if a == b:
            return a
        trace = current()
        first, second = trace.guard_name(a), trace.guard_name(b)
        if first and second and trace.guards.decide(f"{first} == {second}"):
            trace.check(op("equal", a, b), ValueError, "the branches give arrays of sizes {} and {}", a, b)
            return a
        return op("select", self._condition, a, b)

    @staticmethod
    def _result(arm: Arm, x: Tracer | None, element: Scalar, sizes: tuple[Atom, ...]) -> Atom:
        with current().inside(arm.scope):
            x = View(element, sizes, lambda _: const(0, element)) if x is None else cast(x, element)
            return whole(x if x.sizes == sizes else View(element, sizes, x.read))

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
