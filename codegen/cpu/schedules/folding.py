"""Fold a range of elements that is not empty, within one task.

A commutative operator keeps a total in every lane of several registers. Any other has its elements laid out in the
cache, a block at a time, and combines neighbours until one is left: one vector operation for each vector of elements.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from soac.codegen.cpu.lanes import LANE, Vector, any_lane, lane_value, lanes_below, pick
from soac.codegen.cpu.schedules.sizing import fitting
from soac.codegen.cpu.schedules.table import Table
from soac.codegen.cpu.task import Task
from soac.codegen.imp import FALSE, TRUE, Exp, Ref, lit, smaller
from soac.codegen.kernel.operators import Combine
from soac.codegen.values import Value
from soac.ir.types import Scalar

Take: TypeAlias = Callable[[Vector, Value], None]

IN_A_ROW = 32
"""The most values that are added up one after another, which keeps the rounding error near a pairwise sum's."""
_BLOCK_BYTES = 16 * 1024
_CONTEST = 1024
"""The elements that are folded, or passed over, together."""


def block_length(types: Sequence[Scalar], lanes: int, *, any_order: bool) -> int:
    return lanes * IN_A_ROW if any_order else fitting(_BLOCK_BYTES, types, 2 * lanes)


@dataclass(frozen=True, slots=True)
class Folder:
    k: Task
    combine: Combine
    types: Sequence[Scalar]
    sweep: Callable[[Exp, Exp, Take], None]
    """Gives the operands in a range, a vector at a time."""
    levels: int = 1
    """How many levels of subtotals there are: of blocks, of `IN_A_ROW` blocks, and so on."""
    sums: bool = False
    """Whether the operator only adds floats. A lane can then start from `-0.0`, and need not be known to be filled."""

    def in_any_order(self, begin: Exp, end: Exp) -> Value:
        """Only the last vector may be partial."""
        k, block = self.k, block_length(self.types, self.k.lanes, any_order=True)

        def vectors(first: Exp, last: Exp) -> Value:
            total = self._nothing()
            self.sweep(first, last, lambda vector, value: self._add(total, value, vector.start.eq(first), vector.mask))
            return total

        def filled(count: Exp) -> Exp:
            return lanes_below(smaller(count, k.lanes))

        total = k.variables(self._cascade(begin, end, block, self.levels, vectors, filled), "lanes")
        with k.when(TRUE if self.sums else begin + k.lanes <= end):
            self._halve(total, lambda distance: TRUE)
        with k.otherwise():
            self._halve(total, lambda distance: lanes_below(smaller(end - begin - distance, distance)))
        return k.lets([lane_value(x, 0) for x in total], "total")

    def in_order(self, begin: Exp, end: Exp, fetch: Callable[[Exp], None] = lambda position: None) -> Value:
        """While a block is being folded, `fetch` is given the positions of the next one's vectors."""
        k, block = self.k, block_length(self.types, self.k.lanes, any_order=False)
        stage = Table.on_stack(k, self.types, block + k.lanes, "stage")

        def staged(first: Exp, last: Exp) -> Value:
            self.sweep(first, last, lambda vector, value: k.set_all(stage[vector.start - first + LANE], value))
            ahead = k.variable(last, "ahead")

            def fetch_next() -> None:
                fetch(ahead)
                k.set(ahead, ahead + k.lanes)

            return stage.fold(k, self.combine, last - first, fetch_next)

        return k.lets(self._cascade(begin, end, block, max(self.levels, 1), staged, lambda count: TRUE), "total")

    def contenders(
        self, fold: Callable[[Exp, Exp], Value], keeps: Callable[[Value, Value], Exp], begin: Exp, end: Exp
    ) -> Value:
        """`fold` only those blocks that may change the total. Where `keeps` holds, the operator gives its left operand.

        The search of a block ends at its first contender, so it costs little in data that ties or keeps rising.
        """
        k, total = self.k, self._nothing()
        with k.blocks(begin, end, _CONTEST) as (first, last):
            contends = k.variable(first.eq(begin), "contends")

            def look(vector: Vector, value: Value) -> None:
                k.set(contends, any_lane(vector.mask & ~keeps(total, value)))
                k.break_if(contends)

            with k.when(~contends):
                self.sweep(first, last, look)
            with k.when(contends):
                self._add(total, fold(first, last), first.eq(begin), TRUE)
        return k.lets(total, "total")

    def _cascade(
        self,
        begin: Exp,
        end: Exp,
        block: int,
        levels: int,
        fold: Callable[[Exp, Exp], Value],
        filled: Callable[[Exp], Exp],
    ) -> Value:
        if not levels:
            return fold(begin, end)
        total = self._nothing()
        with self.k.blocks(begin, end, block * IN_A_ROW ** (levels - 1)) as (first, last):
            part = self._cascade(first, last, block, levels - 1, fold, filled)
            self._add(total, part, first.eq(begin), filled(last - first))
        return total

    def _nothing(self) -> tuple[Ref, ...]:
        return self.k.variables([lit(-0.0 if self.sums else 0, type) for type in self.types], "total")

    def _add(self, total: Sequence[Ref], value: Value, starts: Exp, mask: Exp) -> None:
        k = self.k
        with k.when(FALSE if self.sums else starts):
            k.set_all(total, value)
        with k.otherwise(), k.when(mask):
            k.set_all(total, self.combine(tuple(total), value))

    def _halve(self, total: Sequence[Ref], paired: Callable[[int], Exp]) -> None:
        """Fold all the lanes into the first."""
        k = self.k
        for distance in (k.lanes >> step for step in range(1, k.lanes.bit_length())):
            others = k.lets([pick(x, x, [lane ^ distance for lane in range(k.lanes)]) for x in total], "other")
            with k.when(paired(distance)):
                k.set_all(total, self.combine(tuple(total), others))
