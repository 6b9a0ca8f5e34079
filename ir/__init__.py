"""The typed intermediate representation: build a program, check it, run it, and store it as text."""

from soac.ir.builder import Builder
from soac.ir.errors import Location
from soac.ir.interpreter import interpret
from soac.ir.nodes import (
    Accumulate,
    Apply,
    Assert,
    Body,
    Cast,
    Failure,
    Filter,
    Give,
    Hist,
    If,
    Index,
    Lambda,
    Loop,
    Map,
    Monoid,
    Program,
    Put,
    Reduce,
    Scan,
    Scatter,
    Sort,
    Stm,
)
from soac.ir.parser import parse, parse_signature
from soac.ir.typecheck import typecheck
from soac.ir.types import Array, Const, Scalar, Var, const

__all__ = [
    "Accumulate",
    "Apply",
    "Array",
    "Assert",
    "Body",
    "Builder",
    "Cast",
    "Const",
    "Failure",
    "Filter",
    "Give",
    "Hist",
    "If",
    "Index",
    "Lambda",
    "Location",
    "Loop",
    "Map",
    "Monoid",
    "Program",
    "Put",
    "Reduce",
    "Scalar",
    "Scan",
    "Scatter",
    "Sort",
    "Stm",
    "Var",
    "const",
    "interpret",
    "parse",
    "parse_signature",
    "typecheck",
]
