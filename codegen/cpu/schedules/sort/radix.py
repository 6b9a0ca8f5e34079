"""Sort by radix: one stable pass for each digit that differs, from the least significant.

In a pass, each task counts its part by that digit. A second launch deals the elements out. Unless all fit the cache,
they collect in a short line for each digit, which goes to memory as a whole when it is full. Writing them one by one
would keep hundreds of cache lines open, and on regular input those all fall in one set.

Another thread may change the keys between the two launches, so no write relies on the counts to stay in bounds.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from soac.codegen.cpu.lanes import LANE, LINE, rarely
from soac.codegen.cpu.schedules.sort.columns import LEAST_SHARE, cut, each_vector, load_where, results
from soac.codegen.cpu.schedules.sort.survey import Survey
from soac.codegen.cpu.schedules.table import Table
from soac.codegen.cpu.task import CpuHost, Task, tasks
from soac.codegen.host.size import Size
from soac.codegen.host.sorting import Sorting, passes
from soac.codegen.host.versions import Version, choose, threshold
from soac.codegen.imp import Exp, Memory, lit, select, smaller
from soac.codegen.kernel.keys import RADIX
from soac.codegen.values import Value
from soac.ir.types import BOOL, I64, U8

_LANES = 16
"""Also the length of a line."""
_BLOCK = 256
"""Digits are found in vectors, so many at a time, and then used one by one."""
_BATCH = 4
"""So many elements go in one round. Each has its own copy of the counts, so that equal digits do not wait."""
_CACHED_BYTES = 256 * 1024
_AHEAD_BYTES = 2048


def radix_sort(host: CpuHost, sorting: Sorting, survey: Survey) -> None:
    parts, length = cut(host, sorting.count)
    room = sorting.count * ~(survey.passes <= 1)
    spares = [host.allocate(room * x.bits.size, "spare") for x in sorting.columns]
    counts = host.allocate(parts * RADIX * I64.size, "counts")
    nbytes = sorting.count * sum(x.bits.size for x in sorting.columns)
    small = nbytes <= threshold(host, "direct_bytes", _CACHED_BYTES)
    with passes(host, survey.passes) as number:
        this = _Pass(host, sorting, survey, number, parts, length, spares, counts)
        this.count()
        choose(host, [Version("direct", this.deal_directly, small), Version("lines", this.deal_by_lines)])


@dataclass(frozen=True, slots=True)
class _Pass:
    host: CpuHost
    sorting: Sorting
    survey: Survey
    number: Size
    parts: Size
    length: Size
    spares: list[str]
    counts: str
    """A buffer of `RADIX` counts for each part."""

    def count(self) -> None:
        with tasks(self.host, "sort_count", self.parts, _LANES, "Count each part's keys by one digit.") as k:
            k.mostly_scalar, copies = True, Table.on_stack(k, [I64] * _BATCH, RADIX, "copies")
            with k.count(0, RADIX, k.lanes, "digit") as digit:
                k.set_all(copies[digit + LANE], [lit(0)] * _BATCH)
            with self._each_block(k, self._arrays(k)[0].columns[:1]) as (first, last, digits):
                for batch in _batches(k, last - first, digits):
                    for counts, (_, digit) in zip(copies.columns, batch, strict=False):
                        k.set(counts[digit], counts[digit] + 1)
            with k.count(0, RADIX, k.lanes, "digit") as digit:
                k.set(k.buffer(self.counts, I64)[k.number * RADIX + digit + LANE], sum(copies[digit + LANE], lit(0)))

    def deal_directly(self) -> None:
        with tasks(self.host, "sort_pass", self.parts, _LANES, "Deal each part's elements out by one digit.") as k:
            k.mostly_scalar, (sources, dests) = True, self._arrays(k)
            (_, cursors), last = self._starts(k), k.size(self.sorting.count - 1, "last")
            self._deal(k, sources, cursors, lambda _, cursor, row: k.set_all(dests[smaller(cursor, last)], row))

    def deal_by_lines(self) -> None:
        with tasks(self.host, "sort_pass", self.parts, _LANES, "Deal each part's elements out by one digit.") as k:
            k.mostly_scalar, (sources, dests) = True, self._arrays(k)
            lines = Table.on_stack(k, [x.bits for x in self.sorting.columns], RADIX * k.lanes, "lines")
            (starts, cursors), count = self._starts(k), k.size(self.sorting.count, "count")

            def flush_part(digit: Exp, start: Exp) -> None:
                with k.when((starts[digit] <= start + LANE) & (start + LANE < smaller(cursors[digit], count))):
                    k.set_all(dests[start + LANE], lines[digit * k.lanes + LANE])

            def put(digit: Exp, cursor: Exp, row: Value) -> None:
                k.set_all(lines[digit * k.lanes + cursor % k.lanes], row)
                with k.when(rarely((cursor % k.lanes).eq(k.lanes - 1))):
                    start = k.let(cursor + 1 - k.lanes, "start")
                    with k.when(rarely((start < starts[digit]) | (count <= cursor))):
                        flush_part(digit, start)
                    with k.otherwise():
                        k.set_all(dests[start + LANE], lines[digit * k.lanes + LANE])
                    for column in dests.columns:
                        _prefetch(k, column, cursor + 1, write=True)

            self._deal(k, sources, cursors, put)
            with k.count(0, RADIX, hint="digit") as digit, k.when(starts[digit] < cursors[digit]):
                flush_part(digit, k.let(cursors[digit] & -k.lanes, "start"))

    def _deal(self, k: Task, sources: Table, cursors: Memory, put: Callable[[Exp, Exp, Value], None]) -> None:
        """`put` takes each element's digit, its place in the result, and its fields."""
        with self._each_block(k, sources.columns) as (first, last, digits):
            block = self._block_of(k, sources, first)
            for batch in _batches(k, last - first, digits):
                for offset, digit in batch:
                    cursor, *row = k.lets((cursors[digit], *block[offset]))
                    k.set(cursors[digit], cursor + 1)
                    put(digit, cursor, tuple(row))

    def _block_of(self, k: Task, sources: Table, first: Exp) -> Table:
        """The elements from `first` on. In the first pass, a block's positions are made on the spot."""
        columns = []
        for x, source in zip(self.sorting.columns, sources.columns, strict=True):
            address = k.variable(k.address(source) + first * x.bits.size, "block")
            if not x.source:
                with k.when(k.size(self.number <= 0, "first", BOOL)):
                    k.set(address, k.address(positions := k.stack(x.bits, _BLOCK, "positions")))
                    with k.count(0, _BLOCK, k.lanes, "offset") as offset:
                        k.set(positions[offset + LANE], (first + offset + LANE).to(x.bits))
            columns.append(k.at(address, x.bits))
        return Table(tuple(columns))

    def _arrays(self, k: Task) -> tuple[Table, Table]:
        """What this pass reads and writes. They alternate, so that the last writes the results."""
        left, first = k.size(self.survey.passes - self.number, "left"), k.size(self.number <= 0, "first", BOOL)
        sources, dests = [], []
        for x, result, name in zip(self.sorting.columns, results(k, self.sorting).columns, self.spares, strict=True):
            given = k.buffer(self.host.stored[x.source].buffer, x.bits) if x.source else result
            pair = k.address(result), k.address(k.buffer(name, x.bits))
            sources.append(k.at(select(first, k.address(given), select((left % 2).eq(0), *pair)), x.bits))
            dests.append(k.at(select((left % 2).eq(1), *pair), x.bits))
        return Table(tuple(sources)), Table(tuple(dests))

    def _starts(self, k: Task) -> tuple[Memory, ...]:
        """Where this part's elements with each digit go, twice."""
        table, counts = Table.on_stack(k, [I64] * 2, RADIX, "starts"), k.buffer(self.counts, I64)
        with k.count(0, RADIX, k.lanes, "digit") as digit:
            earlier, total = k.variables([lit(0)] * 2, "sum")
            with k.count(0, k.size(self.parts, "parts"), hint="part") as part:
                k.set(earlier, select(part.eq(k.number), total, earlier))
                k.set(total, total + counts[part * RADIX + digit + LANE])
            k.set_all(table[digit + LANE], (earlier, total))
        below = k.variable(lit(0), "below")
        with k.count(0, RADIX, hint="digit") as digit:
            before, count = k.lets(table[digit])
            k.set_all(table[digit], [below + before] * 2)
            k.set(below, below + count)
        return table.columns

    @contextmanager
    def _each_block(self, k: Task, columns: Sequence[Memory]) -> Iterator[tuple[Exp, Exp, Memory]]:
        """The bounds of each block of this part, and its digits."""
        place = k.let(k.buffer(self.survey.places, I64)[k.size(self.number, "number") + 1], "place")
        digits, share = k.stack(U8, _BLOCK, "digits"), k.size(self.length, "length")
        with (
            k.interruptible(*k.share(k.size(self.sorting.count, "count"), share), 2 * LEAST_SHARE) as stretch,
            k.blocks(*stretch, _BLOCK) as (first, last),
        ):
            for start, mask in each_vector(k, first, last):
                for column in columns:
                    _prefetch(k, column, start + _AHEAD_BYTES // column.element.size)
                key = load_where(k, columns[0], start + LANE, mask)
                k.set(digits[start - first + LANE], self.sorting.order.digit(k, key, place).to(U8))
            yield first, last, digits


def _batches(k: Task, count: Exp, indices: Memory) -> Iterator[list[tuple[Exp, Exp]]]:
    """Offsets into a block, each with its index. The loop's body is written twice: for a batch, and for one."""
    rest = k.let(count - count % _BATCH, "rest")
    for begin, end, size in (lit(0), rest, _BATCH), (rest, count, 1):
        with k.count(begin, end, size, "offset") as offset:
            yield [(offset + j, k.let(indices[offset + j].to(I64), "index")) for j in range(size)]


def _prefetch(k: Task, column: Memory, index: Exp, *, write: bool = False) -> None:
    for offset in range(0, k.lanes, LINE // column.element.size):
        k.do("prefetch", column, index + offset, write)
