"""Which memory the arrays that a branch or a loop gives may have in common, with each other and with older ones."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from soac.ir.frozen import frozen
from soac.tracing.memory import Memory
from soac.tracing.trace import Scope, current
from soac.tracing.tracer import Stored, Tracer
from soac.tracing.values import is_writable, own


@frozen
class Sharing:
    """What is known of one of several arrays, over some of the paths that give it."""

    older: frozenset[Memory] = frozenset()
    peers: frozenset[Hashable] = frozenset()
    writable: bool = True


Sharings = Mapping[Hashable, Sharing]


def with_path(known: Sharings, arrays: Mapping[Hashable, object], scope: Scope) -> Sharings:
    """Take in the arrays that one more path gives, at the end of `scope`."""
    bases = {key: x.storage.memory for key, x in arrays.items() if isinstance(x, Tracer) and x.storage is not None}
    with current().inside(scope):
        writable = {key: is_writable(x) for key, x in arrays.items()}
    found = dict(known)
    for key in arrays:
        shared = {bases[key], *bases[key].aliases} if key in bases else set()
        old = known.get(key, Sharing())
        found[key] = Sharing(
            old.older | {x for x in shared if x.is_visible},
            old.peers | {other for other, base in bases.items() if base in shared and other != key},
            old.writable and writable[key],
        )
    return found


def link(known: Sharings, arrays: Mapping[Hashable, Stored]) -> None:
    """Have new arrays stand for those that the paths give."""
    for key, array in arrays.items():
        sharing = known.get(key, Sharing())
        for other in (*sharing.older, *(arrays[peer].memory for peer in sharing.peers)):
            array.memory.aliases.add(other)
            other.aliases.add(array.memory)
        if sharing.writable:
            own(array)
