"""The combinators that make an array from a function, or fold one."""

import numpy as np
from numpy.typing import DTypeLike

from soac import trees
from soac.combinators.backend import Function, Value
from soac.combinators.calling import backend, combinator
from soac.combinators.checks import arrays_in, check_callable, elements_at, rank, size
from soac.combinators.elements import operands
from soac.tracing.locations import located
from soac.tracing.values import describe, element_type


@combinator
def map(f: Function, *xs: object) -> object:
    """`f` on each element. With several arrays, `f` takes an element of each. An element of an n-d array is a row."""
    on = backend()
    check_callable(f, "soac.map(f, xs)")
    n, at = elements_at(on, xs, "each argument after f")
    return on.tabulate([n], lambda i: on.call(f, *at(i)))


@combinator
def tabulate(shape: object, f: Function) -> object:
    """`f(i, j, ...)` at every index of `shape`, which is an integer or a tuple. Each index is an int64."""
    on = backend()
    sizes = [size(on, x, "a size") for x in (shape if isinstance(shape, tuple | list) else [shape])]
    return on.tabulate(sizes, lambda *index: on.call(f, *index))


@combinator
def iota(n: object, start: Value = 0, step: Value = 1, dtype: DTypeLike = np.int64) -> object:
    """`start + i * step` for each `i < n`, converted to `dtype`."""
    on = backend()
    if rank(on.value(start)) or rank(on.value(step)):
        raise located(TypeError, f"start and step must be scalars, not {describe(start)} and {describe(step)}")
    values = on.indices(size(on, n, "n"))
    values = values if type(step) is int and step == 1 else values * step
    values = values if type(start) is int and start == 0 else values + start
    return on.cast(values, element_type(dtype))


@combinator
def replicate(n: object, x: object) -> object:
    """`n` copies of `x`, which is a scalar, an array or a tuple of them."""
    on = backend()
    length, fields = size(on, n, "n"), arrays_in(on, x, "x", scalars=True)
    return trees.with_leaves(x, [on.full([length, *(field.shape if rank(field) else ())], field) for field in fields])


@combinator
def reduce(op: Function, ne: object, xs: object, *, commutative: bool | None = None) -> object:
    """`ne op xs[0] op xs[1] op ...`, where `op` is associative and `ne` is its neutral element.

    The operands keep their order unless `commutative` is true, or the compiler proves that it makes no difference.
    """
    on = backend()
    elements, arrays = operands(on, xs)
    return elements.narrowed(on.reduce(elements.operator(op, ne, bool(commutative)), arrays))


@combinator
def scan(op: Function, ne: object, xs: object, *, exclusive: bool = False, reverse: bool = False) -> object:
    """The reduction of each prefix: up to and including each element, or without it if `exclusive`.

    With `reverse`, element `i` is `xs[i] op xs[i + 1] op ... op ne`.
    """
    on = backend()
    elements, arrays = operands(on, xs)
    return elements.narrowed(on.scan(elements.operator(op, ne, False), arrays, bool(exclusive), bool(reverse)))
