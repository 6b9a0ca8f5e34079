"""The tokens of Python source. Every form runs the example's automaton, from the same two tables."""

import argparse
from pathlib import Path

import numba
import numpy as np
from numba import prange
from numpy.random import Generator

from benchmarks.workloads.base import Array, Example, Forms, Values
from benchmarks.workloads.loops import THREADS, Filling, bounds, parallel, serial
from benchmarks.workloads.nested.filter import filter_in_jax
from examples.lexer import BETWEEN, MOVES, NOTHING, STARTS, STATES, compose, entry, step, tokens

u32, u64 = np.uint32, np.uint64


@numba.njit  # type: ignore[untyped-decorator]
def _kind_of_each_byte(text: Values, table: Values) -> Values:
    kinds, state = np.empty_like(text), BETWEEN
    for i, byte in enumerate(text):
        state, kinds[i] = table[state, byte]
    return kinds


@serial
def _entry(word: Array, state: Array) -> Array:
    return u32(word >> (state & u32(31)))


@serial
def _lex(text: Values, offset: int, state: Array, starts: Values, kinds: Values) -> int:
    """With no branch on the text: a token is stored at every byte, and the next overwrites it unless it is one."""
    count, room = u64(0), u64(len(starts))
    for i in range(len(text)):
        if count == room:
            break
        byte = text[i]
        kind = _entry(STARTS[byte], state) & u32(31)
        starts[count], kinds[count] = offset + i, kind
        count += u64(kind != NOTHING)
        state = _entry(MOVES[byte], state)
    return int(np.int64(count))


@serial
def _one_pass(text: Values, starts: Values, kinds: Values) -> tuple[Values, Values]:
    count = _lex(text, 0, u32(BETWEEN), starts, kinds)
    return starts[:count], kinds[:count]


@serial
def _survey(text: Values, state: Array) -> tuple[Array, int]:
    """The state after some text, and how many tokens start in it."""
    count = 0
    for byte in text:
        count += _entry(STARTS[byte], state) & u32(31) != NOTHING
        state = _entry(MOVES[byte], state)
    return u32(state & u32(31)), count


@serial
def _survey_from_every_state(text: Values, afters: Values, counts: Values) -> None:
    """After a few bytes most of the runs have met, and each that is left is followed only once."""
    head, rest = text[:64], text[64:]
    known = np.full((32, 2), -1)
    for state in STATES:
        middle, count = _survey(head, u32(state))
        if known[middle, 0] < 0:
            known[middle, 0], known[middle, 1] = _survey(rest, middle)
        afters[state], counts[state] = known[middle, 0], count + known[middle, 1]


@parallel
def _two_passes(text: Values, starts: Values, kinds: Values) -> tuple[Values, Values]:
    """The last chunk needs no survey, so all threads share that of the others."""
    pieces = (THREADS - 1) * THREADS
    afters, counts = np.empty((pieces, 32), u32), np.empty((pieces, 32), np.int64)
    for piece in prange(pieces):
        start, end = bounds(len(text), piece, THREADS * THREADS)
        _survey_from_every_state(text[start:end], afters[piece], counts[piece])
    states, places, found = np.empty(pieces + 1, u32), np.empty(pieces + 1, np.int64), np.empty(THREADS, np.int64)
    states[0], places[0] = BETWEEN, 0
    for k in range(pieces):
        states[k + 1], places[k + 1] = afters[k, states[k]], places[k] + counts[k, states[k]]
    for t in prange(THREADS):
        start, end = bounds(len(text), t, THREADS)
        first, last = places[t * THREADS], places[(t + 1) * THREADS] if t < THREADS - 1 else len(starts)
        found[t] = _lex(text[start:end], start, states[t * THREADS], starts[first:last], kinds[first:last])
    total = places[-1] + found[-1]
    return starts[:total], kinds[:total]


def _room_for_tokens(text: Values) -> tuple[Values, ...]:
    return np.empty(len(text), np.int64), np.empty_like(text)


def _in_jax(associative: bool) -> Forms:
    import jax
    import jax.numpy as jnp

    def choose(text: Array) -> tuple[Array, ...]:
        moves = jnp.asarray(MOVES)[text]
        if associative:
            states = jnp.append(u32(BETWEEN), entry(jax.lax.associative_scan(compose, moves)[:-1], BETWEEN))
        else:
            states = jax.lax.scan(lambda state, move: (entry(move, state), state), u32(BETWEEN), moves)[1]
        kinds = entry(jnp.asarray(STARTS)[text], states).astype(np.uint8)
        return kinds != NOTHING, jnp.arange(len(text)), kinds

    return {"associative" if associative else "scan": filter_in_jax(choose)}


class Lexer(Example):
    name, dtype = "lexer", np.int64

    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """The source of `argparse`, over and over, from any of its bytes."""
        source = np.frombuffer(Path(argparse.__file__).read_bytes(), np.uint8)
        return (np.resize(np.roll(source, rng.integers(len(source))), max(1, n // 2)),)

    def reference(self, *inputs: Values) -> object:
        table = np.array([[step(state, bytes([x])) for x in range(256)] for state in range(max(STATES) + 1)])
        kinds = _kind_of_each_byte(inputs[0], table)
        return np.flatnonzero(kinds), kinds[kinds != NOTHING]

    def soac(self) -> Forms:
        return {"example": tokens}

    def numba_serial(self) -> Forms:
        return {"one pass": Filling(_one_pass, _room_for_tokens)}

    def numba_parallel(self) -> Forms:
        return {"two passes": Filling(_two_passes, _room_for_tokens)}

    def jax(self) -> Forms:
        return _in_jax(associative=False)

    def jax_on_gpu(self) -> Forms:
        return _in_jax(associative=True)
