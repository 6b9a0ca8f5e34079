"""The reads of a flat combinator that move steadily along every axis, and so can be copied a block at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import takewhile
from operator import or_

from soac.codegen.cpu.schedules.motion import STILL, Motion, magnitude
from soac.codegen.host.env import Host
from soac.codegen.host.size import Size
from soac.codegen.kernel.elements import Elements
from soac.compiler.dead_code import prune
from soac.ir.nodes import Body, Index, Lambda
from soac.ir.traverse import can_fail, walk
from soac.ir.types import shape_of

_NEAR = 8
"""Elements no farther apart than this are likely to share a cache line."""


@dataclass(frozen=True, slots=True)
class Walk:
    read: Index
    indices: Lambda
    """From the combinator's index to the read's. It cannot fail."""
    strides: tuple[Size, ...]
    """For each of the combinator's axes."""

    def runs_along(self, axis: int) -> Size:
        """Whether its elements lie close along an axis, and closer than along the last."""
        near, last = magnitude(self.strides[axis]), magnitude(self.strides[-1])
        if self.strides[axis] == STILL or last.known in (0, 1):
            return Size(False)
        return (Size(1) <= near) & (near <= _NEAR) & (near + 1 <= last)


def walks(host: Host, elements: Elements) -> list[Walk]:
    """Only those whose every element is known to exist."""
    function = elements.function
    index, stms = function.params[: len(elements.shape)], function.body.stms
    certain = tuple(takewhile(lambda stm: not can_fail(stm.exp), stms))
    motions, extents = [Motion(host, stms, x) for x in index], dict(zip(index, elements.shape, strict=True))
    found: dict[Index, Walk] = {}
    for stm in walk(stms):
        if isinstance(read := stm.exp, Index):
            own = [extents[x] for x in read.indices if x in extents]
            strides = tuple(stride for motion in motions if (stride := motion.stride(read)) is not None)
            exists = stm in certain or host.sizes.same(own, shape_of(read.array))
            if exists and len(strides) == len(index) and any(x != STILL for x in strides):
                found[read] = Walk(read, Lambda(index, prune(Body(certain, read.indices))), strides)
    return list(found.values())


def any_along(walks: Sequence[Walk], axis: int) -> Size:
    return any_of(x.runs_along(axis) for x in walks)


def any_of(conditions: Iterable[Size]) -> Size:
    return reduce(or_, conditions, Size(False))
