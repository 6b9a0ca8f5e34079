"""Prove operators commutative, which lets a reduction take its elements in any order."""

from collections.abc import Sequence
from dataclasses import replace

from soac.ir.builder import Builder
from soac.ir.nodes import Apply, Cast, Lambda, Monoid, Program, Reduce, Stm
from soac.ir.traverse import Rewriter, rebuild
from soac.ir.types import Atom, Var

_SYMMETRIC = {
    *("add", "multiply", "maximum", "minimum", "fmax", "fmin", "hypot", "logaddexp", "logaddexp2", "gcd", "lcm"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "equal", "not_equal"),
}


def prove_commutative(program: Program) -> Program:
    return _Prover(Builder()).program(program)


def is_commutative(op: Monoid) -> bool:
    """Whether swapping the operands gives the same expressions, up to the order of symmetric operations' operands."""
    params, width = op.combine.params, len(op.neutral)
    if not all(isinstance(stm.exp, Apply | Cast) for stm in op.combine.body.stms):
        return False
    numbers: dict[object, int] = {}
    return _number(op.combine, params, numbers) == _number(op.combine, params[width:] + params[:width], numbers)


def _number(function: Lambda, args: Sequence[Var], numbers: dict[object, int]) -> list[int]:
    """Number the results of a call, so that equal expressions get equal numbers."""
    meaning: dict[Atom, object] = dict(zip(function.params, args, strict=True))

    def number(x: Atom) -> int:
        return numbers.setdefault(meaning.get(x, x), len(numbers))

    for stm in function.body.stms:
        match stm.exp:
            case Apply(op, xs):
                meaning[stm.targets[0]] = (op, *(sorted if op in _SYMMETRIC else list)(map(number, xs)))
            case Cast(x, to):
                meaning[stm.targets[0]] = (to, number(x))
    return [number(x) for x in function.body.results]


class _Prover(Rewriter):
    def stm(self, stm: Stm) -> None:
        exp = rebuild(stm.exp, self.atom, self.function)
        if isinstance(exp, Reduce) and is_commutative(exp.op):
            exp = replace(exp, op=replace(exp.op, commutative=True))
        self.keep(stm, exp)
