"""From an operator on rows to the operator on scalars that it applies to each column, if there is one."""

from collections.abc import Sequence

import numpy as np

from soac.ir.nodes import Apply, Body, If, Index, Lambda, Map, Stm
from soac.ir.sizes import EqualSizes
from soac.ir.spans import Span
from soac.ir.traverse import Rewriter, operands
from soac.ir.types import I64, Atom, Const, Scalar, Var, const, element_of, shape_of
from soac.tracing.trace import current


class _Mixes(Exception):
    """The operator reads a row elsewhere than at the column that it is computing."""


class _Projection(Rewriter):
    """Copies code with one cell, that at `column`, in the place of each array that has the shape of the rows."""

    def __init__(self, shape: Sequence[Atom], column: Sequence[Atom], rows: Sequence[Var]) -> None:
        super().__init__(current(), rename=True)
        self._shape, self._column, self._rows = shape, tuple(column), set[Atom](rows)
        self._sizes = known_sizes()

    def stm(self, stm: Stm) -> None:
        is_row = [self._sizes.same(shape_of(x), self._shape) for x in stm.targets]
        match stm.exp:
            case Index(array, indices) if array in self._rows and tuple(map(self.atom, indices)) == self._column:
                cells: Sequence[Atom] = [self.atom(array)]
            case Map(shape, body) if all(is_row) and len(shape) == len(self._shape):
                cells = self.call(body, self._column)
            case If(condition, then, otherwise) if any(is_row):
                cells = self.builder.emit(If(self.atom(condition), self.cells(then), self.cells(otherwise)))
            case _:
                self._refuse_rows(operands(stm.exp))
                return super().stm(stm)
        self.alias(stm.targets, cells)
        self._rows.update(x for x, row in zip(stm.targets, is_row, strict=True) if row)
        return None

    def function(self, function: Lambda) -> Lambda:
        copy = super().function(function)
        self._refuse_rows(function.body.results)
        return copy

    def cells(self, body: Body) -> Body:
        """A body whose results are scalars and rows, as one that gives scalars."""

        def build() -> list[Atom]:
            self.splice(body)
            return list(map(self._cell, body.results))

        return self.builder.body(build)

    def _cell(self, x: Atom) -> Atom:
        new = self.atom(x)
        if x in self._rows or not (isinstance(new, Var) and shape_of(new)):
            return new
        if not self._sizes.same(shape_of(x), self._shape):
            raise _Mixes
        return self.builder.index(new, *self._column)

    def _refuse_rows(self, atoms: Sequence[Atom]) -> None:
        if not self._rows.isdisjoint(atoms):
            raise _Mixes


def known_sizes() -> EqualSizes:
    """What the checks that have been traced so far say about sizes."""
    sizes = EqualSizes()
    for scope in current().scopes:
        for stm in scope.stms:
            sizes.learn(stm)
    return sizes


def projected(combine: Lambda, shape: Sequence[Atom]) -> Lambda | None:
    """The function from a column's index and the operands' cells there to the result's. A scalar is its own cell."""
    trace, rows, sizes = current(), [x for x in combine.params if shape_of(x)], known_sizes()
    if not all(sizes.same(shape_of(x), shape) for x in rows):
        return None
    column = [trace.var("column", I64) for _ in shape]
    projection = _Projection(shape, column, rows)
    params = [projection.bind(x, element_of(x)) for x in combine.params]
    try:
        return Lambda((*column, *params), projection.cells(combine.body))
    except _Mixes:
        return None


def identity(combine: Lambda, field: int) -> Const | None:
    """The neutral element of one field of a projected operator, if that is just one of the usual operations."""
    width, result = len(combine.body.results), combine.body.results[field]
    pair = {combine.params[field - 2 * width], combine.params[field - width]}
    for stm in combine.body.stms:
        if result in stm.targets and isinstance(stm.exp, Apply) and set(stm.exp.args) == pair:
            return _identity(stm.exp.op, element_of(result))
    return None


def _identity(op: str, type: Scalar) -> Const | None:
    if op in ("maximum", "minimum") and type.kind != "c":
        low, high = (-np.inf, np.inf) if type.kind == "f" else Span.of(type)
        return const(low if op == "maximum" else high, type)
    if op == "bitwise_and":
        return const(~type.dtype.type(0), type)
    return const(op == "multiply", type) if op in ("add", "multiply", "bitwise_or", "bitwise_xor") else None
