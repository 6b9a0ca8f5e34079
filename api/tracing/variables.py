"""The `if` statement: a branch whose values are the variables that either arm assigns."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from types import CellType, FunctionType
from typing import cast

from soac import trees
from soac.ir.errors import CompileError
from soac.tracing.branches import DEAD, Join, branch
from soac.tracing.locations import refusal
from soac.tracing.statements import RESULT, RETURNED
from soac.tracing.trace import current
from soac.tracing.tracer import Tracer
from soac.tracing.values import suggest_name

Variables = Mapping[str, object]


def choose(test: object, then: FunctionType, otherwise: FunctionType, names: tuple[str, ...]) -> None:
    """The arms declare `names` nonlocal, so their cells are the variables themselves."""
    if not isinstance(test, Tracer):
        (then if test else otherwise)()
        return
    closure = dict(zip(then.__code__.co_freevars, then.__closure__ or (), strict=True))
    cells = {name: closure[name] for name in names}
    before = _load(cells)

    def arm(run: Callable[[], object]) -> Variables:
        _store(cells, before)
        run()
        after = _load(cells)
        # Once the function has returned, only a closure in its result could read its variables.
        if after.get(RETURNED) is True and not any(map(callable, trees.leaves(after.get(RESULT)))):
            return {name: after[name] if name in (RESULT, RETURNED) else DEAD for name in names}
        return after

    def merge(join: Join, *arms: object) -> Variables:
        first, second = cast(tuple[Variables, Variables], arms)
        merged, unmerged = {}, current().unmerged
        for name in names:
            if name in first and name in second:
                try:
                    merged[name] = join.merge(first[name], second[name])
                    suggest_name(merged[name], name.removeprefix("_soac_"))
                except CompileError as error:
                    if name == RESULT:
                        raise
                    unmerged[name] = CompileError(f"for {name}, {error.message}", error.location, error.help)
            else:
                message = f"{name} is read later, but has a value on only one side of this branch"
                unmerged.setdefault(name, refusal(message, f"assign {name} before the branch"))
        return merged

    _store(cells, cast(Variables, branch(test, lambda: arm(then), lambda: arm(otherwise), merge)))


def _load(cells: Mapping[str, CellType]) -> Variables:
    values = {}
    for name, cell in cells.items():
        with suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def _store(cells: Mapping[str, CellType], values: Variables) -> None:
    for name, cell in cells.items():
        cell.cell_contents = values.get(name)
        if name not in values:
            del cell.cell_contents
