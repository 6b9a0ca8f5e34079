"""CSV files as people and spreadsheets save them. What could be read in two ways is refused, not guessed."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from soac.cli.values import InputError, Number, decode, read_float, to_array, widest
from soac.ir.ops import Values
from soac.ir.types import Scalar

_WORDS = r"[-+]?(?:nan|inf|infinity)|true|false"
_GROUPING = "'\u2019\xa0\u202f "
_MISSING = r"#.*[!?]|#?n/?a|<na>|null|none|nil|missing"


def _number_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}{_GROUPING}][0-9]{{3}})+"
    return re.compile(rf"[-+]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?|{_WORDS}", re.I)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_PLAIN = {".": str.maketrans("", "", "," + _GROUPING), ",": str.maketrans(",", ".", "." + _GROUPING)}


@dataclass(frozen=True, slots=True)
class Table:
    """The numbers of a file in row-major order."""

    numbers: list[Number]
    rows: int
    columns: int

    def value(self, wanted: Scalar | None, rank: int | None) -> Values:
        """One row or one column is a vector, unless the parameter has another rank."""
        array = to_array(self.numbers, wanted or widest(self.numbers, Scalar.I64)).reshape(self.rows, self.columns)
        if rank == 0 and array.size == 1:
            return array.reshape(())
        return array.ravel() if rank != 2 and 1 in array.shape else array


@dataclass(frozen=True, slots=True)
class _Row:
    source: str
    line: int
    cells: list[str]

    @property
    def place(self) -> str:
        return f"{self.source}:{self.line}"


def read_table(data: bytes, source: str, decimal: str | None) -> Table:
    """Skip headings, comments and empty rows and columns. `decimal` is the decimal mark, if the user has named it."""
    text = decode(data, source).replace("\N{MINUS SIGN}", "-")
    lines = [line.strip(" ") for line in re.sub(r"(?m)^[ \t]*#([ \t].*)?$", "", text).split("\n")]
    delimiter = _delimiter(lines, decimal)
    rows = _split(lines, delimiter, source)
    start = next((k for k, row in enumerate(rows) if not _is_heading(row.cells)), None)
    if start is None:
        raise InputError(f"{source}: there is no row of numbers in this file")
    body = _rectangle(rows[start:], delimiter)
    if start:
        _check_heading(rows[start - 1], rows[start:], delimiter, decimal)
    if len(body[0].cells) == 1:
        _check_column(rows[:start], lines, source)
    mark = decimal or _decimal_mark(body, delimiter)
    return Table([_number(cell, mark, row) for row in body for cell in row.cells], len(body), len(body[0].cells))


def _is_heading(cells: Sequence[str]) -> bool:
    """Words only. A missing or a mistyped number is not one, or the first row of data could be dropped unseen."""
    data = rf"{_WORDS}|{_MISSING}|[\W\d]*|\W*\d[\W\d]*(e[\W\d]+|[^\W\d]{{1,3}}[\W\d]*)"
    return not any(re.fullmatch(data, cell, re.I) for cell in cells if cell)


def _delimiter(lines: Sequence[str], decimal: str | None) -> str:
    """The first candidate that occurs outside quotes in a line of numbers. One column needs none, so any will do."""
    # Lines that differ only in their digits tell the same, which leaves few to look at in a long file.
    patterns = set(re.sub(r"\d+", "0", "\n".join(lines)).split("\n"))
    bare = (re.sub(rf'"[^"]*"|{_WORDS}', "0", line, flags=re.I) for line in patterns)
    sample = "\n".join(line.strip() for line in bare if not re.search(r"[^\W\deE]", line))
    # A file with a word in every line is refused in any case, but with a better message if its cells are told apart.
    sample = sample if re.search(r"\d", sample) else "\n".join(lines[-3:])
    return next((char for char in ";\t|, " if char in sample and char != decimal), ";")


def _split(lines: Sequence[str], delimiter: str, source: str) -> list[_Row]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [_Row(source, reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{source}:{reader.line_num}: {error}") from None
    return [row for row in rows if any(row.cells)]


def _filled(rows: Sequence[_Row]) -> list[int]:
    return sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})


def _rectangle(rows: Sequence[_Row], delimiter: str) -> list[_Row]:
    columns = _filled(rows)
    for row in rows:
        if (count := sum(map(bool, row.cells))) != len(columns):
            hint = "; if the commas are decimal commas, pass --decimal ," if delimiter == "," else ""
            cause = f"this row has {count} of the table's {len(columns)} values: {delimiter.join(row.cells)!r}"
            raise InputError(f"{row.place}: {cause}. Write nan for a missing value{hint}")
    return [_Row(row.source, row.line, [row.cells[column] for column in columns]) for row in rows]


def _check_heading(heading: _Row, rows: Sequence[_Row], delimiter: str, decimal: str | None) -> None:
    """The last heading must name the columns, or be a title over numbers that are clearly apart."""
    named, columns = _filled([heading]), _filled(rows)
    if named == columns or (delimiter == " " and len(named) > 1):  # Between spaces, a name may be several words.
        return
    if named == columns[1:]:
        cause = "the first column has no name. Remove it if it numbers the rows, or else name it"
    elif len(named) > 1:
        cause = f"the heading names {len(named)} columns, but {len(columns)} have values"
    elif decimal is None and all(any(_fits([delimiter.join(row.cells)], mark) for mark in ".,") for row in rows):
        cause = f"under this one heading, {delimiter.join(rows[0].cells)!r} could be one number or several. "
        cause += "Name each column, or pass --decimal , for decimal commas"
    else:
        return
    raise InputError(f"{heading.place}: {cause}")


def _check_column(headings: Sequence[_Row], lines: Sequence[str], source: str) -> None:
    """With no neighbours to give it away, a bad value could pass for a blank line or for one more heading."""
    top = headings[-1].line if headings else 0
    if '""' in lines[top:]:
        line = lines.index('""', top) + 1
        raise InputError(f"{source}:{line}: this cell is empty. Write nan for a missing value")
    if headings and re.search(r"\b\d+\b", text := "".join(headings[-1].cells)):
        cause = f"{text!r} could be a heading or a mistyped value. If it is a heading, put '# ' before it"
        raise InputError(f"{headings[-1].place}: {cause}")


def _fits(cells: Sequence[str], mark: str) -> bool:
    return all(map(_NUMBER[mark].fullmatch, cells))


def _decimal_mark(rows: Sequence[_Row], delimiter: str) -> str:
    """The mark of the first number that can have only one. Without such a number, `1,234` is ambiguous."""
    marked = [(row, cell) for row in rows for cell in row.cells if "." in cell or "," in cell]
    for _, cell in marked:
        if len(marks := [mark for mark in ".," if _fits([cell], mark)]) == 1:
            return marks[0]
    for row, cell in marked:
        # Semicolons part the cells where commas are decimal, and there a point may group thousands.
        if _fits([cell], ".") and ("," in cell or (delimiter == ";" and len(row.cells) > 1)):
            cause = f"the mark in {cell} could be decimal or could group thousands"
            raise InputError(f"{row.place}: {cause}. Name the decimal mark with --decimal . or --decimal ,")
    return "."


def _number(cell: str, mark: str, row: _Row) -> Number:
    if not _NUMBER[mark].fullmatch(cell):
        other = _fits([cell], "." if mark == "," else ",")
        cause = f"does not use this file's decimal mark, {mark!r}" if other else "is not a number"
        raise InputError(f"{row.place}: {cell!r} {cause}")
    if cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    digits = cell.translate(_PLAIN[mark])
    try:
        return int(digits) if digits.lstrip("+-").isdigit() else read_float(digits)
    except ValueError as error:
        raise InputError(f"{row.place}: {error}") from None
