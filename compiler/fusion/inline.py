"""Compute a map's elements where they are read, through any index function, when that repeats no dear work.

An array is inlined if it is light (`iota`, `replicate`, a slice, a cast), or if its map has one reader that takes each
element once. Dead code removal then drops the map, unless something still needs the array whole.
"""

from collections import ChainMap, defaultdict
from collections.abc import Sequence

from soac.compiler.cost import cost
from soac.compiler.dead_code import prune
from soac.compiler.uses import Use, uses
from soac.ir.builder import Builder
from soac.ir.nodes import Index, Lambda, Map, Program, Reduce, Scan, Stm
from soac.ir.traverse import Rewriter, is_nest, names_of, rebuild, walk
from soac.ir.types import Atom, Var

_LIGHT = 8


def inline(program: Program) -> Program:
    return _Inliner(program).program(program)


class _Inliner(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(Builder(names_of(program)))
        self.elements: dict[Var, tuple[Lambda, int]] = {}
        """For each array to inline, a lambda and which of its results is the element."""
        self.calls: ChainMap[tuple[int, tuple[Atom, ...]], tuple[Atom, ...]] = ChainMap()
        self.uses: defaultdict[Var, list[Use]] = defaultdict(list)
        for use in uses(program.body.stms, program.body.results):
            self.uses[use.array].append(use)

    def function(self, function: Lambda) -> Lambda:
        self.calls = self.calls.new_child()
        rewritten = super().function(function)
        self.calls = self.calls.parents
        return rewritten

    def stm(self, stm: Stm) -> None:
        exp = rebuild(stm.exp, self.atom, self.function)
        if isinstance(exp, Index) and exp.array in self.elements:
            function, position = self.elements[exp.array]
            if (call := (id(function), exp.indices)) not in self.calls:
                self.calls[call] = Rewriter(self.builder, rename=True).call(function, exp.indices)
            self.alias(stm.targets, [self.calls[call][position]])
            return
        targets = self.keep(stm, exp)
        if is_nest(exp):
            return
        if isinstance(exp, Map) and _has_one_reader([use for x in stm.targets for use in self.uses[x]]):
            self.elements |= {x: (exp.body, position) for position, x in enumerate(targets)}
        elif isinstance(exp, Map):
            for target in targets:
                element = prune(exp.body.body, [x is target for x in targets])
                if _is_light(element.stms):
                    self.elements[target] = Lambda(exp.body.params, element), 0


def _is_light(stms: Sequence[Stm]) -> bool:
    return cost(stms) <= _LIGHT and sum(isinstance(stm.exp, Index) for stm in walk(stms)) <= 1


def _has_one_reader(found: Sequence[Use]) -> bool:
    """An aligned reader that can share a loop is left to `merge`, which takes a long chain in linear time."""
    return bool(found) and all(
        use.once
        and use.consumer is found[0].consumer
        and use.indices == found[0].indices
        and (not use.aligned or not isinstance(use.consumer, Map | Reduce | Scan))
        for use in found
    )
