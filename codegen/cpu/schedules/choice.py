"""Operators that pick an operand by one field, as a minimum or an arg-max does.

Most elements lose to the best so far, of a reduction or of their bin. One comparison, which is well predicted, shows
that they change nothing.
"""

from itertools import product

from soac.codegen.cpu.schedules.assuming import Assuming
from soac.codegen.imp import Exp
from soac.codegen.values import Value, split
from soac.ir.builder import Builder
from soac.ir.nodes import Apply, Assert, Cast, Monoid
from soac.ir.traverse import contains
from soac.ir.types import BOOL, F16, Atom, Const, Var, element_of


def keeps_left(op: Monoid, deciding: tuple[Var, Var], left: Value, right: Value) -> Exp:
    """A condition under which the operator is sure to give its left operand."""
    params = op.combine.params
    operands = dict(zip(params, split((*left, *right), [element_of(x) for x in params]), strict=True))
    return operands[deciding[0]][0] < operands[deciding[1]][0]


def deciding_field(op: Monoid) -> tuple[Var, Var] | None:
    """One field of each operand, such that the operator gives its left operand whenever the first is the smaller."""
    function, width = op.combine, len(op.neutral)
    for j, direction in product(range(width), (1, -1)) if not contains(function.body.stms, Assert) else ():
        low, high = function.params[j::width][::direction]
        ordered = element_of(low).kind in "iuf" and low.type is not F16
        if ordered and _Knowing(low, high).splice(function.body) == function.params[:width]:
            return low, high
    return None


class _Knowing(Assuming):
    """Simplifies in the knowledge that `low < high`, so that neither is NaN."""

    def __init__(self, low: Atom, high: Atom) -> None:
        super().__init__(Builder())
        self._known: dict[object, Atom] = {Apply("isnan", (x,)): Const(False, BOOL) for x in (low, high)}
        for pair in (low, high), (high, low):
            rising = Const(pair[0] == low, BOOL)
            outcomes = {
                "less": rising,
                "less_equal": rising,
                "equal": Const(False, BOOL),
                "not_equal": Const(True, BOOL),
            }
            extremes = {"minimum": low, "fmin": low, "maximum": high, "fmax": high}
            self._known |= {Apply(name, pair): result for name, result in (outcomes | extremes).items()}

    def known(self, exp: Apply | Cast) -> Atom | None:
        return self._known.get(exp)
