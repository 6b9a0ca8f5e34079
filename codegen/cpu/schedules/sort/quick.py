"""Quicksort in vectors, for keys alone.

All threads make the first split together, as they copy the keys' ordinals to the result. In each of a few more
launches, a task splits one segment in place. In the last, it sorts its segment to the end: a piece that fits the
registers goes through a network, and is stored as keys again.

A segment knows bounds on its ordinals. It is done once they meet, so equal keys cost little. If pivots have been bad
for too long, it halves those bounds instead, so no input takes quadratic time.

Nothing here is stable, which only zeros and NaNs could show. If they differ among themselves, one more pass copies them
from the input, in order.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass

from soac.codegen.cpu.lanes import LANE, any_lane, compress, count_where, lanes_below, rarely
from soac.codegen.cpu.schedules.sort.columns import LEAST_SHARE, each_vector, given_keys, load_where, ordinal_lanes
from soac.codegen.cpu.schedules.sort.network import sort_vectors
from soac.codegen.cpu.schedules.sort.partition import Gap, median_of_sample, partition_in_place
from soac.codegen.cpu.schedules.table import Table
from soac.codegen.cpu.schedules.traffic import Outputs, prefetch
from soac.codegen.cpu.task import CpuHost, Task, tasks
from soac.codegen.host.env import Stored
from soac.codegen.host.size import Size
from soac.codegen.host.sorting import Sorting, passes
from soac.codegen.host.versions import threshold
from soac.codegen.imp import FALSE, TRUE, Exp, Load, Memory, Ref, lit, select, smaller
from soac.codegen.values import Value
from soac.ir.types import BOOL, I32, I64, U32

_STAGE_BYTES = 64 * 1024
_SEGMENTS_EACH = 8
"""For each thread, so that unequal ones even out."""
_LOWS, _HIGHS, _UNUSUAL, _PIVOT = range(4)
"""The words that the tasks of the first split share."""


def can_quicksort(host: CpuHost, sorting: Sorting) -> bool:
    return len(sorting.columns) == 1 and sorting.order.type.size >= U32.size and host.processor.has("avx2")


def quicksort(host: CpuHost, sorting: Sorting) -> None:
    wanted = (sorting.count // (LEAST_SHARE // 4)).at_most(host.threads * _SEGMENTS_EACH)
    levels = host.let((wanted.bit_length() - 1).at_least(1), "levels")
    shared, segments = host.allocate(Size(4 * I64.size), "shared"), host.allocate(Size(64) << levels, "segments")
    quick = _Quicksort(host, sorting, shared, segments)
    quick.prepare()
    quick.split_together()
    with passes(host, levels) as number:
        quick.split_segments(Size(2) << number, levels <= number + 1, wanted <= 1)
    if sorting.order.ambiguous:
        quick.restore_order()


@dataclass(frozen=True, slots=True)
class _Quicksort:
    host: CpuHost
    sorting: Sorting
    shared: str
    segments: str
    """A binary heap. Each node is four words: where a segment begins and ends, and its least and greatest ordinal."""

    def prepare(self) -> None:
        with self._tasks("sort_pivot", Size(1), "Choose the first pivot.") as k:
            order, keys, shared = self.sorting.order, given_keys(k, self.sorting), k.buffer(self.shared, I64)
            median = median_of_sample(k, lambda i: order.ordinal(k, keys[i]), lit(0), self._count(k))
            pivot = smaller(median, order.largest - 1).to(I64)
            k.set_all([shared[j] for j in (_LOWS, _HIGHS, _UNUSUAL, _PIVOT)], (lit(0), lit(0), lit(0), pivot))

    def split_together(self) -> None:
        """Each task parts its share on a stage, and claims room at both ends of the result."""
        order, length = self.sorting.order, _STAGE_BYTES // self.sorting.order.word.size
        shares = self.host.let(self.sorting.count.ceil_div(length), "shares")
        with self._tasks("sort_split", shares, "Part the ordinals of the keys by the first pivot.") as k:
            count, shared, room = self._count(k), k.buffer(self.shared, I64), length + 2 * k.lanes
            stage, pivot = k.stack(order.word, room, "stage"), k.let(shared[_PIVOT].to(order.word), "pivot")
            gap, unusual = Gap(k, stage, lit(0), lit(room), pivot), k.variable(FALSE, "unusual")
            for start, mask in each_vector(k, *k.share(count, length)):
                prefetch(k, [self.host.stored[self.sorting.keys]], start)
                keys = load_where(k, given_keys(k, self.sorting), start + LANE, mask)
                gap.put(ordinals := order.ordinal(k, keys), mask)
                k.set(unusual, unusual | order.key(k, ordinals).ne(keys))
            with k.when(any_lane(unusual)):
                k.do("atomic_add", shared, _UNUSUAL, 1)

            highs = k.let(room - gap.end, "highs")
            outputs = Outputs(k, [Stored(self.sorting.columns[0].dest, order.word)], self.sorting.count)
            outputs.copy(Table((stage,)), lit(0), k.effect("atomic_add", I64, shared, _LOWS, gap.begin), gap.begin)
            outputs.copy(
                Table((stage,)), gap.end, count - highs - k.effect("atomic_add", I64, shared, _HIGHS, highs), highs
            )
            outputs.finish()
            with k.when(k.effect("arrive", I64).eq(k.size(shares, "shares") - 1)):
                whole = lit(0), count, lit(0, order.word), lit(order.largest, order.word)
                self._post(k, lit(1), *_halves(whole, shared[_LOWS], pivot))

    def split_segments(self, width: Size, last: Size, alone: Size) -> None:
        """The `width` segments of one level. `alone`, they are too small to share out."""
        word, each = self.sorting.order.word, alone.choose(width, 1)
        with self._tasks("sort_quick", width // each, "Split each segment once, or sort it.") as k:
            stack, depth = Table.on_stack(k, [I64, I64, word, word, I64], 64, "stack"), k.variable(lit(0), "depth")
            node, finishing = k.let(k.size(width, "width") + k.number, "node"), k.size(last, "finishing", BOOL)
            patience = threshold(self.host, "sort_patience", 2) * k.size(self.sorting.count.bit_length(), "levels")
            with k.count(0, k.size(each, "each")) as j:
                posted = zip(self._node(k, node + j), stack.columns, strict=False)
                k.set_all(stack[j], [*(x.to(column.element) for x, column in posted), patience])
                k.set(depth, j + 1)

            with k.loop():
                k.break_if(depth.eq(0))
                k.set(depth, depth - 1)
                *segment, tries = k.lets(stack[depth], "segment")
                begin, end, least, greatest = segment
                with k.when((end - begin > _registers(k) * k.lanes) & (least < greatest)):
                    low, high = self._split(k, tuple(segment), tries)
                    with k.when(~finishing):
                        self._post(k, node, low, high)
                    with k.otherwise():
                        # The smaller goes on top, which keeps the stack short.
                        above = k.let((low[1] - begin < end - low[1]).to(I64), "above")
                        k.set_all(stack[depth + above], (*low, tries - 1))
                        k.set_all(stack[depth + 1 - above], (*high, tries - 1))
                        k.set(depth, depth + 2)
                with k.otherwise():
                    with k.when(~finishing):
                        self._post(k, node, tuple(segment), (end, end, least, least))
                    with k.otherwise():
                        self._finish(k, begin, end, least, greatest)

    def _split(self, k: Task, segment: Value, tries: Exp) -> tuple[Value, Value]:
        data, (begin, end, least, greatest) = self._data(k), segment
        with k.when(rarely(end - begin > 2 * LEAST_SHARE)):
            k.return_if(k.effect("should_stop", I64).ne(0))
        median = smaller(median_of_sample(k, lambda i: k.let(data[i]), begin, end - begin), greatest - 1)
        pivot = k.let(select(tries > 0, median, least + ((greatest - least) >> 1)), "pivot")
        return _halves(segment, partition_in_place(k, data, begin, end, pivot, _registers(k) // 2), pivot)

    def _finish(self, k: Task, begin: Exp, end: Exp, least: Exp, greatest: Exp) -> None:
        with k.when(least.eq(greatest)):
            key = k.let(self.sorting.order.key(k, least), "key")
            for start, mask in each_vector(k, begin, end):
                with k.when(mask):
                    k.set(self._data(k)[start + LANE], key)
        with k.otherwise():
            self._by_network(k, begin, k.let(end - begin, "size"), _registers(k))

    def _by_network(self, k: Task, begin: Exp, size: Exp, count: int) -> None:
        """The smallest that holds the segment, of `count` vectors at most."""
        order, data, whole = self.sorting.order, self._data(k), count // 2 * (count > 2)
        with k.when(size > whole * k.lanes):
            rows = range(0, count * k.lanes, k.lanes)
            masks = [TRUE] * whole + [k.let(LANE.to(I32) + row < size.to(I32), "mask") for row in rows[whole:]]
            loaded = (load_where(k, data, begin + row + LANE, mask) for row, mask in zip(rows, masks, strict=True))
            padded = [k.let(select(mask, x, order.largest)) for mask, x in zip(masks, loaded, strict=True)]
            for row, mask, x in zip(rows, masks, sort_vectors(k, padded), strict=True):
                keys = k.let(order.key(k, x), "keys")
                with k.when(mask):
                    k.set(data[begin + row + LANE], keys)
        if whole:
            with k.otherwise():
                self._by_network(k, begin, size, whole)

    def restore_order(self) -> None:
        with self._tasks("sort_ties", Size(1), "Copy the zeros and the NaNs in their order.") as k:
            order, data, count = self.sorting.order, self._data(k), self._count(k)
            k.return_if(k.buffer(self.shared, I64)[_UNUSUAL].eq(0))
            wanted = [order.ordinal(k, lit(key, order.word)) for key in order.ambiguous]
            cursors = [self._first_with(k, ordinal) for ordinal in wanted]
            with k.interruptible(lit(0), count, LEAST_SHARE) as stretch:
                for start, mask in each_vector(k, *stretch):
                    prefetch(k, [self.host.stored[self.sorting.keys]], start)
                    keys = load_where(k, given_keys(k, self.sorting), start + LANE, mask)
                    for ordinal, cursor in zip(wanted, cursors, strict=True):
                        found = k.let(mask & order.ordinal(k, keys).eq(ordinal), "found")
                        tied = k.let(compress(keys, found), "tied")
                        more = k.let(smaller(count_where(found), count - cursor), "more")
                        with k.when(lanes_below(more)):
                            k.set(data[cursor + LANE], tied)
                        k.set(cursor, cursor + more)

    def _first_with(self, k: Task, ordinal: Exp) -> Ref:
        low, high = k.variable(lit(0), "low"), k.variable(self._count(k), "high")
        with k.loop():
            k.break_if(low.eq(high))
            middle = k.let((low + high) // 2, "middle")
            below = k.let(self.sorting.order.ordinal(k, self._data(k)[middle]) < ordinal, "below")
            k.set_all((low, high), (select(below, middle + 1, low), select(below, high, middle)))
        return low

    def _tasks(self, kind: str, count: Size, summary: str) -> AbstractContextManager[Task]:
        return tasks(self.host, kind, count, ordinal_lanes(self.host, self.sorting), summary, self.sorting.location)

    def _count(self, k: Task) -> Exp:
        return k.size(self.sorting.count, "count")

    def _data(self, k: Task) -> Memory:
        return k.buffer(self.sorting.columns[0].dest, self.sorting.order.word)

    def _node(self, k: Task, node: Exp) -> list[Load]:
        return [k.buffer(self.segments, I64)[node * 4 + j] for j in range(4)]

    def _post(self, k: Task, parent: Exp, *children: Value) -> None:
        for j, segment in enumerate(children):
            k.set_all(self._node(k, parent * 2 + j), [x.to(I64) for x in segment])


def _registers(k: Task) -> int:
    """How many vectors the largest network sorts. The other registers hold what it computes on the way."""
    return k.host.processor.vector_registers // 2


def _halves(segment: Value, middle: Exp, pivot: Exp) -> tuple[Value, Value]:
    begin, end, least, greatest = segment
    return (begin, middle, least, pivot), (middle, end, pivot + 1, greatest)
