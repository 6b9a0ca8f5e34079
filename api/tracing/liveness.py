"""Which variables each loop of a function must carry: those that a later step, or the code after it, may read.

Any other is left unbound by a loop that assigns it. So a read that is missed here is refused, and never goes wrong.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence

from soac.tracing.syntax import SCOPES, in_scope

Names = frozenset[str]


def live_at_loops(function: ast.FunctionDef) -> dict[int, Names]:
    """By the line of each loop."""
    analysis = _Liveness(function)
    analysis.block(function.body, frozenset(), frozenset())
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

    def block(self, stms: Sequence[ast.stmt], after: Names, at_loop: Names) -> Names:
        """What is live before some statements. `at_loop` is what the loop around them carries."""
        for stm in reversed(stms):
            after = self._statement(stm, after, at_loop)
        return after

    def _statement(self, stm: ast.stmt, after: Names, at_loop: Names) -> Names:
        """A jump also counts as going on to the next statement, since it is traced as a flag and its path does."""
        match stm:
            case ast.Break() | ast.Continue() | ast.Return():
                return after | at_loop | self._uses(stm)
            case ast.If(test, body, orelse):
                return self._uses(test) | self.block(body, after, at_loop) | self.block(orelse, after, at_loop)
            case ast.With(items, body):
                return self._uses(*items) | self.block(body, after, at_loop)
            case ast.For(target, items):
                head = self._loop(stm, after | self.block(stm.orelse, after, at_loop) | self._uses(target), [target])
                return head | self._uses(items)
            case ast.While(test):
                return self._loop(stm, after | self.block(stm.orelse, after, at_loop) | self._uses(test), [])
            case ast.Assign(targets):
                return (after - _stored(targets)) | self._uses(stm)
            case ast.AnnAssign(target, value=ast.expr()):
                return (after - _stored([target])) | self._uses(stm)
            case ast.FunctionDef(name, args, decorator_list=decorators):
                return (after - {name}) | self._uses(args, *decorators)
        return after | self._uses(stm)

    def _loop(self, stm: ast.For | ast.While, head: Names, targets: Sequence[ast.expr]) -> Names:
        head |= self.block(stm.body, head, head) - _stored(targets)
        self.block(stm.body, head, head)  # Only now do the loops inside learn all that follows them.
        self.loops[stm.lineno] = head
        return head
