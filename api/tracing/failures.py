"""Exceptions that depend on run-time values become assertions in the program."""

import builtins
from collections.abc import Callable, Sequence
from typing import NoReturn

from soac.ir.errors import Location
from soac.ir.nodes import Assert, Failure, Stm
from soac.ir.types import FALSE, Atom
from soac.tracing.locations import here, located, names_a_line, refusal
from soac.tracing.trace import current
from soac.tracing.tracer import QUOTE


class Raised(BaseException):
    """Ends the tracing of a scope whose last statement is an assertion that always fails."""


def _is_builtin(error: type) -> bool:
    return getattr(builtins, error.__name__, None) is error


def record(error: Exception, location: Location | None, quoted: Sequence[Atom] = ()) -> None:
    """Make the current scope raise this exception when it runs."""
    text = str(error.args[0]) if len(error.args) == 1 else str(error)
    parts = (text or f"{type(error).__name__} raised").replace("{", "{{").replace("}", "}}").split(QUOTE)
    failure = Failure(next(filter(_is_builtin, type(error).__mro__)).__name__, "{}".join(parts[::2]))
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
    if not _is_builtin(type(error)):
        message = f"{type(error).__name__} cannot be raised on a run-time condition"
        raise refusal(message, "raise a built-in exception, such as ValueError")
    record(error, here(), quoted)
    raise Raised
