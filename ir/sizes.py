"""Which sizes are known to be equal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import copy

from soac.ir.nodes import Apply, Assert, Stm
from soac.ir.types import I64, Atom, Const, Var


class EqualSizes:
    """A union-find over `i64` atoms, united by the assertions that it is shown.

    `bound` are the variables bound before any statement, in order: a program's sizes and parameters.
    """

    def __init__(self, bound: Iterable[Var] = ()) -> None:
        self._age: dict[Var, int] = {x: age for age, x in enumerate(bound)}
        self._comparisons: dict[Atom, tuple[Atom, ...]] = {}
        self._parent: dict[Atom, Atom] = {}

    def bind(self, variables: Iterable[Var]) -> None:
        """Note that these are bound after all before them, so that no earlier size is ever named by one."""
        for x in variables:
            self._age.setdefault(x, len(self._age))

    def learn(self, stm: Stm) -> None:
        """Take in the next statement. Those nested in it teach nothing, since they may not run."""
        self.bind(stm.targets)
        match stm.exp:
            case Apply("equal", args) if args[0].type is I64:
                self._comparisons[stm.targets[0]] = args
            case Assert(condition) if condition in self._comparisons:
                first, second = sorted(map(self.canonical, self._comparisons[condition]), key=self._rank)
                if first != second:
                    self._parent[second] = first

    def branch(self) -> EqualSizes:
        """A copy for a nested body: what is learnt there does not hold outside it."""
        inner = copy(self)
        inner._parent = dict(self._parent)
        return inner

    def canonical(self, size: Atom) -> Atom:
        """The constant that a size equals, or else the earliest-bound variable."""
        while size in self._parent:
            size = self._parent[size]
        return size

    def same(self, first: Sequence[Atom], second: Sequence[Atom]) -> bool:
        """Whether two shapes are known to be equal."""
        return list(map(self.canonical, first)) == list(map(self.canonical, second))

    def _rank(self, size: Atom) -> int:
        # A variable that no statement has bound was bound before them all.
        return -2 if isinstance(size, Const) else self._age.get(size, -1)
