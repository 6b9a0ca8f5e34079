"""What in a CSV file could be read in two ways.

It is refused or, where one way is much the likelier, read that way with a warning.
"""

import itertools
import re
from collections.abc import Iterator, Sequence

from soac.cli.numerals import has_mark, marks_of
from soac.cli.sheet import Row, Sheet
from soac.cli.values import InputError

_NAME_THE_MARK = "Name the decimal mark with --decimal . or --decimal ,"


def check_headings(sheet: Sheet, decimal: str | None) -> None:
    if sheet.headings:
        _check_names(sheet, decimal)
    if len(sheet.columns) == 1:
        _check_column(sheet)


def _check_names(sheet: Sheet, decimal: str | None) -> None:
    """The last heading must name the columns, or be a title over numbers that are clearly apart."""
    named, columns = sheet.headings[-1].columns, sheet.columns
    if named == columns or (sheet.delimiter == " " and len(named) > 1):  # Between spaces, a name may be several words.
        return
    if named == columns[1:]:
        cause = "the first column has no name. Remove it if it numbers the rows, or else name it"
    elif len(named) > 1:
        cause = f"the heading names {len(named)} columns, but {len(columns)} have values"
    elif advice := _if_one_column(sheet.rows, sheet.delimiter, decimal):
        cause = f"under this one heading, {sheet.text(sheet.rows[0])!r} could be one number or several. {advice}"
    else:
        return
    raise InputError(f"{sheet.headings[-1].place}: {cause}")


def _check_column(sheet: Sheet) -> None:
    """With no neighbours to give it away, a bad value could pass for a blank line or for one more heading."""
    top = sheet.headings[-1].line if sheet.headings else 0
    if '""' in sheet.lines[top:]:
        line = sheet.lines.index('""', top) + 1
        raise InputError(f"{sheet.rows[0].source}:{line}: this cell is empty. Write nan for a missing value")
    if sheet.headings and re.search(r"\b\d+\b", text := "".join(sheet.headings[-1].cells)):
        cause = f"{text!r} could be a heading or a mistyped value. If it is a heading, put '# ' before it"
        raise InputError(f"{sheet.headings[-1].place}: {cause}")


def check_marks(rows: Sequence[Row], delimiter: str) -> list[str]:
    """Warnings for a file in which no number shows the decimal mark. The likelier one is the point."""
    warnings = []
    for column in zip(*(row.cells for row in rows), strict=True):
        marked = [(row, cell) for row, cell in zip(rows, column, strict=True) if has_mark(cell) and marks_of(cell)]
        commas = [(row, cell) for row, cell in marked if "," in cell]
        if not commas and (not marked or delimiter == ","):  # Where commas part the cells, points are decimal.
            continue
        row, cell = (commas or marked)[0]
        # Semicolons go with decimal commas. And a format with three decimals would have given each number its point.
        if commas or (delimiter == ";" and len(row.cells) > 1) or any(x.lstrip("+-").isdigit() for x in column):
            cause = f"the mark in {cell} could be decimal or could group thousands"
            raise InputError(f"{row.place}: {cause}. {_NAME_THE_MARK}")
        cause = f"the point in {cell} is read as decimal, but could group thousands"
        warnings.append(f"{row.place}: {cause}. {_NAME_THE_MARK}")
    return warnings[:1]


def layout_warnings(sheet: Sheet, body: Sequence[Row], decimal: str | None) -> Iterator[str]:
    """About which rows are data, and where their cells part."""
    if sheet.headings:
        yield from _about_heading(sheet, decimal)
    elif advice := _if_one_column(body, sheet.delimiter, decimal):
        first = body[0]
        yield f"{first.place}: {sheet.text(first)!r} is read as {len(first.cells)} numbers, but could be one. {advice}"
    if not sheet.headings or sheet.headings[-1].columns != sheet.columns:
        yield from _about_numbered_columns(sheet, body)
    yield from itertools.islice(_about_gaps(sheet), 1)


def _about_heading(sheet: Sheet, decimal: str | None) -> Iterator[str]:
    """The last heading may be something else than the names of the columns."""
    *above, last = sheet.headings
    text, first, spaced = sheet.lines[last.line - 1], sheet.lines[sheet.rows[0].line - 1], sheet.delimiter == " "
    if above and above[-1].line == last.line - 1 and above[-1].columns == sheet.columns:
        cause = f"{text!r} is read as a second heading, but could be data"
        yield f"{last.place}: {cause}. Write nan for a missing value, or else put '# ' before one of the headings"
    # `Weight, kg` and `Total sales` are single names.
    elif (spaced or ", " in text) and marks_of(first) and _if_one_column(sheet.rows, sheet.delimiter, decimal):
        cause = f"{first!r} is read as several numbers, but could be one, with {text!r} as its name"
        advice = "remove the spaces within numbers" if spaced else "pass --decimal ,"
        yield f"{sheet.rows[0].place}: {cause}. If so, {advice}"


def _about_numbered_columns(sheet: Sheet, body: Sequence[Row]) -> Iterator[str]:
    """Columns that have no names may be headed by years, or be counted from 0 as pandas does."""
    first = body[0]
    counts = first.cells == [str(column) for column in range(len(first.cells))]
    years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in first.cells)
    if (counts or years) and len(body) > 1 and (len(first.cells) > 1 or has_mark(body[1].cells[0])):
        cause = f"{sheet.text(first)!r} is read as data, but could number the columns"
        yield f"{first.place}: {cause}. Remove it if so, or else put a heading above it"


def _about_gaps(sheet: Sheet) -> Iterator[str]:
    """A spreadsheet writes a blank row as empty cells, and pandas writes a row of missing values the same way."""
    first = sheet.headings[-1] if sheet.headings else sheet.rows[0]
    for row in sheet.blanks:
        if len(row.cells) > 1 and first.line < row.line < sheet.rows[-1].line:
            yield f"{row.place}: this row of empty cells is skipped. Write nan for missing values, or else remove it"
        elif len(sheet.columns) == 1 and sheet.rows[0].line < row.line < sheet.rows[-1].line:
            yield f"{row.place}: this blank line is skipped. Write nan for a missing value, or else remove it"


def _if_one_column(rows: Sequence[Row], delimiter: str, decimal: str | None) -> str | None:
    """What to do about it, if each row could also be one number."""
    if len(rows[0].cells) == 1 or not all(marks_of(delimiter.join(row.cells)) for row in rows):
        return None
    if delimiter == " ":
        return "Name each column, or remove the spaces within numbers"
    return None if decimal else "Name each column, or pass --decimal , for decimal commas"
