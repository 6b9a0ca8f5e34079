"""A lexer that reads all of its text at once: a scan composes the moves of an automaton, and a filter keeps the tokens.

Usage: python examples/lexer.py [BYTES]. The text is the source of Python's own `argparse`, cut or repeated.
"""

import argparse
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

import soac

# A state is a place in a 32-bit word. So one word is a move: five bits for each state say which state comes next.
STATES = BETWEEN, IN_WORD, IN_NUMBER, IN_STRING, ESCAPED = 0, 5, 10, 15, 20
KINDS = NOTHING, WORD, NUMBER, STRING, SYMBOL = range(5)
PATTERN = re.compile(rb'([A-Za-z_]\w*)|(\d+)|("(?:[^"\\]|\\.?)*"?)|(\S)', re.DOTALL)


def step(state: int, byte: bytes) -> tuple[int, int]:
    """The state after a byte, and the kind of token that the byte starts."""
    if state == ESCAPED:
        return IN_STRING, NOTHING
    if state == IN_STRING:
        return {b'"': BETWEEN, b"\\": ESCAPED}.get(byte, IN_STRING), NOTHING
    if byte.isalpha() or byte == b"_":
        return IN_WORD, NOTHING if state == IN_WORD else WORD
    if byte.isdigit():
        return (IN_NUMBER, NUMBER) if state == BETWEEN else (state, NOTHING)
    return (IN_STRING, STRING) if byte == b'"' else (BETWEEN, NOTHING if byte.isspace() else SYMBOL)


def pack(entries: Any) -> Any:
    return sum(entry << state for entry, state in zip(entries, STATES, strict=True))


def entry(word: Any, state: Any) -> Any:
    return word >> state & 31


MOVES, STARTS = np.array(
    [pack(np.array([step(s, bytes([x])) for s in STATES])) for x in range(256)], np.uint32
).T.copy()


def compose(first: Any, second: Any) -> Any:
    return pack([entry(second, entry(first, state)) for state in STATES])


@soac.jit
def tokens(text: Any) -> Any:
    """Where each token starts, and its kind."""
    moves = soac.scan(compose, pack(STATES), MOVES[text], exclusive=True)
    kinds = entry(STARTS[text], entry(moves, BETWEEN)).astype(np.uint8)
    return soac.filter(lambda token: token[1] != NOTHING, (soac.iota(len(text)), kinds))


def tokens_in_python(text: Any) -> Any:
    matches = list(PATTERN.finditer(text.tobytes()))
    return np.array([x.start() for x in matches], np.int64), np.array([x.lastindex for x in matches], np.uint8)


def main(size: int = 2**20) -> None:
    text = np.resize(np.frombuffer(Path(argparse.__file__).read_bytes(), np.uint8), size)

    starts, kinds = tokens(text)
    np.testing.assert_array_equal((starts, kinds), tokens_in_python(text))
    _, words, numbers, strings, symbols = np.bincount(kinds, minlength=len(KINDS))
    print(f"{size:,} bytes hold {words:,} words, {numbers:,} numbers, {strings:,} strings and {symbols:,} symbols.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
