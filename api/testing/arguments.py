"""Strategies for the arguments of a function.

An array is a short list of drawn values, and a rule that fills it from those. So a large one takes no more draws than
a small one, and Hypothesis shrinks its size and its values apart.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st

from soac.ir.nodes import Program
from soac.ir.ops import Values
from soac.ir.types import Atom, Const, Scalar, Var, element_of, shape_of
from soac.signatures import Signature
from soac.testing.programs.work import work

_EDGES = (16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 9216)
"""Vectors, warps, groups, and the tiles of maps, reductions and scans."""
_SIZES = sorted([0, *[1, 2, 3, 4, 5, 7, 9] * 5, *(edge + step for edge in _EDGES for step in (-1, 0, 1))])
_MOST_CELLS = 20_000
_MOST_WORK = 20_000
_NEST = 4
"""A function may nest loops over all the sizes, so their product is at most this many times that of one array."""
_DRAWN = 8
_MODEST = 100


def inputs(signature: str | Signature | Program, *, max_cells: int = _MOST_CELLS) -> st.SearchStrategy[tuple[Any, ...]]:
    """Tuples of NumPy arrays and scalars of these types, as in `"f32[n], i32[n,m], i64"`.

    Values lie at the edges of their types, and sizes at those of warps, groups and tiles. In about half of the tuples,
    floats are finite and modest, and integers may serve as indices or offsets.
    No array with a named size has more than `max_cells` cells.
    For an IR program, the sizes are kept small enough for the interpreter.
    """
    # An edge is cut off by another number, by which it shrinks one step at a time.
    edges = st.sampled_from([x for x in _SIZES if x <= max(max_cells, 0)])
    size = st.builds(min, edges, st.integers(0, _MOST_CELLS))
    if isinstance(signature, Program):
        return _arguments(signature.params, size, max_cells, signature)
    return _arguments((Signature.parse(signature) if isinstance(signature, str) else signature).params, size, max_cells)


def large_inputs(signature: Signature) -> st.SearchStrategy[tuple[Any, ...]]:
    """Sizes at the edges of groups and tiles. None is cut off, since Hypothesis favours small numbers."""
    return _arguments(signature.params, st.sampled_from([x for x in _SIZES if x > 100]), _MOST_CELLS)


def noisy_inputs(signature: Signature) -> list[tuple[Any, ...]]:
    """For each named size, two inputs that are long in it: with integers of both signs, and with good indices."""
    shapes, rng = list(map(shape_of, signature.params)), np.random.default_rng(0)
    found = []
    for long, is_tame in itertools.product(_named(shapes), (False, True)):
        sizes = _fitted(shapes, {x: _SIZES[-1] if x == long else 2 for x in _named(shapes)}, _MOST_CELLS)
        args = []
        for param, shape in zip(signature.params, shapes, strict=True):
            values = _noise(rng, element_of(param), math.prod(extents := [sizes[x] for x in shape]))
            args.append((_tamed(values, 0, min(sizes.values())) if is_tame else values).reshape(extents)[()])
        found.append(tuple(args))
    return found


def _noise(rng: np.random.Generator, element: Scalar, count: int) -> Values:
    if element.kind in "fc":
        parts = rng.uniform(-2, 2, count * element.size // element.component.size)
        return parts.astype(element.component.dtype).view(element.dtype)
    low, high = {"b": (0, 1), "u": (0, _MODEST), "i": (-_MODEST, _MODEST)}[element.kind]
    return rng.integers(low, high, count, endpoint=True).astype(element.dtype)


def awkward_inputs(signature: Signature) -> list[tuple[Any, ...]]:
    """Small arguments with the values that chance must not be left to find. Each has them in another place."""

    def argument(param: Var, position: int, case: int) -> object:
        element, shape = element_of(param), [x.value if isinstance(x, Const) else 3 for x in shape_of(param)]
        values = np.roll(np.array(_awkward(element)[case]).astype(element.dtype), position)
        return np.resize(values, [int(size) for size in shape])[()]

    cases = range(len(_awkward(Scalar.F64)))
    return [tuple(argument(x, k, case) for k, x in enumerate(signature.params)) for case in cases]


def _awkward(element: Scalar) -> list[tuple[float, float, float]]:
    """While floats are not finite, integers are good indices."""
    if element.kind in "fc":
        odd = [(1, math.nan, 2), (math.nan, 1, 2), (1, math.inf, 2), (1, -math.inf, 2), (math.inf, -math.inf, 1)]
        return [*odd, (1, -1, -0.0), (1, 2, 3), (1, 2, 3)]
    limits = np.iinfo(element.dtype if element.kind in "iu" else np.int8)
    return [*[(1, 0, 2)] * 5, (1, -1, 0), (limits.max, limits.max, limits.max), (1, limits.min, 2)]


@functools.cache
def scalars(element: Scalar) -> st.SearchStrategy[Any]:
    """NumPy scalars of one type. They shrink to small whole numbers."""
    dtype, small = element.dtype, st.integers(0 if element.kind == "u" else -4, 4)
    if element.kind == "b":
        return st.booleans().map(np.bool_)
    if element.kind == "c":
        return st.builds(complex, *[scalars(element.component)] * 2).map(dtype.type)
    if element.kind in "iu":
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        powers = [(1 << bits) + step for bits in (3, 5, 6, 7, 8, 15, 16, 24, 31, 32, 53) for step in (-1, 0, 1)]
        limits = st.sampled_from([high, low, high - 1, low + 1, high // 2 + 1])
        edges = st.sampled_from([x for x in powers if x <= high])
        return st.one_of(small, st.integers(low, high), edges, limits).map(dtype.type)
    info = np.finfo(dtype)
    awkward = [0.5, -0.0, 0.1, math.inf, -math.inf, math.nan, info.max, info.min, info.tiny, info.smallest_subnormal]
    modest = st.integers(-_MODEST * 100, _MODEST * 100).map(lambda x: x / 100)
    anything = st.floats(width=16 if element.size == 2 else 32 if element.size == 4 else 64)
    return st.one_of(small, modest, st.sampled_from([*awkward, 1 + info.eps, 2 / info.eps]), anything).map(dtype.type)


@st.composite
def _arguments(
    draw: st.DrawFn, params: Sequence[Var], size: st.SearchStrategy[int], most: int, program: Program | None = None
) -> tuple[Any, ...]:
    shapes = list(map(shape_of, params))
    sizes = _fitted(shapes, {x: draw(size) for x in _named(shapes)}, most)
    while program and work(program, sizes) > _MOST_WORK and (large := [x for x in program.sizes if sizes[x] > 1]):
        sizes[max(large, key=sizes.__getitem__)] //= 2
    tame, bounds = draw(st.booleans()), list(sizes.values()) or [_DRAWN]
    args = []
    for param in params:
        element, shape = element_of(param), [sizes[x] for x in shape_of(param)]
        values = _cells(draw, element, math.prod(shape)) if shape else np.array([draw(scalars(element))])
        way, bound = draw(st.integers(0, 3)), bounds[draw(st.integers(0, len(bounds) - 1))]
        args.append((_tamed(values, way, bound) if tame else values).reshape(shape)[()])
    return tuple(x.copy() for x in args)


def _named(shapes: Sequence[Sequence[Atom]]) -> list[Atom]:
    return list(dict.fromkeys(x for shape in shapes for x in shape if isinstance(x, Var)))


def _fitted(shapes: Sequence[Sequence[Atom]], named: dict[Atom, int], most: int) -> dict[Atom, int]:
    """All of the sizes, with the named ones no larger than `most` cells allow."""
    sizes = {x: int(x.value) if isinstance(x, Const) else named[x] for shape in shapes for x in shape}
    for shape in shapes:
        _fit(sizes, shape, most)
    _fit(sizes, list(named), _NEST * most)
    return sizes


def _fit(sizes: dict[Atom, int], shape: Sequence[Atom], most: int) -> None:
    """Halve sizes until their product is small enough. The largest goes last, so that it stays at its edge."""
    while math.prod(max(1, sizes[x]) for x in shape) > most:
        free = sorted((x for x in shape if isinstance(x, Var) and sizes[x] > 1), key=sizes.__getitem__)
        if not free:
            return
        sizes[free[-2] if len(free) > 1 and sizes[free[-2]] > 3 else free[-1]] //= 2


def _cells(draw: st.DrawFn, element: Scalar, count: int) -> Values:
    drawn = np.array(draw(st.lists(scalars(element), min_size=1, max_size=_DRAWN)), element.dtype)
    fill, seed = draw(st.integers(0, 4)), draw(st.integers(0, 2**16))
    cells, rng = np.resize(drawn, count), np.random.default_rng(seed)
    rest = cells[_DRAWN:]
    if fill == 1:
        rest[:] = drawn[-1]
    elif fill == 2:
        rest[:] = rng.choice(drawn, len(rest))
    elif fill == 3:
        rest[:] = _scaled_down(rng, rng.choice(drawn, len(rest)))
    elif fill == 4 and len(rest):
        rest[:] = _scaled_down(rng, np.full_like(rest, drawn[0]))
        rest[[-1, *rng.integers(0, len(rest), len(drawn) - 1)]] = drawn[::-1]
    return cells


def _scaled_down(rng: np.random.Generator, values: Values) -> Values:
    """Noise that stays within the drawn values, so that what fails in it can shrink to one of those."""
    if values.dtype.kind in "iu":
        return rng.integers(np.minimum(values, 0), np.maximum(values, 0), dtype=values.dtype, endpoint=True)
    with np.errstate(all="ignore"):
        return values * rng.random(len(values))


def _tamed(values: Values, way: int, bound: int) -> Values:
    """Modest floats, at times positive. Indices below a bound, or at times rising offsets up to it."""
    if values.dtype.kind == "b":
        return values
    if values.dtype.kind in "iu":
        bound = min(bound + (way == 3), int(np.iinfo(values.dtype).max))
        indices = values % values.dtype.type(max(bound, 1))
        return np.sort(indices) if way >= 2 else indices
    parts = values.view(values.real.dtype)
    modest = np.fmod(np.where(np.isfinite(parts), parts, 1), _MODEST)
    modest[abs(modest) < 1e-3] = 0
    return (abs(modest) + (modest == 0) if way == 3 else modest).view(values.dtype)
