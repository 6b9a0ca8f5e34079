"""The text of a CSV file, parted into headings and a rectangle of cells."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from soac.cli.numerals import WORDS
from soac.cli.values import InputError

_COMMENT = re.compile(r"[ \t]*#([ \t].*)?")
_MISSING = r"#.*[!?]|#?n/?a|<na>|null|none|nil|missing"


@dataclass(frozen=True, slots=True)
class Row:
    source: str
    line: int
    cells: list[str]

    @property
    def place(self) -> str:
        return f"{self.source}:{self.line}"

    @property
    def columns(self) -> list[int]:
        """Those that it fills."""
        return [column for column, cell in enumerate(self.cells) if cell]


@dataclass(frozen=True, slots=True)
class Sheet:
    lines: list[str]
    delimiter: str
    headings: list[Row]
    rows: list[Row]
    """Those under the headings. All fill the same columns."""
    blanks: list[Row]

    @property
    def columns(self) -> list[int]:
        return self.rows[0].columns

    def text(self, row: Row) -> str:
        return self.delimiter.join(row.cells)

    def body(self) -> list[Row]:
        """The rows without the empty columns."""
        return [Row(row.source, row.line, [cell for cell in row.cells if cell]) for row in self.rows]


def read_sheet(text: str, source: str, decimal: str | None) -> Sheet:
    """`decimal` is the decimal mark, if the user has named it."""
    numbered = list(enumerate(text.split("\n"), 1))
    comments = {number for number, line in numbered if _COMMENT.fullmatch(line)}
    lines = ["" if number in comments else line.strip(" ") for number, line in numbered]
    delimiter = _delimiter(lines, decimal)
    every = _split(lines, delimiter, source)
    rows = [row for row in every if any(row.cells)]
    blanks = [row for row in every if not any(row.cells) and row.line not in comments]
    start = next((k for k, row in enumerate(rows) if not _is_heading(row.cells)), None)
    if start is None:
        raise InputError(f"{source}: there is no row of numbers in this file")
    _check_rectangle(rows[start:], delimiter)
    return Sheet(lines, delimiter, rows[:start], rows[start:], blanks)


def _is_heading(cells: Sequence[str]) -> bool:
    """Words only. A missing or a mistyped number is not one, or the first row of data could be dropped unseen."""
    data = rf"{WORDS}|{_MISSING}|[\W\d]*|\W*\d[\W\d]*(e[\W\d]+|[^\W\d]{{1,3}}[\W\d]*)"
    return not any(re.fullmatch(data, cell, re.I) for cell in cells if cell)


def _delimiter(lines: Sequence[str], decimal: str | None) -> str:
    """The first candidate that occurs outside quotes in a line of numbers. One column needs none, so any will do."""
    # Lines that differ only in their digits tell the same, which leaves few to look at in a long file.
    patterns = set(re.sub(r"\d+", "0", "\n".join(lines)).split("\n"))
    bare = (re.sub(rf'"[^"]*"|{WORDS}', "0", line, flags=re.I) for line in patterns)
    sample = "\n".join(line.strip() for line in bare if not re.search(r"[^\W\deE]", line))
    # A file with a word in every line is refused in any case, but with a better message if its cells are told apart.
    sample = sample if re.search(r"\d", sample) else "\n".join(lines[-3:])
    return next((char for char in ";\t|, " if char in sample and char != decimal), ";")


def _split(lines: Sequence[str], delimiter: str, source: str) -> list[Row]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    try:
        found = [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{source}:{reader.line_num}: {error}") from None
    if any(cell.endswith("\n") for cell in found[-1][1][-1:]):
        line = found[-2][0] + 1 if len(found) > 1 else 1
        raise InputError(f"{source}:{line}: a quote is never closed; the file may be cut short")
    return [Row(source, line, [cell.strip() for cell in cells]) for line, cells in found]


def _check_rectangle(rows: Sequence[Row], delimiter: str) -> None:
    width = len({column for row in rows for column in row.columns})
    for row in rows:
        if (count := sum(map(bool, row.cells))) != width:
            hint = "; if the commas are decimal commas, pass --decimal ," if delimiter == "," else ""
            cause = f"this row has {count} of the table's {width} values: {delimiter.join(row.cells)!r}"
            raise InputError(f"{row.place}: {cause}. Write nan for a missing value{hint}")
