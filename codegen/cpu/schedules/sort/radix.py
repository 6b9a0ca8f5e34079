"""Sort by radix: one stable pass for each digit that differs, from the least significant.

In a pass, each task counts its part by that digit. A second launch deals the elements out. They collect in a short line
for each digit, which goes to memory as a whole when it is full. Writing them one by one would keep hundreds of cache
lines open, and on regular input those all fall in one set.
"""

from collections.abc import Callable
from dataclasses import dataclass

from soac.codegen.cpu.lanes import LANE, rarely
from soac.codegen.cpu.schedules.sort.columns import LEAST_SHARE, cut, each_vector, load_where, results
from soac.codegen.cpu.schedules.sort.survey import Survey
from soac.codegen.cpu.schedules.table import Table
from soac.codegen.cpu.schedules.traffic import LINE
from soac.codegen.cpu.task import CpuHost, Task, tasks
from soac.codegen.host.size import Size
from soac.codegen.host.sorting import Sorting, passes
from soac.codegen.imp import TRUE, Exp, Memory, lit, select
from soac.codegen.kernel.keys import RADIX
from soac.ir.types import BOOL, I64, U8

_LANES = 16
"""Also the length of a line."""
_BLOCK = 256
"""Digits are found in vectors, so many at a time, and then used one by one."""
_COPIES = 4
"""Of the counts, so that equal digits do not wait for each other."""
_AHEAD_BYTES = 2048


def radix_sort(host: CpuHost, sorting: Sorting, survey: Survey) -> None:
    parts, length = cut(host, sorting.count)
    room = sorting.count * ~(survey.passes <= 1)
    spares = [host.allocate(room * x.bits.size, "spare") for x in sorting.columns]
    counts = host.allocate(parts * RADIX * I64.size, "counts")
    with passes(host, survey.passes) as number:
        this = _Pass(host, sorting, survey, number, parts, length, spares, counts)
        this.count()
        this.deal()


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
            k.mostly_scalar, copies = True, Table.on_stack(k, [I64] * _COPIES, RADIX, "copies")
            with k.count(0, RADIX, k.lanes, "digit") as digit:
                k.set_all(copies[digit + LANE], [lit(0)] * _COPIES)

            def add(_: Exp, digit: Exp, turn: int) -> None:
                k.set(copies.columns[turn][digit], copies.columns[turn][digit] + 1)

            self._each_digit(k, self._arrays(k)[0].columns[:1], add)
            with k.count(0, RADIX, k.lanes, "digit") as digit:
                k.set(k.buffer(self.counts, I64)[k.number * RADIX + digit + LANE], sum(copies[digit + LANE], lit(0)))

    def deal(self) -> None:
        with tasks(self.host, "sort_pass", self.parts, _LANES, "Deal each part's elements out by one digit.") as k:
            k.mostly_scalar, (sources, dests) = True, self._arrays(k)
            lines = Table.on_stack(k, [x.bits for x in self.sorting.columns], RADIX * k.lanes, "lines")
            starts, cursors = self._starts(k)
            numbering = k.size(self.number <= 0, "numbering", BOOL)

            def flush(digit: Exp, first: Exp, mask: Exp) -> None:
                with k.when(mask):
                    k.set_all(dests[first + LANE], lines[digit * k.lanes + LANE])

            def put(position: Exp, digit: Exp, _: int) -> None:
                cursor = k.let(cursors[digit], "cursor")
                k.set(cursors[digit], cursor + 1)
                row = (
                    stored if x.source else select(numbering, position.to(x.bits), stored)
                    for x, stored in zip(self.sorting.columns, sources[position], strict=True)
                )
                k.set_all(lines[digit * k.lanes + cursor % k.lanes], list(row))
                with k.when(rarely(((cursor + 1) % k.lanes).eq(0))):
                    first = k.let(cursor + 1 - k.lanes, "first")
                    with k.when(rarely(first < starts[digit])):
                        flush(digit, first, starts[digit] <= first + LANE)
                    with k.otherwise():
                        flush(digit, first, TRUE)
                    for column in dests.columns:
                        _prefetch(k, column, cursor + 1, write=True)

            self._each_digit(k, sources.columns, put)
            with k.count(0, RADIX, hint="digit") as digit, k.when(starts[digit] < cursors[digit]):
                first = k.let(cursors[digit] & -k.lanes, "first")
                flush(digit, first, (starts[digit] <= first + LANE) & (first + LANE < cursors[digit]))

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

    def _each_digit(self, k: Task, columns: tuple[Memory, ...], use: Callable[[Exp, Exp, int], None]) -> None:
        """`use` takes an element's position, its digit, and its turn among `_COPIES`."""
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
            rest = k.let(last - (last - first) % _COPIES, "rest")
            with k.count(first, rest, _COPIES, "position") as position:
                for turn in range(_COPIES):
                    use(position + turn, k.let(digits[position - first + turn].to(I64), "digit"), turn)
            with k.count(rest, last, hint="position") as position:
                use(position, k.let(digits[position - first].to(I64), "digit"), 0)


def _prefetch(k: Task, column: Memory, index: Exp, *, write: bool = False) -> None:
    for offset in range(0, k.lanes, LINE // column.element.size):
        k.do("prefetch", column, index + offset, write)
