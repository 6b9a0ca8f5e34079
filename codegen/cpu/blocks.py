"""Copy a block of rows and columns from one layout to another.

This is a routine of its own, one for each size of element, so its vectors need not be those of the kernel that calls
it. Where the source runs down the columns and the destination along the rows, squares are transposed in registers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from soac.codegen import imp
from soac.codegen.code import Code
from soac.codegen.cpu.lanes import LANE, interleave, lanes_below, unzip
from soac.codegen.imp import TRUE, Exp, Load, Memory, Operand, Ref, as_exp, larger, lit, select, smaller
from soac.codegen.tidy import tidy
from soac.ir.types import I64, U8, U16, U32, U64
from soac.runtime.native.code import Processor

_WIDEST = 16
"""A larger square would not fit the registers."""
_FEW = 4
"""With so few rows or columns, most of a square's shuffles can be left out."""
_AHEAD_BYTES = 2048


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
        with self.when(dense & self._source.across.eq(1)):
            self._by_rows()
        with self.otherwise():
            with self.when(dense & self._source.down.eq(1)):
                self._by_squares()
            with self.otherwise():
                self._by_elements()
        name, body = f"copy_block.{self._size}", tidy(tuple(self.stms))
        return imp.Function(name, "Copy a block.", tuple(self._params), self._lanes, body)

    def _by_rows(self) -> None:
        def copy(row: Exp, column: Exp) -> None:
            self.set(_run(self._dest.at(row, column)), _run(self._source.at(row, column)))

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

    def _by_squares(self) -> None:
        lanes, few = self._lanes, min(_FEW, self._lanes)
        with self.count(0, self._columns, lanes, "column") as column, self.count(0, self._rows, lanes, "row") as row:
            height, width = self.lets([self._rows - row, self._columns - column], "left")
            with self.when((height >= lanes) & (width >= lanes)):
                self._square(row, column, lanes, lanes, _zipped, whole=True)
            with self.otherwise():
                with self.when(height <= few):
                    self._square(row, column, few, lanes, _zipped)
                with self.otherwise():
                    with self.when(width <= few):
                        self._square(row, column, lanes, few, _unzipped)
                    with self.otherwise():
                        self._square(row, column, lanes, lanes, _zipped)

    def _square(
        self,
        row: Exp,
        column: Exp,
        height: int,
        width: int,
        shuffle: Callable[[Sequence[Exp]], list[Exp]],
        *,
        whole: bool = False,
    ) -> None:
        """One of at most this size. Past the block's edge, its last row and column stand in for the missing ones."""
        lanes, source, dest = self._lanes, self._source, self._dest
        rows, columns = self.lets([self._rows - row, self._columns - column], "left")
        ahead = self.let(larger(source.across * lanes, _AHEAD_BYTES // self._size), "ahead")
        loaded = self.variables([lit(0, source.memory.element)] * width, "loaded")
        with self.when(TRUE if whole else self._below(rows)):
            for j, x in enumerate(loaded):
                self.set(x, _run(first := source.at(row, column + (j if whole else smaller(j, columns - 1)))))
                if height > _FEW or not j % _FEW:
                    self.do("prefetch", first.memory, first.index + ahead, False)
        vectors: Sequence[Exp] = [*loaded, *[lit(0, source.memory.element)] * (lanes - width)]
        for _ in range(lanes.bit_length() - 1):
            vectors = self.lets(shuffle(vectors), "mixed")
        with self.when(TRUE if whole else self._below(columns)):
            # Backwards, so that the last row's own values are stored last.
            for i in reversed(range(height)):
                self.set(_run(dest.at(row + (i if whole else smaller(i, rows - 1)), column)), vectors[i])

    def _below(self, count: Exp) -> Exp:
        return self.let(lanes_below(smaller(count, self._lanes)), "inside")


def _run(first: Load) -> Load:
    return first.memory[first.index + LANE]


def _zipped(vectors: Sequence[Exp]) -> list[Exp]:
    """One round of a transposition. Its first results need few of the earlier rounds' shuffles."""
    half = len(vectors) // 2
    return [x for pair in zip(vectors[:half], vectors[half:], strict=True) for x in interleave(*pair)]


def _unzipped(vectors: Sequence[Exp]) -> list[Exp]:
    """The inverse, and so a round of a transposition too. Few operands need few shuffles in the first rounds."""
    evens, odds = zip(*map(unzip, vectors[::2], vectors[1::2]), strict=True)
    return [*evens, *odds]
