"""Copy a block of rows and columns from one layout to another.

This is a routine of its own, one for each size of element, so it is compiled once, and its vectors need not be those of
the kernel that calls it. Where the source runs down the columns and the destination along the rows, squares are
transposed in registers.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from soac.codegen import imp
from soac.codegen.code import Code
from soac.codegen.cpu.lanes import LANE, LINE, interleave, lanes_below, pick, unzip
from soac.codegen.imp import TRUE, Exp, Load, Memory, Operand, Ref, as_exp, larger, lit, select, smaller
from soac.codegen.tidy import statements, tidy
from soac.ir.types import I64, U8, U16, U32, U64
from soac.runtime.native.code import Processor

_WIDEST = 16
"""A larger square would not fit the registers."""
_FEW = 4
"""With so few rows or columns, most of a square's shuffles can be left out."""
_AHEAD_BYTES, _ROWS_AHEAD = 2048, 16


@dataclass(frozen=True, slots=True)
class Block:
    """Where the first element is, and how many elements lie between rows and between columns."""

    memory: Memory
    first: Exp
    down: Exp
    across: Exp

    @staticmethod
    def of(first: Load, down: Operand, across: Operand) -> "Block":
        return Block(first.memory, first.index, as_exp(down), as_exp(across))

    def at(self, row: Operand, column: Operand) -> Load:
        return self.memory[self.first + self.down * row + self.across * column]


def copy_block(code: Code, dest: Block, source: Block, rows: Exp, columns: Exp) -> None:
    """All the operands are uniform."""
    size = dest.memory.element.size
    places = (x for block in (dest, source) for x in (code.address(block.memory) + block.first * size, *_steps(block)))
    code.do("copy_block", size, *places, rows, columns)


def _steps(block: Block) -> tuple[Exp, Exp]:
    return block.down, block.across


def sizes_copied(kernel: imp.Function) -> list[int]:
    """The sizes of element whose routines a kernel calls."""
    calls = (stm.args[0] for stm in statements(kernel.body) if isinstance(stm, imp.Do) and stm.name == "copy_block")
    return sorted({int(size.value) for size in calls if isinstance(size, imp.Lit)})


def routine(processor: Processor, size: int) -> imp.Function:
    """What `copy_block` calls."""
    return _Routine(size, min(_WIDEST, processor.vector_bytes // size)).function()


class _Routine(Code):
    def __init__(self, size: int, lanes: int) -> None:
        super().__init__()
        self._size, self._lanes, self._params = size, lanes, list[Ref]()
        self._dest, self._source = self._block("dest"), self._block("source")
        self._rows, self._columns = self._word("rows"), self._word("columns")

    def _word(self, hint: str) -> Ref:
        self._params.append(Ref(self.names.fresh(hint), I64))
        return self._params[-1]

    def _block(self, hint: str) -> Block:
        element = {1: U8, 2: U16, 4: U32, 8: U64}[self._size]
        return Block(self.at(self._word(hint), element), lit(0), self._word("down"), self._word("across"))

    def function(self) -> imp.Function:
        dense = self._dest.across.eq(1)
        self._first_of(
            (dense & self._source.across.eq(1), self._by_rows),
            *((dense & self._source.down.eq(1) & condition, copy) for condition, copy in self._transposing()),
            (TRUE, self._by_elements),
        )
        name, body = f"copy_block.{self._size}", tidy(tuple(self.stms))
        return imp.Function(name, "Copy a block.", tuple(self._params), self._lanes, body)

    def _by_rows(self) -> None:
        def copy(row: Exp, column: Exp) -> None:
            self.set(_run(self._dest.at(row, column)), _run(self._source.at(row, column)))
            self.do("prefetch", self._source.memory, self._source.at(row + _ROWS_AHEAD, column).index, False)

        whole = self.let(self._columns - self._columns % self._lanes, "whole")
        with self.when(whole > 0), self.count(0, self._rows, hint="row") as row:  # noqa: SIM117
            with self.count(0, whole, self._lanes, "column") as column:
                copy(row, column)
        with self.when(self._below(self._columns - whole)), self.count(0, self._rows, hint="row") as row:
            copy(row, whole)

    def _by_elements(self) -> None:
        """The inner loop is the longer one."""
        tall = self.let(self._columns < self._rows, "tall")

        def turned(a: Exp, b: Exp) -> tuple[Exp, ...]:
            return self.lets([select(tall, b, a), select(tall, a, b)], "turned")

        dest, source = (Block(x.memory, x.first, *turned(*_steps(x))) for x in (self._dest, self._source))
        rows, columns = turned(self._rows, self._columns)
        with self.count(0, rows, hint="row") as row, self.count(0, columns, hint="column") as column:
            self.set(dest.at(row, column), source.at(row, column))

    def _transposing(self) -> tuple[tuple[Exp, Callable[[], None]], ...]:
        lanes, rows, columns = self._lanes, self._rows, self._columns
        short, wide, tall = range(2, min(_FEW + 1, lanes)), columns >= lanes, rows >= lanes
        sides = [side for side in (_FEW, 2 * _FEW) if side < lanes]
        return (
            (wide & tall, partial(self._by_squares, lanes, lanes)),
            *((wide & rows.eq(n) & self._source.across.eq(n), partial(self._deal, n)) for n in short),
            *((tall & columns.eq(n) & self._dest.down.eq(n), partial(self._merge, n)) for n in (1, *short)),
            *((wide & (rows <= n), partial(self._by_squares, n, lanes)) for n in [*sides, lanes - 1]),
            *((tall & (columns <= n), partial(self._by_squares, lanes, n)) for n in [*sides, lanes - 1]),
        )

    def _first_of(self, *cases: tuple[Exp, Callable[[], None]]) -> None:
        for condition, copy in cases:
            with self.when(condition):
                copy()
                self.return_if(TRUE)

    @contextmanager
    def _vectors(self, count: Exp, *, whole: bool = True) -> Iterator[Exp]:
        """Where each starts. The last overlaps the one before it, and so needs no mask."""
        if not whole:
            yield lit(0)
            return
        with self.count(0, count, self._lanes, "start") as start:
            yield self.let(smaller(start, count - self._lanes), "start")

    def _deal(self, rows: int) -> None:
        """The source is one run, which is dealt out to a few rows."""
        with self._vectors(self._columns) as column:
            first = self._source.at(0, column)
            run = self.lets([_run(first, j * self._lanes) for j in range(rows)], "loaded")
            self._ask(first, rows)
            for row in range(rows):
                self.set(_run(self._dest.at(row, column)), _picked(run, range(row, rows * self._lanes, rows)))

    def _merge(self, columns: int) -> None:
        """The inverse."""
        lanes = self._lanes
        order = [position % columns * lanes + position // columns for position in range(columns * lanes)]
        with self._vectors(self._rows) as row:
            loaded = self.lets([_run(self._source.at(row, j)) for j in range(columns)], "loaded")
            self._ask(first := self._dest.at(row, 0), columns, write=True)
            for start in range(0, len(order), lanes):
                self.set(_run(first, start), _picked(loaded, order[start : start + lanes]))

    def _ask(self, first: Load, vectors: int, *, write: bool = False) -> None:
        for offset in range(_AHEAD_BYTES, _AHEAD_BYTES + vectors * self._lanes * self._size, LINE):
            self.do("prefetch", first.memory, first.index + offset // self._size, write)

    def _by_squares(self, height: int, width: int) -> None:
        """Along a side that is less than a vector, the block is no larger than the square."""
        lanes, source, dest, nothing = self._lanes, self._source, self._dest, lit(0, self._dest.memory.element)
        ahead = self.let(larger(source.across * lanes, _AHEAD_BYTES // self._size), "ahead")
        tall, wide = height == lanes, width == lanes
        with self._vectors(self._columns, whole=wide) as column, self._vectors(self._rows, whole=tall) as row:
            loaded, at = self.variables([nothing] * width, "loaded"), source.at(row, column).index
            with self.when(TRUE if tall else self._below(self._rows)):
                for j, x in enumerate(loaded):
                    # The last column stands in for those that are missing.
                    at = self.let(at + select(TRUE if wide else j < self._columns, source.across, 0) if j else at)
                    self.set(x, source.memory[at + LANE])
                    if wide and not j % max(1, lanes // height):
                        self.do("prefetch", source.memory, at + ahead, False)
            vectors: Sequence[Exp] = [*loaded, *[nothing] * (lanes - width)]
            for _ in range(lanes.bit_length() - 1):
                vectors = self.lets(_zipped(vectors) if wide else _unzipped(vectors), "mixed")
            with self.when(TRUE if wide else self._below(self._columns)):
                for i in range(height):
                    with self.when(TRUE if tall else i < self._rows):
                        self.set(_run(dest.at(row + i, column)), vectors[i])

    def _below(self, count: Exp) -> Exp:
        return self.let(lanes_below(smaller(count, self._lanes)), "inside")


def _run(first: Load, offset: int = 0) -> Load:
    return first.memory[first.index + offset + LANE]


def _picked(vectors: Sequence[Exp], positions: Sequence[int]) -> Exp:
    """For each lane, an element of some vectors that are laid end to end. Each in turn is shuffled into the result."""
    (result, *others), lanes = vectors, len(positions)
    kept = [position % lanes for position in positions]
    for number, vector in enumerate(others, 1):
        order = [lanes + at % lanes if at // lanes == number else old for at, old in zip(positions, kept, strict=True)]
        result, kept = pick(result, vector, order), list(range(lanes))
    return result


def _zipped(vectors: Sequence[Exp]) -> list[Exp]:
    """One round of a transposition. Its first results need few of the earlier rounds' shuffles."""
    half = len(vectors) // 2
    return [x for pair in zip(vectors[:half], vectors[half:], strict=True) for x in interleave(*pair)]


def _unzipped(vectors: Sequence[Exp]) -> list[Exp]:
    """The inverse, and so a round of a transposition too. Few operands need few shuffles in the first rounds."""
    evens, odds = zip(*map(unzip, vectors[::2], vectors[1::2]), strict=True)
    return [*evens, *odds]
