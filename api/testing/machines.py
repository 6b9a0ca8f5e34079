"""The interpreter with a limit on its work, and with a watch on its operators."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence

from soac.compiler.commutativity import is_commutative
from soac.compiler.patterns import definitions
from soac.ir.interpreter import Function, Machine, Row, Value, inside
from soac.ir.nodes import Cast, Exp, Folding, Index, Lambda, Loop, Put, Reduce, Scan, Soac, Stm
from soac.ir.types import F16, F32, TRUE, element_of
from soac.testing.operators import Scrutiny, Watch

FUEL = 400_000
"""How many statements one input may take. It keeps a check short, even if the input makes a loop endless."""

_ASSOCIATIVE = {"add", "multiply", "maximum", "minimum", "fmax", "fmin"}


class TooMuchWork(Exception):
    pass


class Undefined(Exception):
    """An index that no check guards is out of bounds, so a device may do anything."""


def commutes(stm: Stm) -> bool:
    exp = stm.exp
    if isinstance(exp, Reduce):
        return exp.op.commutative or is_commutative(exp.op)
    return not isinstance(exp, Scan)


def by_bin(dest: Row, rows: Sequence[Row]) -> dict[tuple[Value, ...], list[Row]]:
    bins, rank = defaultdict[tuple[Value, ...], list[Row]](list), dest[0].ndim
    for row in rows:
        if inside(index := tuple(row[:rank]), dest[0].shape):
            bins[index].append(row[rank:])
    return bins


class Metered(Machine):
    """The `interp` device with a limit on its work."""

    def __init__(self) -> None:
        super().__init__()
        self._fuel = FUEL
        self.casts_differ = False
        """Whether a cast may give what NumPy does not: its result is open, or float16 is widened for a fold."""

    def function(self, function: Lambda) -> Function:
        call, cost = super().function(function), len(function.body.stms) + 1

        def metered(*args: Value) -> Row:
            self._fuel -= cost
            if self._fuel < 0:
                raise TooMuchWork
            return call(*args)

        return metered

    def stm(self, stm: Stm) -> Function:
        compute, exp = super().stm(stm), stm.exp

        def counted(axes: int, *args: Value) -> Row:
            if math.prod(max(int(x), 1) for x in args[:axes]) > self._fuel:
                raise TooMuchWork
            return compute(*args)

        def guarded(*args: Value) -> Row:
            try:
                return compute(*args)
            except IndexError as error:
                raise Undefined from error

        def cast(value: Value) -> Row:
            (result,) = compute(value)
            self.casts_differ |= result.dtype.kind == "f" or not abs(float(value.real) - int(result)) < 1
            return (result,)

        match exp:
            case Soac():
                return functools.partial(counted, len(exp.shape))
            case Loop() if exp.body.body.results[0] == TRUE:
                return functools.partial(counted, 1)
            case Index() | Put():
                return guarded
            case Cast(value, to) if (element_of(value).kind in "fc" and to.kind in "iu") or (value.type, to) == (
                F16,
                F32,
            ):
                return cast
        return compute


class Watched(Metered):
    """Tests the operators of a program that has no Python of its own."""

    def __init__(self, watch: Watch) -> None:
        super().__init__()
        self._watch = watch

    def _see(self, stm: Stm, combine: Function, neutral: Row, runs: Sequence[Sequence[Row]]) -> None:
        self._watch.see(stm.location, lambda x, y: combine(*x, *y), neutral, commutes(stm), runs)

    def reduce(self, stm: Stm, combine: Function, neutral: Row, items: Sequence[Row]) -> Row:
        self._see(stm, combine, neutral, [items])
        return super().reduce(stm, combine, neutral, items)

    def scan(self, stm: Stm, combine: Function, neutral: Row, items: Sequence[Row]) -> Sequence[Row]:
        self._see(stm, combine, neutral, [items])
        return super().scan(stm, combine, neutral, items)

    def update(self, stm: Stm, combine: Function, neutral: Row, dest: Row, rows: Sequence[Row]) -> Row:
        if neutral:
            self._see(stm, combine, neutral, [[[x[i] for x in dest], *run] for i, run in by_bin(dest, rows).items()])
        return super().update(stm, combine, neutral, dest, rows)


class Scrutinised(Watched):
    """Tests the operators on floats at length, unless they are associative by their form."""

    def __init__(self, scrutiny: Scrutiny) -> None:
        super().__init__(scrutiny)
        self._fuel *= 8  # The run itself, and three passes over each of two orders.

    def _see(self, stm: Stm, combine: Function, neutral: Row, runs: Sequence[Sequence[Row]]) -> None:
        if is_suspect(stm.exp):
            super()._see(stm, combine, neutral, runs)


def is_suspect(exp: Exp) -> bool:
    """Whether it folds floats, with more than a sum, a product or an extreme of each field."""
    if not isinstance(exp, Folding) or not any(element_of(x).kind in "fc" for x in exp.op.neutral):
        return False
    params, body, width = exp.op.combine.params, exp.op.combine.body, len(exp.op.neutral)
    steps = map(definitions(body.stms).get, body.results)
    return not all(x and x.op in _ASSOCIATIVE and {*x.args} == {*params[k::width]} for k, x in enumerate(steps))
