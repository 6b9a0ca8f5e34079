"""Shorthands for the syntax that the rewrite makes. Each piece is placed at the user's code that it stands for."""

import ast
from collections.abc import Iterable, Iterator
from typing import TypeVar

N = TypeVar("N", bound=ast.AST)

HOOKS = "__soac__"
"""The global by which rewritten code reaches `soac.tracing.hooks`."""

SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def at(place: ast.AST, node: N) -> N:
    return ast.copy_location(node, place)


def load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def assign(place: ast.AST, name: str, value: ast.expr) -> ast.stmt:
    return at(place, ast.Assign([ast.Name(name, ast.Store())], value))


def member(place: ast.AST, name: str) -> ast.expr:
    # Python places a method call on the line where its attribute ends, so this one ends where it starts.
    node = at(place, ast.Attribute(load(HOOKS), name, ast.Load()))
    node.end_lineno, node.end_col_offset = node.lineno, node.col_offset
    return node


def hook(place: ast.AST, name: str, *args: ast.expr) -> ast.Call:
    return at(place, ast.Call(member(place, name), list(args), []))


def parameters(*names: str) -> ast.arguments:
    return ast.arguments(posonlyargs=[], args=list(map(ast.arg, names)), kwonlyargs=[], kw_defaults=[], defaults=[])


def thunk(value: ast.expr) -> ast.expr:
    return at(value, ast.Lambda(parameters(), value))


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes at any depth, but for those inside a nested function or comprehension."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, SCOPES):
            pending += ast.iter_child_nodes(node)
