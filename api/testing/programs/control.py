"""Branches and loops, over scalars and arrays."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from soac.ir.builder import Builder
from soac.ir.nodes import If, Loop, Stm
from soac.ir.types import BOOL, I64, TRUE, Array, Atom, Scalar, Type, Var, const, shape_of
from soac.testing.programs.combinators import filtered
from soac.testing.programs.elements import ONE, ZERO, put_into, read, results
from soac.testing.programs.monoids import Operator, primitive
from soac.testing.programs.writer import Shape, Writer


def _value(w: Writer, type: Type) -> Atom:
    return w.array(type.element, type.shape) if isinstance(type, Array) else w.scalar(type)


def _types(w: Writer, first: Type) -> list[Type]:
    return [
        first,
        *(Array(w.element(), w.shape()) if w.one_in(4) else w.element() for _ in range(w.pick([0, 0, 1, 2]))),
    ]


def branch(w: Writer, type: Type) -> Var:
    condition, types = w.scalar(BOOL), _types(w, type)
    then, otherwise = (w.body(lambda: [_value(w, x) for x in types]) for _ in range(2))
    w.offer(*(targets := w.emit(If(condition, then, otherwise))))
    return targets[0]


def branch_of_arrays(w: Writer, element: Scalar, shape: Shape) -> Var:
    return branch(w, Array(element, shape))


def branch_of_sizes(w: Writer) -> Shape:
    """A branch whose sides give arrays of different sizes."""

    def side() -> list[Atom]:
        shape = w.shape(1)
        return [*shape, w.array(element, shape)]

    condition, element, size = w.scalar(BOOL), w.element(), w.var("size", I64)
    exp, array = If(condition, w.body(side), w.body(side)), w.var("xs", Array(element, (size,)))
    w.stms.append(Stm((size, array), exp))
    w.offer(array)
    return (size,)


def _enter(w: Writer, step: Var, count: Atom, state: Sequence[Var]) -> None:
    w.scope = replace(w.scope, indices=((step, count), *w.scope.indices), depth=w.scope.depth + 1, in_loop=True)
    w.offer(*state)


def _few(w: Writer) -> Atom:
    if w.one_in(2):
        return w.apply("subtract", w.apply("remainder", w.scalar(I64), const(5)), ONE)
    return const(w.pick([2, 3, 1, 0]))


def _goes_on(w: Writer) -> Atom:
    return w.scalar(BOOL) if w.one_in(4) else TRUE


def loop(w: Writer, type: Type) -> Var:
    """Many steps fold into a scalar or write one element, as those do that a compiler makes parallel."""

    def following(x: Var, op: Operator | None) -> Atom:
        if op:
            return op.combine([x], op.admit(results(w, op.types)))[0]
        return put_into(w, x) if shape_of(x) and w.one_in(2) else _value(w, x.type)

    def step(i: Var, *state: Var) -> list[Atom]:
        _enter(w, i, count, state)
        w.offer(read(w, I64))
        values = list(map(following, state, folds))
        return [_goes_on(w), *values]

    types = _types(w, type)
    folds = [primitive(w, x) if isinstance(x, Scalar) and w.one_in(2) else None for x in types]
    initial = [op.admit([_value(w, x)])[0] if op else _value(w, x) for x, op in zip(types, folds, strict=True)]
    count = _few(w) if w.one_in(2) else w.pick([*shape_of(initial[0]), *w.shape(1)])
    w.offer(*(targets := (witnessed_loop if w.scope.may_fail else Builder.loop)(w, count, initial, step)))
    return targets[0]


def witnessed_loop(
    w: Builder, count: Atom, initial: Sequence[Atom], step: Callable[..., Sequence[Atom]]
) -> Sequence[Var]:
    """A loop that must run, since a check reads one more field of its state. That check holds.

    Otherwise the loop could become a combinator, and be dropped with its own checks if its results prove needless.
    """

    def counting(i: Var, witness: Var, *state: Var) -> list[Atom]:
        goes_on, *values = step(i, *state)
        return [goes_on, w.apply("add", witness, w.apply("multiply", i, const(2))), *values]

    witness, *targets = w.loop(count, [ZERO, *initial], counting)
    w.check(w.apply("not_equal", witness, ONE), ArithmeticError, "{} is odd", witness)
    return targets


def loop_of_arrays(w: Writer, element: Scalar, shape: Shape) -> Var:
    return loop(w, Array(element, shape))


def shrinking_loop(w: Writer) -> Shape:
    """A loop whose array gets shorter."""

    def step(i: Var, size: Var, array: Var) -> list[Atom]:
        _enter(w, i, count, [array])
        kept = filtered(w, element, (size,))
        return [_goes_on(w), *shape_of(kept), kept]

    element, shape, count, size = w.element(), w.shape(1), _few(w), w.var("size", I64)
    initial, params = w.array(element, shape), [w.var("step", I64), size, w.var("state", Array(element, (size,)))]
    _, array = w.emit(Loop(count, (*shape, initial), w.function(params, step)))
    w.offer(array)
    return shape_of(array)
