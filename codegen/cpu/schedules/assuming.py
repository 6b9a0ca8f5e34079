"""Simplify a lambda on the strength of facts that a kernel tests by itself."""

from soac.ir.folding import fold
from soac.ir.nodes import Apply, Assert, Cast, If, Stm
from soac.ir.spans import Spans
from soac.ir.traverse import Rewriter, rebuild
from soac.ir.types import TRUE, Atom, Const


class Assuming(Rewriter):
    """Puts in the values that `known` gives, and drops the operations, branches and checks that this settles."""

    def known(self, exp: Apply | Cast) -> Atom | None:
        raise NotImplementedError

    def stm(self, stm: Stm) -> None:
        if isinstance(stm.exp, If) and isinstance(condition := self.atom(stm.exp.condition), Const):
            self.alias(stm.targets, self.splice(stm.exp.then if condition.value else stm.exp.otherwise))
            return
        exp = rebuild(stm.exp, self.atom, self.function)
        if isinstance(exp, Apply | Cast) and (value := fold(exp, Spans()) or self.known(exp)):
            self.alias(stm.targets, [value])
        elif not (isinstance(exp, Assert) and exp.condition == TRUE):
            self.keep(stm, exp)
