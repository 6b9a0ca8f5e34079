"""Which variables each loop of a function must carry: those that a later step, or the code after it, may read.

Any other is left unbound by a loop that assigns it. So a read that is missed here is refused, and never goes wrong.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from soac.tracing.syntax import SCOPES, in_scope

Names = frozenset[str]


class _Exits(NamedTuple):
    """What is live where `break` and `continue` lead."""

    broken: Names = frozenset()
    continued: Names = frozenset()


def live_at_loops(function: ast.FunctionDef) -> dict[int, Names]:
    """By the line of each loop."""
    analysis = _Liveness(function)
    analysis.block(function.body, frozenset(), _Exits())
    return analysis.loops


def _stored(nodes: Iterable[ast.AST]) -> set[str]:
    return {x.id for x in in_scope(nodes) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}


def _read(nodes: Iterable[ast.AST]) -> set[str]:
    """The variables that some code reads, itself or in the functions and comprehensions that it holds."""
    names: set[str] = set()
    for node in in_scope(nodes):
        match node:
            case ast.Name(name, ast.Load() | ast.Del()) | ast.AugAssign(ast.Name(name)):
                names.add(name)
            case ast.FunctionDef(args=args) | ast.Lambda(args=args):
                inner = list(ast.iter_child_nodes(node))
                local = _stored(inner) | {x.arg for x in ast.iter_child_nodes(args) if isinstance(x, ast.arg)}
                names |= (_read(inner) - local) | _read([args])
            case _ if isinstance(node, SCOPES):
                inner = list(ast.iter_child_nodes(node))
                first = next(x for x in inner if isinstance(x, ast.comprehension))
                names |= (_read(inner) - _stored(inner)) | _read([first.iter])
    return names


def _closures(value: ast.AST) -> Iterator[ast.AST]:
    """The parts of a value that may read variables later. One that is passed to a call is taken to be used there."""
    if isinstance(value, ast.Lambda | ast.GeneratorExp):
        yield value
    elif not isinstance(value, ast.Call):
        for child in ast.iter_child_nodes(value):
            yield from _closures(child)


class _Liveness:
    def __init__(self, function: ast.FunctionDef) -> None:
        self.loops: dict[int, Names] = {}
        self._captures: dict[str, set[str]] = {}
        """What the closure in a variable reads whenever it is used."""
        for node in in_scope(function.body):
            if isinstance(node, ast.FunctionDef):
                self._captures.setdefault(node.name, set()).update(_read([node]))
            elif isinstance(node, ast.Assign):
                for name in _stored(node.targets):
                    self._captures.setdefault(name, set()).update(_read(_closures(node.value)))

    def _uses(self, *nodes: ast.AST) -> Names:
        found = _read(nodes)
        while more := {x for name in found for x in self._captures.get(name, ())} - found:
            found |= more
        return frozenset(found)

    def block(self, stms: Sequence[ast.stmt], after: Names, exits: _Exits) -> Names:
        for stm in reversed(stms):
            after = self._statement(stm, after, exits)
        return after

    def _statement(self, stm: ast.stmt, after: Names, exits: _Exits) -> Names:
        match stm:
            case ast.Break():
                return exits.broken
            case ast.Continue():
                return exits.continued
            case ast.Return() | ast.Raise():
                return self._uses(stm)
            case ast.If(test, body, orelse):
                return self._uses(test) | self.block(body, after, exits) | self.block(orelse, after, exits)
            case ast.With(items, body):
                return self._uses(*items) | self.block(body, after, exits)
            case ast.For() | ast.While():
                return self._loop(stm, after, exits)
            case ast.Assign(targets):
                return (after - _stored(targets)) | self._uses(stm)
            case ast.AnnAssign(target, value=ast.expr()):
                return (after - _stored([target])) | self._uses(stm)
            case ast.FunctionDef(name, args, decorator_list=decorators):
                return (after - {name}) | self._uses(args, *decorators)
        return after | self._uses(stm)

    def _loop(self, stm: ast.For | ast.While, after: Names, exits: _Exits) -> Names:
        each = stm.target if isinstance(stm, ast.For) else stm.test
        head = self.block(stm.orelse, after, exits) | self._uses(each)
        assigned = _stored([each]) if isinstance(stm, ast.For) else set()
        head |= self.block(stm.body, head, _Exits(after, head)) - assigned
        self.block(stm.body, head, _Exits(after, head))  # Only now do the loops inside learn all that follows them.
        self.loops[stm.lineno] = head | after
        return head | self._uses(stm.iter) if isinstance(stm, ast.For) else head
