"""Unroll the light loops that lanes leave at different times.

In such a loop each step waits for the mask that the step before has made, and moves all its state under that mask.
Unrolled, a lane that is done computes on for a few steps, and only the state that outlives the loop is held back.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from soac.codegen.host.env import Host
from soac.compiler.cost import cost
from soac.ir.builder import Builder
from soac.ir.nodes import Apply, Cast, Exp, Loop, Map, Stm
from soac.ir.traverse import Rewriter, lambdas, operands, rebuild, walk
from soac.ir.types import TRUE, Atom, Var, const, shape_of

_STEPS, _DEAREST = 4, 40


def _is_light_search(exp: Exp) -> bool:
    """Whether it is a loop of a little arithmetic that may end early."""
    if not isinstance(exp, Loop) or any(map(shape_of, exp.state)):
        return False
    stms, (go_on, *_) = exp.body.body.stms, exp.body.body.results
    return isinstance(go_on, Var) and all(isinstance(x.exp, Apply | Cast) for x in stms) and cost(stms) <= _DEAREST


def unrolled(host: Host, exp: Map) -> Map:
    stms = list(walk([Stm((), exp)]))
    if not any(_is_light_search(stm.exp) for stm in stms):
        return exp
    used = {x for stm in stms for x in (*operands(stm.exp), *(y for f in lambdas(stm.exp) for y in f.body.results))}
    return replace(exp, body=_Unroller(host.builder, used).function(exp.body))


class _Unroller(Rewriter):
    def __init__(self, builder: Builder, used: Collection[Atom]) -> None:
        super().__init__(builder)
        self._used = used

    def stm(self, stm: Stm) -> None:
        exp, b = rebuild(stm.exp, self.atom, self.function), self.builder
        if not (isinstance(exp, Loop) and _is_light_search(exp)):
            self.keep(stm, exp)
            return

        def step(number: Atom, *state: Atom) -> Sequence[Atom]:
            return Rewriter(b, rename=True).call(exp.body, [number, *state])

        def several(round: Var, _: Atom, *state: Atom) -> Sequence[Atom]:
            first = b.apply("multiply", round, const(_STEPS))
            going, *free = step(first, *state)
            held = list(free)
            for offset in range(1, _STEPS):
                more, *free = step(b.apply("add", first, const(offset)), *free)
                held = [
                    b.apply("select", going, new, old) if target in self._used else new
                    for target, new, old in zip(stm.targets, free, held, strict=True)
                ]
                going = b.apply("bitwise_and", going, more)
            return going, going, *held

        count = b.apply("maximum", exp.count, const(0))
        rest = b.apply("bitwise_and", count, const(_STEPS - 1))
        going, *state = b.loop(b.apply("floor_divide", count, const(_STEPS)), [TRUE, *exp.initial], several)
        done, left = b.apply("subtract", count, rest), b.apply("select", going, rest, const(0))
        results = b.loop(left, state, lambda number, *state: step(b.apply("add", done, number), *state))
        self.alias(stm.targets, results)
