"""CSV files as people and spreadsheets save them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from soac.cli.doubts import check_headings, check_marks, layout_warnings
from soac.cli.numerals import certain_mark, marks_of, read_number
from soac.cli.sheet import Row, read_sheet
from soac.cli.values import InputError, Misfit, Number, decode, to_array, widest
from soac.ir.ops import Values
from soac.ir.types import Scalar


@dataclass(frozen=True, slots=True)
class Table:
    """The numbers of a file in row-major order."""

    numbers: list[Number]
    places: list[str]
    """The file and line of each row."""
    columns: int
    warnings: list[str]

    def value(self, wanted: Scalar | None, rank: int | None) -> Values:
        """One row or one column is a vector, unless the parameter has another rank."""
        try:
            array = to_array(self.numbers, wanted or widest(self.numbers, Scalar.I64)).reshape(-1, self.columns)
        except Misfit as misfit:
            raise InputError(f"{self.places[misfit.position // self.columns]}: {misfit}") from None
        if rank == 0 and array.size == 1:
            return array.reshape(())
        return array.ravel() if rank != 2 and 1 in array.shape else array


def read_table(data: bytes, source: str, decimal: str | None) -> Table:
    """Skip headings, comments and empty rows and columns. `decimal` is the decimal mark, if the user has named it."""
    sheet = read_sheet(decode(data, source).replace("\N{MINUS SIGN}", "-"), source, decimal)
    check_headings(sheet, decimal)
    body = sheet.body()
    mark = decimal or certain_mark(cell for row in body for cell in row.cells)
    warnings = [] if mark else check_marks(body, sheet.delimiter)
    numbers, places = list(_numbers(body, mark or ".")), [row.place for row in body]
    return Table(numbers, places, len(sheet.columns), [*warnings, *layout_warnings(sheet, body, decimal)])


def _numbers(rows: Sequence[Row], mark: str) -> Iterator[Number]:
    for row in rows:
        for column, cell in enumerate(row.cells):
            try:
                yield read_number(cell, mark)
            except ValueError as error:
                is_text = len(rows) > 1 and not any(marks_of(other.cells[column]) for other in rows)
                hint = ", nor is any other value in its column. Remove that column" if is_text else ""
                raise InputError(f"{row.place}: {error}{hint}") from None
