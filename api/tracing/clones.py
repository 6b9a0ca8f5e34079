"""Clones of the user's functions that read their globals, closure cells and defaults through guards."""

import builtins
import dis
import functools
from types import CellType, CodeType, FunctionType, ModuleType

from soac.ir.errors import CompileError
from soac.tracing.captures import capture, capture_item, is_outside, origin
from soac.tracing.locations import TracedGlobals, location_in
from soac.tracing.rewrite import rewritten
from soac.tracing.source import nested_code
from soac.tracing.sourceless import veil
from soac.tracing.syntax import HOOKS
from soac.tracing.trace import current


class _Globals(TracedGlobals):
    def __init__(self, function: FunctionType, hooks: ModuleType, has_source: bool) -> None:
        super().__init__({HOOKS: hooks, "__builtins__": builtins})
        self._globals, self._hooks, self.has_source = function.__globals__, hooks, has_source

    def present(self, value: object) -> object:
        """What the clone sees in place of a captured value."""
        return value if self.has_source else veil(value, self._hooks)

    def __missing__(self, name: str) -> object:
        try:
            return self.present(capture_item(self._globals, name, name))
        except KeyError:
            return self.present(capture_item(vars(builtins), name, name))


def clone(function: FunctionType, hooks: ModuleType) -> FunctionType:
    """A function that runs the rewritten code, or the original's if there is no source."""
    guards, original = current().guards, function.__code__
    _refuse_outside_effects(original, original.co_filename)
    if not is_outside(function):
        capture(guards.constant(function), function.__name__)
    name, code = origin(function), rewritten(original, original.co_filename) or original
    namespace = _Globals(function, hooks, has_source=code is not original)

    def cell(variable: str) -> CellType:
        path = f"{name}.__closure__[{original.co_freevars.index(variable)}]"
        try:
            guards.evaluate(f"{path}.cell_contents")
        except ValueError:
            guards.require(f"{path} == {guards.constant(CellType())}")
            return CellType()
        return CellType(namespace.present(capture(f"{path}.cell_contents", variable)))

    copy = FunctionType(code, namespace, function.__name__, None, tuple(map(cell, code.co_freevars)))
    for defaults in ("__defaults__", "__kwdefaults__"):
        if getattr(function, defaults):
            setattr(copy, defaults, namespace.present(capture(f"{name}.{defaults}", "default")))
    return copy


@functools.lru_cache(maxsize=1024)
def _refuse_outside_effects(code: CodeType, file: str) -> None:
    """These are found in the bytecode, so that a function without source cannot get past."""
    for inner in nested_code(code):
        for step in dis.get_instructions(inner):
            match step.opname:
                case "STORE_DEREF" | "DELETE_DEREF" if step.argval not in inner.co_freevars:
                    continue
                case "STORE_GLOBAL" | "DELETE_GLOBAL" | "STORE_DEREF" | "DELETE_DEREF":
                    what, help = f"assigning to the outside variable {step.argval}", "return the new value instead"
                case "IMPORT_FROM":
                    what, help = "from ... import", "import outside the function"
                case "CHECK_EXC_MATCH":
                    what, help = "try", "test for the condition with if; errors at run time cannot be caught"
                case _:
                    continue
            raise CompileError(f"{what} is not supported in compiled code", location_in(inner, step.offset), help)
