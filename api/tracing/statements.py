"""Rewrite a function's control flow so that both arms of any `if`, and the body of any loop, can be run at will.

Each becomes a nested function. `return`, `break` and `continue` cannot leave one, so they set a flag instead, and the
statements that they would skip are put under a branch on that flag. No statement is ever duplicated.
"""

import ast
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from soac.tracing.liveness import Names
from soac.tracing.syntax import assign, at, hook, in_scope, load, member, parameters, thunk

RESULT, RETURNED, ITEM = "_soac_result", "_soac_returned", "_soac_item"
_ARMS, _STEP = ("_soac_then", "_soac_else"), "_soac_step"


class _Loop(NamedTuple):
    """What each of the function's loops must carry, and the names of the innermost one's flags."""

    live: Mapping[int, Names]
    broke: str = ""
    continued: str = ""


def restructure(function: ast.FunctionDef, live: Mapping[int, Names]) -> list[ast.stmt]:
    """The new body of a function whose expressions are rewritten already."""
    body = _block([*function.body, at(function.body[-1], ast.Return())], _Loop(live))
    # `nonlocal` needs the function itself to bind each name, which a statement that never runs is enough for.
    bindings = [assign(function, name, ast.Constant(None)) for name in assigned(body)]
    return [
        at(function, ast.If(ast.Constant(False), [*bindings, ast.Pass()], [])),
        assign(function, RESULT, member(function, "DEAD")),
        _set(function, RETURNED, False),
        *body,
        at(function.body[-1], ast.Return(load(RESULT))),
    ]


def _set(place: ast.AST, flag: str, value: bool) -> ast.stmt:
    return assign(place, flag, ast.Constant(value))


def _block(stms: Sequence[ast.stmt], loop: _Loop) -> list[ast.stmt]:
    done: list[ast.stmt] = []
    for position, stm in enumerate(stms, 1):
        if isinstance(stm, ast.If) and (_always_exits(stm.body) or _always_exits(stm.orelse)):
            other = stm.orelse if _always_exits(stm.body) else stm.body
            other += stms[position:]
            return done + _statement(stm, loop)
        flags = _flags([stm], loop)
        done += _statement(stm, loop)
        if isinstance(stm, ast.Return | ast.Break | ast.Continue):
            break
        if flags:
            return done + _unless(stm, flags, _block(stms[position:], loop))
    return done


def _statement(stm: ast.stmt, loop: _Loop) -> list[ast.stmt]:
    match stm:
        case ast.Return(value):
            return [assign(stm, RESULT, value or ast.Constant(None)), _set(stm, RETURNED, True)]
        case ast.Break():
            return [_set(stm, loop.broke, True)]
        case ast.Continue():
            return [_set(stm, loop.continued, True)]
        case ast.If(test, body, orelse):
            return _choice(test, test, _block(body, loop), _block(orelse, loop))
        case ast.For() | ast.While():
            return _loop(stm, loop)
        case ast.With():
            stm.body = _block(stm.body, loop)
    return [stm]


def _loop(stm: ast.For | ast.While, outer: _Loop) -> list[ast.stmt]:
    """A step that an earlier one may have stopped runs under a branch, in case the loop is unrolled."""
    loop = _Loop(outer.live, f"_soac_broke_{stm.lineno}", f"_soac_continued_{stm.lineno}")
    flags = _flags(stm.body, loop)
    stops = [flag for flag in flags if flag != loop.continued]
    fresh = [_set(stm, flag, False) for flag in flags if flag == loop.continued]
    step = _unless(stm, stops, fresh + _block(stm.body, loop))
    names = assigned(step)
    needed = {*outer.live[stm.lineno], RESULT, RETURNED, loop.broke}
    lists = [_listed(x) for x in (names, [name for name in names if name in needed], stops)]
    if isinstance(stm, ast.For):
        run = hook(stm.iter, "loop_for", stm.iter, load(_STEP), *lists)
    else:
        run = hook(stm.test, "loop_while", thunk(stm.test), load(_STEP), *lists)
    is_endless = isinstance(stm, ast.While) and isinstance(stm.test, ast.Constant) and stm.test.value
    return [
        *(_set(stm, flag, False) for flag in stops if flag == loop.broke),
        _function(stm, _STEP, [ITEM], names, step),
        at(stm, ast.Expr(run)),
        *([_set(stm, RETURNED, True)] if is_endless and stops == [RETURNED] else []),
        *_unless(stm, stops, _block(stm.orelse, outer)),
    ]


def _always_exits(stms: Sequence[ast.stmt]) -> bool:
    match stms:
        case [*_, ast.If(_, body, orelse)]:
            return _always_exits(body) and _always_exits(orelse)
        case [*_, ast.Return() | ast.Break() | ast.Continue()]:
            return True
    return False


def _flags(stms: Sequence[ast.stmt], loop: _Loop) -> list[str]:
    """The flags that some statements may set, of those that skip what follows. `RETURNED` comes first."""
    found: set[str] = set()
    for stm in stms:
        match stm:
            case ast.Return() | ast.Break() | ast.Continue():
                found.add({ast.Return: RETURNED, ast.Break: loop.broke, ast.Continue: loop.continued}[type(stm)])
            case ast.For(body=body, orelse=orelse) | ast.While(body=body, orelse=orelse):
                found.update(_flags(body, _Loop(loop.live)), _flags(orelse, loop))
            case ast.If() | ast.With():
                found.update(_flags([*stm.body, *getattr(stm, "orelse", ())], loop))
    return [flag for flag in (RETURNED, loop.broke, loop.continued) if flag and flag in found]


def _unless(place: ast.AST, flags: Sequence[str], stms: list[ast.stmt]) -> list[ast.stmt]:
    """Each arm sets the flag to the value that it has there, which makes it a constant again."""
    for flag in reversed(flags if stms else ()):
        unused = [assign(place, RESULT, hook(place, "unreturned", load(RESULT)))] if flag == RETURNED else []
        stms = _choice(place, load(flag), [_set(place, flag, True)], [_set(place, flag, False), *unused, *stms])
    return stms


def _choice(place: ast.AST, test: ast.expr, then: list[ast.stmt], otherwise: list[ast.stmt]) -> list[ast.stmt]:
    names = assigned(then + otherwise)
    arms = [_function(place, name, [], names, body) for name, body in zip(_ARMS, (then, otherwise), strict=True)]
    return [*arms, at(place, ast.Expr(hook(place, "choose", test, *map(load, _ARMS), _listed(names))))]


def _function(place: ast.AST, name: str, params: Sequence[str], names: list[str], body: list[ast.stmt]) -> ast.stmt:
    """A nested function that assigns to these variables of the user's."""
    declared = [ast.Nonlocal(names)] if names else []
    return at(place, ast.FunctionDef(name, parameters(*params), [*declared, *body, ast.Pass()], []))


def _listed(names: Sequence[str]) -> ast.expr:
    return ast.Tuple([ast.Constant(name) for name in names], ast.Load())


def assigned(stms: Sequence[ast.stmt]) -> list[str]:
    names: set[str] = set()
    for node in in_scope(stms):
        match node:
            case ast.FunctionDef(name, body=[first, *_]) if name in (*_ARMS, _STEP):
                names.update(first.names if isinstance(first, ast.Nonlocal) else ())
            case ast.Name(name, ast.Store() | ast.Del()) | ast.FunctionDef(name):
                names.add(name)
            case ast.alias(name, alias):
                names.add(alias or name.partition(".")[0])
    return sorted(name for name in names if not name.startswith((ITEM, "_soac_temporary")))
