"""Where the results of chunks go: rows to the host, and partial totals into a tree."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soac.compiler.split.plan import Rows
from soac.ir.errors import Location, OutOfMemory, explain
from soac.ir.types import element_of, shape_of
from soac.runtime.cpu import limits
from soac.streaming.tables import Table, Value

_ALWAYS_THERE = 64 << 20


def host_array(shape: tuple[int, ...], dtype: np.dtype[Any], location: Location | None) -> NDArray[Any]:
    """The system would promise more than it has, and end the process when that is touched."""
    if (nbytes := math.prod(shape) * dtype.itemsize) > _ALWAYS_THERE and nbytes > (unused := limits.unused_bytes()):
        message = f"cannot allocate {nbytes:,} bytes on the host, which has {unused:,} available"
        help = "write it straight to an np.memmap that the function is passed, as in out[:] = ..."
        raise OutOfMemory(explain(message, location, help))
    return np.empty(shape, dtype)


class Destination:
    """The large array that some `Rows` make. If only the run can tell its length, it is put together at the end."""

    def __init__(self, rows: Rows, table: Table, length: int, location: Location | None) -> None:
        self.rows, self._location, self._dtype = rows, location, element_of(rows.array).dtype
        self._row = tuple(map(table.integer, shape_of(rows.array)[1:]))
        self._parts: list[NDArray[Any]] = []
        self._whole = table.array(rows.into) if rows.into else None if rows.size else self._new(length)

    def _new(self, length: int) -> NDArray[Any]:
        return host_array((length, *self._row), self._dtype, self._location)

    def route(self, chunk: Table, first: int) -> tuple[Value, NDArray[Any]]:
        """The part of the chunk that starts at `first`, and where it goes."""
        part = chunk[self.rows.part]
        if self._whole is not None:
            return part, self._whole[first : first + part.shape[0]]
        self._parts.append(self._new(part.shape[0]))
        return part, self._parts[-1]

    def finish(self, table: Table) -> None:
        """Bind the array, once every part has been delivered."""
        if (whole := self._whole) is None:
            whole = np.empty((end := sum(map(len, self._parts)), *self._row), self._dtype)
            while self._parts:  # Each part is dropped as the pages that take it are first touched.
                part = self._parts.pop()
                whole[end - len(part) : end], end = part, end - len(part)
        table.bind([self.rows.array], [whole])
        if self.rows.size:
            table.bind([self.rows.size], [np.int64(len(whole))])


Combine = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]


class Subtotal(NamedTuple):
    chunks: int
    values: Sequence[Value]


def with_part(tree: Sequence[Subtotal], part: Sequence[Value], combine: Combine, most: int) -> list[Subtotal]:
    """Add a chunk's part to at most so many subtotals. Equal ones merge, as the digits of a binary counter do."""
    *earlier, last = *tree, Subtotal(1, part)
    while earlier and (earlier[-1].chunks <= last.chunks or len(earlier) >= most):
        left = earlier.pop()
        last = Subtotal(left.chunks + last.chunks, combine(left.values, last.values))
    return [*earlier, last]
