"""Rows of fields in memory, with an array for each field, so that a vector of rows moves without shuffles."""

from collections.abc import Sequence
from dataclasses import dataclass

from soac.codegen.cpu.task import Task
from soac.codegen.imp import Load, Memory, Operand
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
