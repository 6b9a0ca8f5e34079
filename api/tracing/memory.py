"""The memory of arrays. Writing to it gives it a new version, which every alias and view then reads.

A version belongs to the scope that wrote it, so the other arm of a branch does not see it. An array that a branch or a
loop chooses among others has memory of its own here, where NumPy's has that of the one chosen. They stay equal until
one is written, and from then on reading any of the others is refused.
"""

from __future__ import annotations

from soac.ir.errors import Location
from soac.ir.frozen import frozen
from soac.ir.types import Atom
from soac.tracing.locations import here, refusal
from soac.tracing.trace import current


@frozen
class Stale:
    """What memory holds after a write that may or may not have reached it."""

    write: Location | None


class Memory:
    """The version of a 0-d array is a scalar, since the IR has no such arrays."""

    def __init__(self, first: Atom) -> None:
        self._first = first
        self.aliases: set[Memory] = set()
        """What it may be the same as, by the path taken. Two aliases of one array need not be aliases of each other."""
        current().scope.made[self] = None

    @property
    def contents(self) -> Atom | Stale:
        return next((x.versions[self] for x in reversed(current().scopes) if self in x.versions), self._first)

    @property
    def version(self) -> Atom:
        if isinstance(contents := self.contents, Stale):
            message = f"this array may share memory with one that was changed at {contents.write}, or may not"
            raise refusal(message, "where a branch or a loop gives one array the value of another, use .copy()")
        return contents

    @property
    def is_visible(self) -> bool:
        """Whether the scope that made it is still open."""
        return any(self in scope.made for scope in current().scopes)

    def write(self, version: Atom) -> None:
        versions = current().scope.versions
        versions[self] = version
        versions.update({other: Stale(here()) for other in self.aliases if other.is_visible})
