"""Spans that narrow inside a branch or a loop, which is what proves bounds checks away."""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager

from soac.ir.nodes import Apply, Exp
from soac.ir.spans import SIZE, Span, Spans, is_whole
from soac.ir.types import Atom, Var


class Ranges(Spans):
    def __init__(self) -> None:
        super().__init__()
        self.below: ChainMap[Atom, Atom] = ChainMap()
        """For some integers, another that is greater."""

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget afterwards what is learnt inside."""
        self.known, self.below = self.known.new_child(), self.below.new_child()
        yield
        self.known, self.below = self.known.parents, self.below.parents

    def learn_index(self, index: Var, size: Atom) -> None:
        self[index] = Span(0, max(min(self[size].high, SIZE.high) - 1, 0))
        self.below[index] = size

    def learn(self, target: Var, exp: Exp) -> bool:
        exact = super().learn(target, exp)
        match exp:
            case Apply("subtract", (x, less)) if exact and x in self.below and self[less].low >= 0:
                self.below[target] = self.below[x]
        return exact

    def assume(self, condition: Exp | None, holds: bool) -> None:
        """Narrow the operands of a comparison whose outcome is known."""
        if not isinstance(condition, Apply) or not is_whole(*condition.args):
            return
        match condition.op, holds, condition.args:
            case ("less", True, (a, b)) | ("less_equal", False, (b, a)):
                self._order(a, b, gap=1)
                self.below.setdefault(a, b)
            case ("less_equal", True, (a, b)) | ("less", False, (b, a)):
                self._order(a, b, gap=0)
            case ("not_equal", True, (a, b)) | ("equal", False, (a, b)):
                for low, high in ((a, b), (b, a)):
                    if self[low].high <= self[high].low:
                        self._order(low, high, gap=1)

    def _order(self, low: Atom, high: Atom, gap: int) -> None:
        a, b = self[low], self[high]
        if a.low + gap <= b.high:
            self[low] = Span(a.low, min(a.high, b.high - gap))
            self[high] = Span(max(b.low, a.low + gap), b.high)
