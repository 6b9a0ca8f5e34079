"""The typed intermediate representation: build a program, check it, run it, and store it as text."""

from soac.ir.builder import Builder
from soac.ir.errors import Location
from soac.ir.interpreter import interpret
from soac.ir.nodes import (
    Apply,
    Assert,
    Body,
    Cast,
    Failure,
    Hist,
    If,
    Index,
    Lambda,
    Map,
    Monoid,
    Program,
    Reduce,
    Scan,
    Scatter,
    Stm,
)
from soac.ir.parser import parse, parse_signature
from soac.ir.typecheck import typecheck
from soac.ir.types import Array, Const, Scalar, Var, const

__all__ = [
    "Apply",
    "Array",
    "Assert",
    "Body",
    "Builder",
    "Cast",
    "Const",
    "Failure",
    "Hist",
    "If",
    "Index",
    "Lambda",
    "Location",
    "Map",
    "Monoid",
    "Program",
    "Reduce",
    "Scalar",
    "Scan",
    "Scatter",
    "Stm",
    "Var",
    "const",
    "interpret",
    "parse",
    "parse_signature",
    "typecheck",
]
