"""The loops and combinators that the passes leave of a function."""

import soac
from soac.ir.nodes import Loop, Soac
from soac.ir.traverse import lambdas


def optimised(f, signature):
    program = soac.jit(f).lower(signature=signature).optimised
    soac.ir.typecheck(program)
    return program


def outline(f, signature):
    """Such as `map2(reduce) scan`: a reduction in a map of two dimensions, and then a scan. Branches are left out."""
    return _outline(optimised(f, signature).body.stms)


def _outline(stms):
    return " ".join(filter(None, (_word(stm.exp) for stm in stms)))


def _word(exp):
    inside = _outline([stm for function in lambdas(exp) for stm in function.body.stms])
    if not isinstance(exp, Soac | Loop):
        return inside
    rank = len(exp.shape) if isinstance(exp, Soac) else 1
    return type(exp).__name__.lower() + str(rank) * (rank > 1) + f"({inside})" * bool(inside)
