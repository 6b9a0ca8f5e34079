"""A map of maps and a map of several dimensions are one thing: `collapse` and `split` turn each into the other."""

from collections.abc import Sequence
from dataclasses import replace

from soac.compiler.cost import is_cheap
from soac.compiler.guards import emit_check_unless_empty
from soac.compiler.uses import needs
from soac.ir.builder import Builder
from soac.ir.nodes import Assert, Body, Lambda, Map, Program, Stm
from soac.ir.traverse import Rewriter, names_of, rebuild, walk
from soac.ir.types import I64, Array, Atom, Var, element_of, shape_of


def split(stm: Stm, exp: Map, rank: int, builder: Builder) -> Stm:
    """The same results from a map over the first `rank` axes, whose rows come from a map over the others."""
    index, body = exp.body.params, exp.body.body
    rows = tuple(builder.var(x.name, Array(element_of(x), shape_of(x)[rank:])) for x in stm.targets)
    inner = Stm(rows, Map(exp.shape[rank:], Lambda(index[rank:], body)), stm.location)
    return replace(stm, exp=Map(exp.shape[:rank], Lambda(index[:rank], Body((inner,), rows))))


def collapse(program: Program) -> Program:
    """Make each perfect nest of maps one map. Cheap scalar code between its levels is repeated for each element."""
    if not any(
        isinstance(stm.exp, Map) and any(map(shape_of, stm.exp.body.body.results)) for stm in walk(program.body.stms)
    ):
        return program
    return _Collapser(Builder(names_of(program))).program(program)


class _Collapser(Rewriter):
    def stm(self, stm: Stm) -> None:
        exp = rebuild(stm.exp, self.atom, self.function)
        self.keep(stm, (isinstance(exp, Map) and self._collapsed(stm, exp)) or exp)

    def _collapsed(self, stm: Stm, exp: Map) -> Map | None:
        body, builder = exp.body.body, self.builder
        maps = [(inner, inner.exp) for inner in body.stms if isinstance(inner.exp, Map)]
        scalars = [inner for inner in body.stms if not isinstance(inner.exp, Map)]
        rows = {x for inner, _ in maps for x in inner.targets}
        # A row that no inner map makes is an array from outside.
        ranks = {len(inner.shape) for _, inner in maps} | {len(shape_of(x)) for x in body.results if x not in rows}
        shapes = {shape_of(x)[: len(exp.shape) + min(ranks)] for x in stm.targets}
        if len(ranks) != 1 or 0 in ranks or len(shapes) != 1 or len({inner.shape for _, inner in maps}) > 1:
            return None
        if not is_cheap(scalars) or any(shape_of(x) for inner in scalars for x in inner.targets):
            return None
        if not rows <= set(body.results) or not all(rows.isdisjoint(needs(inner)) for inner in body.stms):
            return None
        if not self._keep_checks(exp, scalars):
            return None

        def element(*index: Var) -> list[Atom]:
            builder.stms += scalars
            elements: dict[Atom, Atom] = {}
            for inner, function in maps:
                elements.update(zip(inner.targets, Rewriter(builder).call(function.body, index), strict=True))
            return [elements.get(x) or builder.index(x, *index) for x in body.results if isinstance(x, Var)]

        inner_map = builder.function([builder.var("j", I64) for _ in range(ranks.pop())], element)
        return Map(shapes.pop(), Lambda((*exp.body.params, *inner_map.params), inner_map.body))

    def _keep_checks(self, exp: Map, scalars: Sequence[Stm]) -> bool:
        """Rows without elements would skip the checks between the levels. Repeat them outside, if that can be done.

        An index may go unchecked there, since no element uses what it reads.
        """
        local = {*exp.body.params, *(x for stm in scalars for x in stm.targets)}
        checks = [(stm, stm.exp) for stm in walk(scalars) if isinstance(stm.exp, Assert)]
        checks = [(stm, check) for stm, check in checks if check.failure.error != IndexError.__name__]
        if not all(stm in scalars and local.isdisjoint(needs(stm)) for stm, _ in checks):
            return False
        for stm, check in checks:
            emit_check_unless_empty(self.builder, exp.shape, stm, check)
        return True
