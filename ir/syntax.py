"""Text to syntax trees, through lark, which is imported when the first text is read."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from soac.ir.errors import CompileError, Location

if TYPE_CHECKING:
    from lark import Lark, Token, Tree

_DESCRIPTIONS = {
    "$END": "the end",
    "NAME": "a name",
    "STRING": "a string",
    "LOCATION": "a location",
    **dict.fromkeys(("NUMBER", "SPECIAL", "TRUE", "FALSE"), "a constant"),
}


@cache
def _parser() -> Lark:
    from lark import Lark

    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", start=["program", "signature"], propagate_positions=True)


def syntax_tree(text: str, rule: str, file: str) -> Tree[Token]:
    """Match the whole text against a rule of the grammar."""
    from lark import UnexpectedCharacters, UnexpectedToken

    try:
        return _parser().parse(text, start=rule)
    except UnexpectedCharacters as error:
        place = Location(file, error.line, error.column - 1, error.column)
        what = "this string does not end" if error.char == '"' else f"unexpected character {error.char!r}"
        raise CompileError(what, place) from None
    except UnexpectedToken as error:
        found = "the text ends" if error.token.type == "$END" else f"found '{error.token}'"
        expected = sorted({_describe(terminal) for terminal in error.accepts or error.expected})
        raise CompileError(f"expected {' or '.join(expected)}, but {found}", place_of(error.token, file)) from None


def place_of(node: Token | Tree[Token], file: str) -> Location:
    """Where a token or a tree begins, with its span if that is on one line."""
    span = node if isinstance(node, str) else node.meta
    start, end = (span.column or 1) - 1, (span.end_column or 1) - 1
    return Location(file, span.line or 1, start, end if span.end_line == span.line else start)


def _describe(terminal: str) -> str:
    return _DESCRIPTIONS.get(terminal) or f"'{_parser().get_terminal(terminal).pattern.value}'"
