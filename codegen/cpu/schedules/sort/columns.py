"""How a sort's kernels see its columns."""

from collections.abc import Iterator

from soac.codegen.cpu.lanes import lanes_below
from soac.codegen.cpu.schedules.table import Table
from soac.codegen.cpu.task import CpuHost, Task
from soac.codegen.host.size import Size
from soac.codegen.host.sorting import Sorting
from soac.codegen.imp import TRUE, Exp, Memory, Operand, lit
from soac.codegen.values import Value

LEAST_SHARE = 1 << 15
"""Fewer elements do not repay a task of their own."""


def ordinal_lanes(host: CpuHost, sorting: Sorting) -> int:
    return host.processor.vector_bytes // sorting.order.word.size


def cut(host: CpuHost, count: Size) -> tuple[Size, Size]:
    """How many parts to make of some elements, and their length: a few for each thread, in case one is held up."""
    parts = host.let((count // LEAST_SHARE).at_most(host.threads * 4).at_least(1), "parts")
    return parts, host.let(count.ceil_div(parts), "length")


def given_keys(k: Task, sorting: Sorting) -> Memory:
    return k.buffer(k.host.stored[sorting.keys].buffer, sorting.columns[0].bits)


def given_row(k: Task, sorting: Sorting, position: Exp) -> Value:
    return tuple(
        k.buffer(k.host.stored[x.source].buffer, x.bits)[position] if x.source else position.to(x.bits)
        for x in sorting.columns
    )


def results(k: Task, sorting: Sorting) -> Table:
    return Table(tuple(k.buffer(x.dest, x.bits) for x in sorting.columns))


def load_where(k: Task, memory: Memory, index: Exp, mask: Exp) -> Exp:
    """With zeros in the other lanes."""
    if mask is TRUE:
        return k.let(memory[index], "vector")
    value = k.variable(lit(0, memory.element), "vector")
    with k.when(mask):
        k.set(value, memory[index])
    return value


def each_vector(k: Task, begin: Operand, end: Exp) -> Iterator[tuple[Exp, Exp]]:
    """Where a range's vectors start, with their masks. The loop's body is written twice: whole, and for the last."""
    rest = k.let(end - (end - begin) % k.lanes, "rest")
    with k.count(begin, rest, k.lanes, "start") as start:
        yield start, TRUE
    with k.when(rest < end):
        yield rest, k.let(lanes_below(end - rest), "mask")
