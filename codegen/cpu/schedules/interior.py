"""Hoist bounds checks, and the wrapping of negative indices, out of a vector.

Away from the ends of an array, an index that moves with the loop's is above any constant and below any size. Such a
comparison changes at most once within a vector. So if it holds in the first and the last lane it holds in all, and a
version of the body that takes it for granted has no checks, and reads consecutive elements.
"""

from dataclasses import dataclass

from soac.codegen.cpu.schedules.assuming import Assuming
from soac.codegen.host.env import Host
from soac.compiler.dead_code import prune
from soac.ir.builder import Builder, Names
from soac.ir.nodes import Apply, Body, Cast, Exp, Index, Lambda, Map, Stm
from soac.ir.traverse import free_vars, operands, walk
from soac.ir.types import BOOL, I64, TRUE, Atom, Const, Var, shape_of

_STEEPEST, _FARTHEST = 1 << 20, 1 << 60
"""With slopes and constants within these, a value that wraps round inside a vector fails its test at one end."""


@dataclass(frozen=True, slots=True)
class Interior:
    function: Lambda
    """Equal to the original wherever `holds` does."""
    holds: Lambda
    """Of the index alone. It is true between any two nearby points of a row at which it is true."""

    @staticmethod
    def of(host: Host, function: Lambda, shape: tuple[Atom, ...]) -> "Interior":
        index = function.params[: len(shape)]
        finder = _Finder(host, function, shape, index)
        body = finder.builder.body(lambda: finder.splice(function.body))
        test = Builder(finder.builder.names)
        test.stms += finder.arithmetic
        holds: Atom = TRUE
        for comparison in finder.assumed:
            holds = test.apply("bitwise_and", holds, *test.emit(comparison))
        return Interior(Lambda(function.params, prune(body)), Lambda(index, prune(Body(tuple(test.stms), (holds,)))))


class _Finder(Assuming):
    def __init__(self, host: Host, function: Lambda, shape: tuple[Atom, ...], index: tuple[Var, ...]) -> None:
        outside = free_vars(Map(shape, function))
        inside = [*function.params, *(x for stm in walk(function.body.stms) for x in stm.targets)]
        super().__init__(Builder(Names(x.name for x in (*outside, *inside))))
        reads = [stm.exp for stm in walk(function.body.stms) if isinstance(stm.exp, Index)]
        self._sizes = {*shape, *(size for read in reads for size in shape_of(read.array))}
        self._definitions = {x: stm.exp for x, stm in host.deferred.items()}
        self._slopes: dict[Atom, int] = {x: int(x == index[-1]) for x in (*outside, *index)}
        """For values that need no memory: by how much they grow from one element to the next."""
        self.arithmetic: list[Stm] = []
        """The statements that compute those. None can fail, so they may leave their branches."""
        self.assumed: dict[Apply, None] = {}

    def keep(self, stm: Stm, exp: Exp) -> tuple[Var, ...]:
        targets = super().keep(stm, exp)
        if (slope := self._slope_of(exp)) is not None:
            self._slopes[targets[0]], self._definitions[targets[0]] = slope, exp
            self.arithmetic.append(Stm(targets, exp))
        return targets

    def _slope(self, x: Atom) -> int | None:
        return 0 if isinstance(x, Const) else self._slopes.get(x)

    def _slope_of(self, exp: Exp) -> int | None:
        slopes = [slope for x in operands(exp) if (slope := self._slope(x)) is not None]
        if not isinstance(exp, Apply | Cast) or len(slopes) < len(operands(exp)):
            return None
        match exp:
            case _ if not any(slopes):
                return 0
            case Apply("add"):
                slope = slopes[0] + slopes[1]
            case Apply("subtract"):
                slope = slopes[0] - slopes[1]
            case Apply("negative"):
                slope = -slopes[0]
            case Apply("multiply", (Const(factor), _) | (_, Const(factor))):
                slope = factor * sum(slopes)
            case _:
                return None
        return slope if abs(slope) <= _STEEPEST else None

    def known(self, exp: Apply | Cast) -> Const | None:
        """The usual outcome of a comparison, which is then assumed."""
        if not isinstance(exp, Apply) or exp.op not in ("less", "less_equal", "equal", "not_equal"):
            return None
        for moving, fixed in exp.args, exp.args[::-1]:
            if moving.type is I64 and self._slope(moving) and self._slope(fixed) == 0:
                if self._is_size(fixed):
                    return self._assume(exp, moving, fixed)
                if isinstance(fixed, Const) and abs(fixed.value) < _FARTHEST:
                    return self._assume(exp, fixed, moving)
        return None

    def _assume(self, exp: Apply, low: Atom, high: Atom) -> Const:
        """Assume just enough of `low < high` to settle a comparison of the two."""
        if exp.op in ("equal", "not_equal"):
            self.assumed[Apply("less", (low, high))] = None
            return Const(exp.op == "not_equal", BOOL)
        holds = exp.args == (low, high)
        self.assumed[Apply("less" if (exp.op == "less") == holds else "less_equal", (low, high))] = None
        return Const(holds, BOOL)

    def _is_size(self, x: Atom) -> bool:
        """An extent, or one with a small constant added."""
        match self._definitions.get(x) if isinstance(x, Var) else None:
            case Apply("add" | "subtract", (size, Const(offset))) if size in self._sizes:
                return bool(abs(offset) < _FARTHEST)
        return x in self._sizes
