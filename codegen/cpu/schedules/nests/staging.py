"""Transpose the rows that lanes walk into the cache, so that each step reads one vector and gathers nothing.

Memory would be idle while the lanes compute. So one of their loops asks for the rows that will be copied next.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import reduce
from operator import and_

from soac.codegen.cpu.blocks import Block, copy_block
from soac.codegen.cpu.lanes import LINE, lane_value
from soac.codegen.cpu.schedules.nests.rows_read import Row, RowsRead
from soac.codegen.cpu.schedules.traffic import prefetch_at
from soac.codegen.cpu.task import Task
from soac.codegen.host.motion import strides_of
from soac.codegen.imp import TRUE, Exp, Load, larger, lit, op, smaller
from soac.codegen.kernel.places import Place, flat_offset, product
from soac.codegen.kernel.scratch import kernel_alloc
from soac.codegen.kernel.thread import Thread, offset_of, place
from soac.codegen.values import Value
from soac.ir.nodes import Index
from soac.ir.types import U64, Atom, element_of, shape_of

_STEPS_AHEAD = 8


class Stages:
    """`early` has the values of lane 0, and `count` lanes are in use. Only elements that exist are copied."""

    def __init__(self, k: Task, found: RowsRead, early: Thread, count: Exp) -> None:
        self._k, self._found, self._early = k, found, early
        self._stages: dict[Index, tuple[Row, Place]] = {}
        self._expected: list[tuple[Load, Exp, bool]] = []
        early.run(found.early)
        for row, reads in found.rows.items():
            stage = kernel_alloc(k, element_of(row.array), found.room(row), row.array.name)
            self._stages |= dict.fromkeys(reads, (row, stage))
            self._fill(row, reads, stage, count)

    def expect(self, first: Load, count: Exp, *, write: bool = False) -> None:
        """Note that a run of `count` vectors will be needed soon after the body."""
        self._expected.append((first.memory[self._k.let(first.index, "soon")], count, write))

    def read(self, thread: Thread, read: Index) -> Value | None:
        k = self._k
        if read in self._stages:
            row, stage = self._stages[read]
            position = flat_offset(thread.all([read.indices[axis] for axis in row.walked]), thread.all(row.shape))
            for first, count, write in self._expected if read is self._found.pacer else ():
                at = first.index + smaller(lane_value(position, 0), count - 1) * k.lanes
                for line in range(0, k.lanes, LINE // first.type.size):
                    k.do("prefetch", first.memory, at + line, write)
            return stage[position]
        if read in self._found.columns:
            # The processor does not follow long strides by itself.
            array, index = k.host.stored[read.array], [lane_value(i, 0) for i in thread.all(read.indices)]
            index[self._found.columns[read]] += _STEPS_AHEAD
            prefetch_at(k, array, offset_of(k, array, index))
        return None

    def _fill(self, row: Row, reads: Sequence[Index], stage: Place, count: Exp) -> None:
        k, array, extents = self._k, self._k.host.stored[row.array], self._early.all(shape_of(row.array))
        index = [lit(0) if x is None else self._early[x][0] for x in row.indices]
        fixed = [axis for axis, x in enumerate(row.indices) if x is not None and axis != row.axis]
        inside = reduce(and_, (index[axis].to(U64) < extents[axis].to(U64) for axis in fixed), TRUE)
        start = index[row.axis]
        # Asking for several arrays at once would stall the loop for as long as it saves.
        if len(self._found.rows) == 1 and array.strides is None and row.walked == [*range(row.axis + 1, len(index))]:
            following = offset_of(k, array, [x + k.lanes if axis == row.axis else x for axis, x in enumerate(index)])
            self.expect(place(k, array, following)[0], product(self._early.all(row.shape)))
        low, high = k.lets([larger(start, 0), smaller(op("saturating_add", start, count), extents[row.axis])], "edge")
        *outer, (left, right) = (self._span([x.indices[axis] for x in reads], extents[axis]) for axis in row.walked)
        with k.when(inside & (low < high) & (left < right)), ExitStack() as loops:
            walked = [*(loops.enter_context(k.count(first, end)) for first, end in outer), left]
            for axis, i in zip((row.axis, *row.walked), (low, *walked), strict=True):
                index[axis] = i
            source, strides = place(k, array, offset_of(k, array, index)), strides_of(k.host, row.array)
            down, across = (k.size(strides[axis], "stride") * len(source) for axis in (row.walked[-1], row.axis))
            first = stage[flat_offset(walked, self._early.all(row.shape))]
            for to, field in zip(first, source, strict=True):
                dest = Block.of(in_lane(to, low - start), k.lanes * len(source), len(source))
                copy_block(k, dest, Block.of(field, down, across), right - left, high - low)

    def _span(self, indices: Sequence[Atom], extent: Exp) -> Value:
        """The part of an axis that some indices may reach."""
        ranges = [self._early.all(found) for x in indices if (found := self._found.range_of(x))]
        if len(ranges) < len(indices):
            return lit(0), extent
        first = reduce(smaller, (least for least, _ in ranges))
        end = reduce(larger, (op("saturating_add", *found) for found in ranges))
        return self._k.lets([larger(first, 0), smaller(end, extent)], "edge")


def in_lane(element: Load, lane: Exp) -> Load:
    """One lane's place, of an element that each lane has."""
    return element.memory[lane_value(element.index, lane)]
