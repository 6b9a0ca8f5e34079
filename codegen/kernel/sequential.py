"""Combinators inside a kernel as plain loops, run by one thread alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from operator import and_
from typing import TYPE_CHECKING

from soac.codegen.imp import Exp, Load, Ref, lit, smaller
from soac.codegen.kernel.places import Place, flat_offset, product, row_at
from soac.codegen.kernel.scratch import growing, kernel_alloc, known_count
from soac.codegen.values import Value, split
from soac.ir.nodes import Accumulate, Apply, Filter, Hist, Loop, Map, Monoid, Reduce, Scan, Soac, Stm, Update
from soac.ir.traverse import contains, free_vars, lambdas
from soac.ir.types import F16, I64, U64, Atom, Const, Scalar, element_of, shape_of

if TYPE_CHECKING:
    from soac.codegen.kernel.thread import Thread

_UNROLLED = 8
_IN_A_ROW = 128
"""A sum of floats adds so many values into a subtotal, and so many subtotals into another, to keep its error small."""


class Sequential:
    """The level at which a thread shares nothing: not its work, and not its arrays."""

    def allocate(self, thread: Thread, element: Scalar, shape: Sequence[Atom], hint: str) -> Place:
        k, count = thread.k, known_count(thread.k.host, shape)
        return growing(k, element, hint) if count is None else kernel_alloc(k, element, count, hint)

    @contextmanager
    def each(self, thread: Thread, count: Exp) -> Iterator[Exp]:
        with thread.k.count(0, count) as offset:
            yield offset

    def put(self, thread: Thread, element: Sequence[Load], value: Value) -> None:
        thread.k.set_all(element, value)

    def combinator(self, thread: Thread, stm: Stm, exp: Soac, results: Sequence[Place]) -> Value:
        match exp:
            case Map():
                with _space(thread, exp) as (index, offset):
                    thread.fill(exp.body, index, [thread.row(x, offset, len(index)) for x in results])
            case Reduce():
                return _reduce(thread, exp, results)
            case Scan():
                _scan(thread, exp, results)
            case Filter():
                return _filter(thread, exp, results)
            case Update():
                _update(thread, exp, results)
            case _:
                raise AssertionError("a sort inside a kernel has been made into maps and loops")
        return ()


@contextmanager
def _space(thread: Thread, exp: Soac) -> Iterator[tuple[list[Value], Exp]]:
    """Each index in row-major order, and its offset."""
    k, axes = thread.k, zip(exp.body.params, exp.shape, strict=True)
    with ExitStack() as loops:
        match exp.shape:
            case (Const(count),) if count <= _UNROLLED and not contains(exp.body.body.stms, Soac, Loop):
                index = [loops.enter_context(k.unrolled(0, count))]
            case _:
                index = [loops.enter_context(k.count(0, thread.extent(size), hint=i.name)) for i, size in axes]
        # Just outside an innermost loop, this would cost a tenth of the time.
        if any(contains(inner.body.stms, Soac) for stm in exp.body.body.stms for inner in lambdas(stm.exp)):
            k.stay_responsive()
        yield [(i,) for i in index], flat_offset(index, thread.all(exp.shape))


def _reduce(thread: Thread, exp: Reduce, outputs: Sequence[Place]) -> Value:
    k, total = thread.k, thread.k.variables(thread.all(exp.op.neutral), "total")

    def take(index: Sequence[Value], offset: Exp) -> None:
        values = thread.call(exp.body, index)
        k.set_all(row_at(outputs, offset), values[len(total) :])
        k.set_all(total, thread.combine(exp.op, total, values[: len(total)]))

    sums, first_size = summed_fields(exp.op, total), exp.shape[0]
    if not sums or (len(exp.shape) == 1 and isinstance(first_size, Const) and first_size.value <= _IN_A_ROW):
        with _space(thread, exp) as (index, offset):
            take(index, offset)
        return total

    *outer, last = extents = [thread.extent(size) for size in exp.shape]
    long = k.let(product(extents) > _IN_A_ROW, "long")
    nothing = [lit(-0.0, x.type) for x in sums]
    middle, high = k.variables(nothing, "subtotal"), k.variables(nothing, "subtotal")

    def carry(into: Sequence[Ref], parts: Sequence[Ref]) -> None:
        k.set_all([*into, *parts], [*(a + b for a, b in zip(into, parts, strict=True)), *nothing])

    with ExitStack() as loops:
        rows = [loops.enter_context(k.count(0, extent)) for extent in outer]
        with k.count(0, last, _IN_A_ROW, "first") as first:
            with k.count(first, smaller(first + _IN_A_ROW, last), hint=exp.body.params[-1].name) as column:
                take([(i,) for i in (*rows, column)], flat_offset([*rows, column], extents))
            k.break_if(~long)
            k.stay_responsive()
            carry(middle, sums)
            with k.when((first % _IN_A_ROW**2).eq(0)):
                carry(high, middle)
    with k.when(long):
        k.set_all(sums, [a + b + c for a, b, c in zip(high, middle, sums, strict=True)])
    return total


def summed_fields(op: Monoid, total: Sequence[Ref]) -> list[Ref]:
    """Those of a total's fields in which an operator adds floats, and does nothing else with them."""
    function, width = op.combine, len(op.neutral)
    found: list[Ref] = []
    parts = split(total, [element_of(x) for x in op.neutral])
    for j, (result, part) in enumerate(zip(function.body.results, parts, strict=True)):
        pair = function.params[j::width]
        readers = [stm for stm in function.body.stms if {result, *pair} & set(free_vars(stm.exp))]
        match readers:
            case [Stm((target,), Apply("add", args))] if target == result and set(args) == set(pair):
                alone = sum(x in (result, *pair) for x in function.body.results) == 1
                if alone and element_of(result).kind in "fc" and result.type is not F16:
                    found += (x for x in part if isinstance(x, Ref))
    return found


def _scan(thread: Thread, exp: Scan, outputs: Sequence[Place]) -> None:
    k, running = thread.k, thread.k.variables(thread.all(exp.op.neutral), "running")
    with _space(thread, exp) as (_, step):
        i = k.let(thread[exp.shape[0]][0] - 1 - step, "index") if exp.reverse else step
        k.set_all(row_at(outputs, i), scan_step(thread, exp, running, i))


def scan_step(thread: Thread, exp: Scan, running: Sequence[Ref], i: Exp) -> Value:
    """Take one more element into a running fold, and give the scan's results there."""
    k, values = thread.k, thread.call(exp.body, [(i,)])
    own, others, before = values[: len(running)], values[len(running) :], k.lets(running, "before")
    k.set_all(running, thread.combine(exp.op, *((own, before) if exp.reverse else (before, own))))
    fold, types = before if exp.exclusive else running, [element_of(x) for x in exp.post.params[1:]]
    return thread.call(exp.post, [(i,), *split((*fold, *others), types)])


def _filter(thread: Thread, exp: Filter, outputs: Sequence[Place]) -> Value:
    """Every element is written, and the next overwrites one that is not kept. That needs no branch."""
    k, kept = thread.k, thread.k.variable(lit(0), "kept")
    with _space(thread, exp) as (index, _):
        keep, *values = thread.call(exp.body, index)
        k.set_all(row_at(outputs, kept), values)
        k.set(kept, kept + keep.to(I64))
    return (kept,)


def _update(thread: Thread, exp: Update, dests: Sequence[Place]) -> None:
    k, extents = thread.k, thread.all(shape_of(exp.dest[0]))

    def update(index: Value, value: Value) -> None:
        inside = (i.to(U64) < extent.to(U64) for i, extent in zip(index, extents, strict=True))
        with k.when(reduce(and_, inside, thread.ok)):
            bin = row_at(dests, k.let(flat_offset(index, extents), "bin"))
            k.set_all(bin, thread.combine(exp.op, bin, value) if isinstance(exp, Hist | Accumulate) else value)

    with _space(thread, exp) as (index, _), thread.giving(update):
        if results := thread.call(exp.body, index):
            update(results[: exp.rank], results[exp.rank :])
