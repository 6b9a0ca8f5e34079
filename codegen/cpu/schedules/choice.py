"""Update a place by an operator that gives one operand or the other whole, as an arg-min's does.

Most elements lose to the best so far, and by its first field. So the operator's selects are turned back into branches,
which are well predicted, and which read no more fields than they need and mostly store nothing.
"""

from collections.abc import Callable
from functools import partial

from soac.codegen import imp
from soac.codegen.cpu.lanes import rarely
from soac.codegen.cpu.task import Task
from soac.codegen.imp import Load
from soac.codegen.kernel.thread import Thread, operator
from soac.codegen.values import Value, split
from soac.compiler.dead_code import prune
from soac.ir.nodes import Apply, Body, Lambda, Monoid
from soac.ir.types import Atom, element_of

_MOST_STATEMENTS = 20
"""Branches repeat what follows them, so a long operator is better left as it is."""


def update(k: Task, op: Monoid, place: tuple[Load, ...], value: Value) -> None:
    """`place = op(place, value)`, in scalar code."""
    choice = _Choice(k, op, place, value)
    if choice.is_whole(op.combine.body.results) and len(op.combine.body.stms) <= _MOST_STATEMENTS:
        choice.take(op.combine.body.results)
    else:
        k.set_all(place, k.lets(operator(k, op)(place, value), "combined"))


class _Choice:
    def __init__(self, k: Task, op: Monoid, place: tuple[Load, ...], value: Value) -> None:
        self._k, self._function, self._place, self._value = k, op.combine, place, value
        self._left, self._right = op.combine.params[: len(op.neutral)], op.combine.params[len(op.neutral) :]
        self._plain = all(isinstance(stm.exp, Apply) for stm in op.combine.body.stms)
        self._definitions: dict[Atom, Apply] = {
            stm.targets[0]: stm.exp for stm in op.combine.body.stms if isinstance(stm.exp, Apply)
        }

    def is_whole(self, results: tuple[Atom, ...]) -> bool:
        if results in (self._left, self._right):
            return self._plain
        fork = self._fork(results)
        return fork is not None and self.is_whole(fork[1]) and self.is_whole(fork[2])

    def take(self, results: tuple[Atom, ...]) -> None:
        if results == self._right:
            self._k.set_all(self._place, self._value)
        elif fork := self._fork(results):
            self._branch(fork[0], partial(self.take, fork[1]), partial(self.take, fork[2]))

    def _fork(self, results: tuple[Atom, ...]) -> tuple[Atom, tuple[Atom, ...], tuple[Atom, ...]] | None:
        """The one condition that selects all these, and its two sides."""
        selects = [exp.args for x in results if (exp := self._definitions.get(x)) and exp.op == "select"]
        if len(selects) < len(results) or len({args[0] for args in selects}) > 1:
            return None
        conditions, then, otherwise = zip(*selects, strict=True)
        return conditions[0], then, otherwise

    def _branch(self, condition: Atom, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        k, function = self._k, self._function
        match self._definitions.get(condition):
            case Apply("bitwise_or", (first, second)):
                self._branch(first, then, partial(self._branch, second, then, otherwise))
            case Apply("bitwise_and", (first, second)):
                self._branch(first, partial(self._branch, second, then, otherwise), otherwise)
            case _:
                test = Lambda(function.params, prune(Body(function.body.stms, (condition,))))
                operands = split((*self._place, *self._value), [element_of(x) for x in function.params])
                holds = k.let(Thread(k, k).call(test, operands)[0], "holds")
                with k.block() as yes:
                    then()
                with k.block() as no:
                    otherwise()
                # The side that does the least is the usual one, and should need no jump.
                seldom_holds = len(no) < len(yes)
                rare, usual = (yes, no) if seldom_holds else (no, yes)
                k.stms.append(imp.If(rarely(holds if seldom_holds else ~holds), tuple(rare), tuple(usual)))
