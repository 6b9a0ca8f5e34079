"""Move the arithmetic and checks that touch no array to the start of the program.

The host runs them before any kernel, and every combinator then knows which sizes are equal.
"""

from dataclasses import replace

from soac.ir.nodes import Body, Index, Loop, Program, Soac, Stm
from soac.ir.traverse import contains, free_vars
from soac.ir.types import Array


def hoist_checks(program: Program) -> Program:
    late = {x for x in program.params if isinstance(x.type, Array)}
    first: list[Stm] = []
    rest: list[Stm] = []
    for stm in program.body.stms:
        if contains([stm], Index, Loop, Soac) or not late.isdisjoint(free_vars(stm.exp)):
            late.update(stm.targets)
            rest.append(stm)
        else:
            first.append(stm)
    return replace(program, body=Body((*first, *rest), program.body.results))
