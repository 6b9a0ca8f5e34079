"""Part ordinals into those up to a pivot and those above it, a vector at a time.

A vector is permuted so that its low lanes come first, and stored twice: at the near and at the far end of a gap. Each
store leaves rubbish in the gap, which a later one overwrites.
"""

from collections.abc import Callable

from soac.codegen.cpu.lanes import LANE, count_where, lane_value, lanes_below, partition
from soac.codegen.cpu.schedules.sort.network import sort_vectors
from soac.codegen.cpu.task import Task
from soac.codegen.imp import TRUE, Exp, Memory, select
from soac.ir.types import I64, U64

_AHEAD_BYTES = 2048
_GOLDEN = 0x9E3779B97F4A7C15


class Gap:
    """Room in a memory. Before each `put` it must be one vector long, or at least two."""

    def __init__(self, k: Task, memory: Memory, begin: Exp, end: Exp, pivot: Exp) -> None:
        self._k, self._memory, self._pivot = k, memory, pivot
        self.begin, self.end = k.variable(begin, "left"), k.variable(end, "right")

    def put(self, vector: Exp, mask: Exp = TRUE) -> None:
        """The lanes past the mask count as low, and so end up between the others."""
        k = self._k
        low = k.let(vector <= self._pivot if mask is TRUE else (vector <= self._pivot) | ~mask, "low")
        parted, lows = k.let(partition(vector, low), "parted"), k.let(count_where(low), "lows")
        k.set(self._memory[self.begin + LANE], parted)
        k.set(self._memory[self.end - k.lanes + LANE], parted)
        k.set(self.begin, self.begin + (lows if mask is TRUE else lows - count_where(~mask)))
        k.set(self.end, self.end - k.lanes + lows)


def partition_in_place(k: Task, data: Memory, begin: Exp, end: Exp, pivot: Exp, batch: int) -> Exp:
    """Where the high ordinals then start. The range holds more than two batches of vectors (Bramas, 2017).

    A batch from each end waits in registers, which makes room. Each further one comes from the end that has less.
    """
    span, gap = batch * k.lanes, Gap(k, data, begin, end, pivot)

    def load(first: Exp) -> list[Exp]:
        return [k.let(data[first + j + LANE], "vector") for j in range(0, span, k.lanes)]

    waiting, odd = [*load(begin), *load(end - span)], k.let((end - begin) % k.lanes, "odd")
    gap.put(k.let(data[begin + span + LANE], "vector"), k.let(lanes_below(odd), "mask"))
    near, far = k.variable(begin + span + (end - begin) % span, "near"), k.variable(end - span, "far")
    with k.count(begin + span + odd, near, k.lanes, "start") as start:
        gap.put(k.let(data[start + LANE], "vector"))
    with k.loop():
        k.break_if(near.eq(far))
        nearer = k.let(near - gap.begin <= span, "nearer")
        first = k.let(select(nearer, near, far - span), "first")
        k.set_all((near, far), (select(nearer, near + span, near), select(nearer, far, first)))
        ahead = k.let(first + select(nearer, 1, -1) * (_AHEAD_BYTES // data.element.size), "ahead")
        for j, vector in enumerate(load(first)):
            k.do("prefetch", data, ahead + j * k.lanes, False)
            gap.put(vector)
    for vector in waiting:
        gap.put(vector)
    return k.let(gap.begin, "middle")


def median_of_sample(k: Task, ordinal_at: Callable[[Exp], Exp], begin: Exp, size: Exp) -> Exp:
    """Of two vectors, spread over a range that is not empty. The steps between them suit no period of the data."""
    samples = []
    for j in (0, k.lanes):
        fraction = ((LANE + j + 1).to(U64) * _GOLDEN) >> 48
        samples.append(ordinal_at(begin + ((fraction * size.to(U64)) >> 16).to(I64)))
    return k.let(lane_value(sort_vectors(k, samples)[0], k.lanes - 1), "median")
