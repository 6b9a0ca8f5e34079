"""Exceptions that depend on run-time values become assertions in the program."""

import builtins
import dis
from collections.abc import Callable, Sequence
from typing import NoReturn

from soac.ir.errors import CompileError, Location
from soac.ir.nodes import Assert, Failure, Stm
from soac.ir.types import FALSE, Atom
from soac.tracing.locations import TracedGlobals, here, located, names_a_line
from soac.tracing.trace import current
from soac.tracing.tracer import QUOTE


class Raised(BaseException):
    """Ends the tracing of a scope whose last statement is an assertion that always fails."""


def _is_builtin(error: type) -> bool:
    return getattr(builtins, error.__name__, None) is error


def is_deliberate(error: Exception) -> bool:
    """Whether an exception met in tracing is one that a program may guard against, rather than a sign of a mistake."""
    if isinstance(error, ArithmeticError | LookupError | ValueError) and _is_builtin(type(error)):
        return True
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    if entry is None or not isinstance(entry.tb_frame.f_globals, TracedGlobals):
        return False
    return entry.tb_frame.f_code.co_code[entry.tb_lasti] == dis.opmap["RAISE_VARARGS"]


def record(error: Exception, location: Location | None, quoted: Sequence[Atom] = ()) -> None:
    """Make the current scope raise this exception when it runs."""
    if not _is_builtin(type(error)):
        message = f"{type(error).__name__} cannot be raised on a run-time condition"
        raise CompileError(message, location, "raise a built-in exception, such as ValueError")
    text = str(error.args[0]) if len(error.args) == 1 else str(error)
    parts = (text or f"{type(error).__name__} raised").replace("{", "{{").replace("}", "}}").split(QUOTE)
    failure = Failure(type(error).__name__, "{}".join(parts[::2]))
    values = tuple(quoted[int(position)] for position in parts[1::2])
    current().stms.append(Stm((), Assert(FALSE, failure, values), None if names_a_line(error) else location))


def fail(make: Callable[[], object]) -> NoReturn:
    """A `raise` statement. `make` gives the exception, and may put run-time scalars in its message."""
    trace, quoted = current(), list[Atom]()
    trace.quoted = quoted
    try:
        error = make()
    finally:
        trace.quoted = None
    error = error() if isinstance(error, type) else error
    if not isinstance(error, Exception):
        raise located(TypeError, "only an Exception can be raised")
    if trace.scope.kind == "function" and not quoted:
        raise error
    record(error, here(), quoted)
    raise Raised
