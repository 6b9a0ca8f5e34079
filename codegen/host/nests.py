"""What a device needs to know of a nest, to choose how to run it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from soac.codegen.host.env import Host, Stored
from soac.codegen.host.size import Size
from soac.codegen.host.versions import Version
from soac.codegen.host.work import volume, work
from soac.compiler.flatten import Segmented, distribute
from soac.ir.errors import Location
from soac.ir.nodes import Map, Soac, Stm
from soac.ir.traverse import lambdas

_MOST_WORK = 1 << 40


@dataclass(frozen=True, slots=True)
class Nest:
    host: Host
    exp: Map
    results: Sequence[Stored]
    location: Location | None

    @property
    def rows(self) -> Size:
        return self.host.count(self.exp.shape)

    @property
    def width(self) -> Size:
        """The most elements of a combinator that stands in the body under loops and branches alone; at least 1."""
        return self.host.let(reduce(Size.at_least, self._widths(self.exp.body.body.stms), Size(1)), "width")

    @property
    def work(self) -> Size:
        """About how many simple operations one row takes; at least 1."""
        return self.host.let(work(self.host, self.exp.body.body.stms).at_least(1).at_most(_MOST_WORK), "work")

    @property
    def segmented(self) -> Segmented | None:
        return Segmented.of(self.exp)

    def flattened(self, suits: Size) -> list[Version]:
        """The version that takes the nest apart, if it has parts."""
        body = distribute(self.exp, [x.shape for x in self.results], self.host.builder)
        return [] if body is None else [Version("flattened", partial(self.host.lower, body, self.results), suits)]

    def _widths(self, stms: Sequence[Stm]) -> list[Size]:
        found = [volume(self.host, stm.exp.shape) for stm in stms if isinstance(stm.exp, Soac)]
        inner = (function for stm in stms if not isinstance(stm.exp, Soac) for function in lambdas(stm.exp))
        return list(dict.fromkeys([*found, *(width for x in inner for width in self._widths(x.body.stms))]))
