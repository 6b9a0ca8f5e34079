"""Fusion, by two means: `inline` computes a map where it is read, and `merge` makes one loop of several."""

from soac.compiler.fusion.inline import inline
from soac.compiler.fusion.merge import merge
from soac.compiler.simplify import simplify
from soac.ir.nodes import Program, Soac
from soac.ir.traverse import walk


def fuse_vertically(program: Program) -> Program:
    """Fuse producers with their consumers, until no combinator is saved."""
    while True:
        before = _combinators(program)
        program = simplify(merge(simplify(inline(program)), unrelated=False))
        if _combinators(program) in (before, 0):
            return program


def fuse_horizontally(program: Program) -> Program:
    """Fuse independent combinators of one shape. This comes last, since a shared loop can no longer be inlined."""
    return simplify(merge(program, unrelated=True))


def _combinators(program: Program) -> int:
    return sum(isinstance(stm.exp, Soac) for stm in walk(program.body.stms))
