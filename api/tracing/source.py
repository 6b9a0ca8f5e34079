"""Find the syntax tree that a function was compiled from, and compile another in its place."""

import __future__

import ast
import copy
import dis
import functools
import linecache
import warnings
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.Lambda


def definition_of(code: CodeType) -> Definition | None:
    """A tree that is the caller's to change. `None` if there is no source, or if it has been edited since."""
    for node in _definitions("".join(linecache.getlines(code.co_filename))):
        name, decorators = ("<lambda>", []) if isinstance(node, ast.Lambda) else (node.name, node.decorator_list)
        first = min(x.lineno for x in decorators) if decorators else node.lineno
        if (name, first) == (code.co_name, code.co_firstlineno) and _is_source_of(node, code):
            return copy.deepcopy(node)
    return None


@functools.lru_cache(maxsize=16)
def _definitions(text: str) -> Sequence[Definition]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return [node for node in ast.walk(ast.parse(text)) if isinstance(node, Definition)]
    except (SyntaxError, ValueError):
        return ()


def _is_source_of(node: Definition, code: CodeType) -> bool:
    # pytest compiles its own version of `assert`, so there the bytecode proves nothing.
    if any(name.startswith("@pytest") for inner in nested_code(code) for name in inner.co_names):
        return True
    try:
        return list(_fingerprint(compile_like(node, code))) == list(_fingerprint(code))
    except SyntaxError:
        return False


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _fingerprint(code: CodeType) -> Iterator[object]:
    """The instructions, less what depends on the rest of the module: how a call on an imported name is spelled."""
    for inner in nested_code(code):
        for step in dis.get_instructions(inner):
            if step.opname not in ("PUSH_NULL", "EXTENDED_ARG", "NOP"):
                yield step.opname.replace("LOAD_METHOD", "LOAD_ATTR")
                if step.opcode not in dis.hasjrel and not isinstance(step.argval, CodeType):
                    yield step.argval if isinstance(step.argval, frozenset) else repr(step.argval)
                if step.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "STORE_FAST")):
                    yield step.positions


def compile_like(node: Definition, code: CodeType) -> CodeType:
    """The code of a function that stands where `code` did: in its file, and among its free variables."""
    stub = "lambda: 0" if isinstance(node, ast.Lambda) else "def _soac_function(): 0"
    module = ast.parse(f"def outer({', '.join(code.co_freevars)}):\n {stub}")
    inner = next(x for x in ast.walk(module.body[0]) if isinstance(x, Definition) and x is not module.body[0])
    inner.args, inner.body = copy.copy(node.args), node.body
    # The defaults belong to the function object, and a lambda among them would be taken for the function.
    inner.args.defaults, inner.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    ast.copy_location(inner, node)
    flags = code.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        compiled = compile(ast.fix_missing_locations(module), code.co_filename, "exec", flags, dont_inherit=True)
    found = next(x for x in nested_code(compiled) if x.co_name in ("<lambda>", "_soac_function"))
    return _plainly_named(found).replace(co_name=code.co_name, co_qualname=code.co_qualname)


def _plainly_named(code: CodeType) -> CodeType:
    """Python's errors show qualified names, which here would hold those of the scaffolding."""
    constants = tuple(_plainly_named(x) if isinstance(x, CodeType) else x for x in code.co_consts)
    return code.replace(co_consts=constants, co_qualname=code.co_name)
