"""Simplify in one walk: algebraic rules, common subexpressions, known conditions and equal sizes; then dead code.

Nothing that reads memory or can fail leaves the branch that guards it.
"""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager

from soac.compiler.cost import cost
from soac.compiler.dead_code import remove_dead_code
from soac.compiler.ranges import Ranges
from soac.compiler.rules import RULES, Facts
from soac.ir.builder import Builder
from soac.ir.nodes import Apply, Assert, Body, Cast, Exp, If, Index, Lambda, Program, Soac, Stm
from soac.ir.sizes import EqualSizes
from soac.ir.spans import SIZE
from soac.ir.traverse import Rewriter, indices, names_of, rebuild
from soac.ir.types import FALSE, TRUE, Array, Atom, Const, Var

_SPECULATION = 16
"""A branch that costs no more than this is cheaper computed on both sides."""


def simplify(program: Program) -> Program:
    return remove_dead_code(_Simplifier(program).program(program))


class _Simplifier(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(Builder(names_of(program)))
        self.definitions: dict[Atom, Exp] = {}
        self.facts = Facts(self.definitions, Ranges())
        self.sizes = EqualSizes([*program.sizes, *program.params])
        self.known: ChainMap[Exp | Atom, Atom] = ChainMap()
        """In each open scope, the values of the expressions computed there and of the conditions that hold."""
        for size in program.sizes:
            self.facts.ranges[size] = SIZE

    def atom(self, x: Atom) -> Atom:
        x = super().atom(x)
        return self.sizes.canonical(self.known.get(x, x))

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer = self.known, self.sizes
        self.known, self.sizes = self.known.new_child(), self.sizes.branch()
        with self.facts.ranges.scope():
            yield
        self.known, self.sizes = outer

    def function(self, function: Lambda) -> Lambda:
        with self._scope():
            params = tuple(self.bind(x, self.type(x.type)) for x in function.params)
            self.sizes.bind(params)
            return Lambda(params, self.builder.body(lambda: self.splice(function.body)))

    def stm(self, stm: Stm) -> None:
        if isinstance(stm.exp, If):
            self._branch(stm, stm.exp)
            return
        if isinstance(stm.exp, Soac):
            for index in indices(stm.exp):
                for x, size in zip(index, stm.exp.shape, strict=True):
                    self.facts.ranges.learn_index(x, self.atom(size))
        match exp := rebuild(stm.exp, self.atom, self.function):
            case Apply() | Cast() | Index():
                self._value(stm, exp)
            case Assert(condition):
                if condition != TRUE:
                    self._keep(stm, exp)
                    self._assume(condition, TRUE)
            case _:
                self._keep(stm, exp)

    def _keep(self, stm: Stm, exp: Exp) -> None:
        self.keep(stm, exp)
        self.sizes.learn(self.builder.stms[-1])

    def _value(self, stm: Stm, exp: Apply | Cast | Index) -> None:
        simpler = None
        if not isinstance(exp, Index):
            simpler = next(filter(None, (rule(exp, self.facts) for rule in RULES)), None)
        match simpler or self.known.get(exp):
            case Var() | Const() as value:
                self.alias(stm.targets, [value])
            case Apply() | Cast() as other:
                self._value(stm, other)
            case None:
                self._keep(stm, exp)
                (target,) = stm.targets
                self.known[exp], self.definitions[target] = target, exp
                self.facts.ranges.learn(target, exp)

    def _assume(self, condition: Atom, value: Const) -> None:
        pending = [(condition, value)]
        while pending:
            condition, value = pending.pop()
            if isinstance(condition, Var) and condition not in self.known:
                self.known[condition] = value
                self.facts.ranges.assume(self.definitions.get(condition), value.value)
                match self.definitions.get(condition), value.value:
                    case (Apply("bitwise_and", args), True) | (Apply("bitwise_or", args), False):
                        pending += [(x, value) for x in args]
                    case Apply("invert", (x,)), _:
                        pending.append((x, FALSE if value.value else TRUE))

    def _branch(self, stm: Stm, exp: If) -> None:
        condition = self.atom(exp.condition)
        if isinstance(condition, Const):
            self.alias(stm.targets, self.splice(exp.then if condition.value else exp.otherwise))
        elif _can_speculate(exp):
            sides = zip(stm.targets, self.splice(exp.then), self.splice(exp.otherwise), strict=True)
            for target, a, b in sides:
                self._value(Stm((target,), exp, stm.location), Apply("select", (condition, a, b)))
        else:
            self._keep(
                stm, If(condition, self._side(exp.then, condition, TRUE), self._side(exp.otherwise, condition, FALSE))
            )

    def _side(self, body: Body, condition: Atom, value: Const) -> Body:
        with self._scope():
            self._assume(condition, value)
            return self.builder.body(lambda: self.splice(body))


def _can_speculate(exp: If) -> bool:
    def total(branch: If) -> bool:
        stms = branch.then.stms + branch.otherwise.stms
        return all(isinstance(s.exp, Apply | Cast) or (isinstance(s.exp, If) and total(s.exp)) for s in stms)

    scalars = not any(isinstance(x.type, Array) for x in exp.then.results)
    return scalars and total(exp) and cost(exp.then.stms + exp.otherwise.stms) <= _SPECULATION
