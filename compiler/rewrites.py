"""Combinators that do no more than a simpler one."""

from collections.abc import Sequence
from functools import partial, reduce

from soac.compiler.ranges import ZERO, Ranges
from soac.ir.builder import Builder
from soac.ir.nodes import Body, Filter, If, Index, Lambda, Map, Reduce, Scatter, Soac, Stm
from soac.ir.traverse import Rewriter
from soac.ir.types import I64, Atom, Var, const, shape_of

_MARGIN = 8
"""A slice that leaves out no more elements than this on each axis is as good as the whole array."""


def copied(exp: Soac) -> Var | None:
    """The array whose elements a map gives as they are."""
    match exp:
        case Map(_, Lambda(index, Body((Stm(element, Index(source, at)),), results))):
            return source if at == index and results == element else None
    return None


def simpler_combinator(exp: Soac, ranges: Ranges, builder: Builder) -> Soac | None:
    match exp:
        case Filter() if len(exp.body.body.results) == 1:
            return _count(exp, builder)
        case Scatter() if (starts := _starts_of_interior(exp, ranges)) is not None:
            return _with_margins(exp, starts, builder)
    return None


def _count(exp: Filter, builder: Builder) -> Reduce:
    """A filter that gives only how many it keeps, as a sum."""
    body = builder.indexed(1, lambda i: [builder.cast(Rewriter(builder, rename=True).call(exp.body, [i])[0], I64)])
    return Reduce(exp.shape, body, builder.monoid([ZERO], lambda a, b: [builder.apply("add", a, b)], commutative=True))


def _starts_of_interior(exp: Scatter, ranges: Ranges) -> list[int] | None:
    """Where a scatter starts on each axis, if it writes nearly all of its destination in order, as to `u[1:-1]`."""
    if len(exp.shape) != exp.rank:
        return None
    offsets = [
        ranges.form(at).minus(ranges.form(i)) for i, at in zip(exp.body.params, exp.body.body.results, strict=False)
    ]
    sizes = zip(shape_of(exp.dest[0]), exp.shape, strict=True)
    shifted = all(not offset.terms and 0 <= offset.constant <= _MARGIN for offset in offsets)
    nearly_all = shifted and all(ranges.at_most(whole, part, gap=-_MARGIN) for whole, part in sizes)
    return [offset.constant for offset in offsets] if nearly_all else None


def _with_margins(exp: Scatter, starts: Sequence[int], builder: Builder) -> Map:
    """The map that computes the interior and copies the margins. Unlike a scatter, it may read what it replaces."""

    def element(*index: Var) -> Sequence[Atom]:
        at = [builder.apply("subtract", i, const(start)) for i, start in zip(index, starts, strict=True)]
        tests = [builder.apply("less_equal", ZERO, i) for i in at]
        tests += [builder.apply("less", i, size) for i, size in zip(at, exp.shape, strict=True)]
        new = builder.body(lambda: Rewriter(builder, rename=True).call(exp.body, at)[exp.rank :])
        old = builder.body(lambda: [builder.index(x, *index) for x in exp.dest])
        return builder.emit(If(reduce(partial(builder.apply, "bitwise_and"), tests), new, old))

    return Map(shape_of(exp.dest[0]), builder.indexed(exp.rank, element))
