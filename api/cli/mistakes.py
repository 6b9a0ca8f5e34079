"""Report what went wrong in a few lines, at the user's own line, in place of a traceback."""

import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import click

from soac.ir.errors import Location, SoacError, explain


@contextmanager
def reported(keep_traceback: bool) -> Iterator[None]:
    """Turn an exception into a message and exit status 1. The user's program may raise any."""
    try:
        yield
    except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
        raise
    except Exception as error:
        if keep_traceback:
            raise
        raise click.ClickException(_describe(error)) from None


@contextmanager
def users_code() -> Iterator[None]:
    """Keep what the user's program prints out of the command's output, and its exit from passing for success."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except SystemExit as error:
        help = "put what runs it as a script under `if __name__ == '__main__':`"
        raise click.ClickException(explain("the program exits", _users_line(error), help)) from None


def _describe(error: Exception) -> str:
    if isinstance(error, SoacError):
        return str(error)
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        place = Location(error.filename, error.lineno, (error.offset or 1) - 1, (error.end_offset or 1) - 1)
        return explain(f"{type(error).__name__}: {error.msg}", place)
    return explain(f"{type(error).__name__}: {error}".removesuffix(": "), _users_line(error))


def _users_line(error: BaseException) -> Location | None:
    """The innermost line that is neither soac's nor an installed library's."""
    libraries = ("<", sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file, package = frame.f_code.co_filename, frame.f_globals.get("__name__", "").partition(".")[0]
        if package != "soac" and not file.startswith(libraries):
            return Location(file, line)
    return None
