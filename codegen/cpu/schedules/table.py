"""Rows of fields in memory, with an array for each field, so that a vector of rows moves without shuffles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from soac.codegen.cpu.lanes import LANE, lanes_below, unzip
from soac.codegen.cpu.task import Task
from soac.codegen.imp import Exp, Load, Memory, Operand, smaller
from soac.codegen.kernel.operators import Combine
from soac.codegen.values import Value
from soac.ir.types import Scalar


@dataclass(frozen=True, slots=True)
class Table:
    columns: tuple[Memory, ...]

    @staticmethod
    def on_stack(k: Task, types: Sequence[Scalar], rows: int, hint: str) -> "Table":
        """Columns have two spare cache lines: a load waits for any recent store that is a multiple of 4 KiB away."""
        return Table(tuple(k.stack(type, rows + 128 // type.size, hint) for type in types))

    @staticmethod
    def in_buffers(k: Task, names: Sequence[str], types: Sequence[Scalar]) -> "Table":
        return Table(tuple(k.buffer(name, type) for name, type in zip(names, types, strict=True)))

    def __getitem__(self, row: Operand) -> tuple[Load, ...]:
        return tuple(column[row] for column in self.columns)

    def fold(self, k: Task, combine: Combine, count: Exp, meanwhile: Callable[[], None] = lambda: None) -> Value:
        """Fold the first rows pairwise, in order and in place. There must be room for whole pairs of vectors.

        `meanwhile` runs about once for each vector of rows.
        """
        remaining = k.variable(count, "remaining")
        with k.loop():
            k.break_if(remaining <= 1)
            pairs = k.let(remaining // 2, "pairs")
            k.set(remaining, remaining - pairs)
            with k.count(0, remaining, k.lanes, "pair") as pair:
                meanwhile()
                low, high = (k.lets(self[2 * pair + half + LANE], "half") for half in (0, k.lanes))
                lefts, rights = zip(*map(unzip, low, high), strict=True)
                folded = k.variables(lefts, "folded")
                with k.when(lanes_below(smaller(pairs - pair, k.lanes))):
                    k.set_all(folded, combine(folded, rights))
                k.set_all(self[pair + LANE], folded)
        return k.lets(self[0], "total")
