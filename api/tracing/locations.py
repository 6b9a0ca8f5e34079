"""Where in the user's source the trace stands, and errors that point there."""

import functools
import re
import sys
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import TypeVar

from soac.ir.errors import CompileError, Location, explain

E = TypeVar("E", bound=Exception)

_PLAIN = (ArithmeticError, AssertionError, AttributeError, IndexError, NameError, TypeError, ValueError)
"""The exceptions whose one argument is a message for people."""


class TracedGlobals(dict[str, object]):
    """The globals of a function that is being traced. They tell its frames from those of soac and of libraries."""

    has_source = True


@functools.lru_cache(maxsize=256)
def _positions(code: CodeType) -> Sequence[tuple[int | None, int | None, int | None, int | None]]:
    return list(code.co_positions())


def location_in(code: CodeType, offset: int) -> Location:
    """The source of the instruction at a byte offset."""
    line, last, start, end = _positions(code)[offset // 2]
    return Location(code.co_filename, line or code.co_firstlineno, start or 0, (end or 0) if last == line else 999)


def traced_frame() -> FrameType | None:
    """The innermost frame of a traced function."""
    frame: FrameType | None = sys._getframe()
    while frame and not isinstance(frame.f_globals, TracedGlobals):
        frame = frame.f_back
    return frame


def here() -> Location | None:
    frame = traced_frame()
    return frame and location_in(frame.f_code, frame.f_lasti)


def raised_at(error: BaseException) -> Location | None:
    """The innermost place in a traced function that an exception passed through."""
    location, entry = None, error.__traceback__
    while entry:
        if isinstance(entry.tb_frame.f_globals, TracedGlobals):
            location = location_in(entry.tb_frame.f_code, entry.tb_lasti)
        entry = entry.tb_next
    return location


def refusal(message: str, help: str | None = None) -> CompileError:
    return CompileError(message, here(), help)


def needs_source(location: Location | None) -> CompileError:
    message = "this use of a run-time value needs the function's source, which cannot be found"
    return CompileError(message, location, "define the function in a file or a notebook")


def lacks_source() -> bool:
    frame = traced_frame()
    return frame is not None and isinstance(frame.f_globals, TracedGlobals) and not frame.f_globals.has_source


def located(error: type[E], message: str, help: str | None = None) -> E:
    """The error that Python or NumPy would raise, with the user's line."""
    return error(explain(message, here(), help))


def point_at(error: Exception, location: Location | None) -> None:
    """Have an exception name the user's line, if it names none yet."""
    if isinstance(error, CompileError):
        error.location = error.location or location
    elif isinstance(error, _PLAIN) and [type(x) for x in error.args] == [str] and not names_a_line(error):
        error.args = (explain(str(error), location),)


def names_a_line(error: Exception) -> bool:
    return re.match(r".+:\d+: ", str(error)) is not None
