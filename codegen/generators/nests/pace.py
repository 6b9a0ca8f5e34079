"""Decide how many elements of an inner combinator each member of a team takes at once, and how it reads them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import takewhile
from operator import and_

from soac.codegen.generators.tiling import MOST_CODE, VECTOR_BYTES
from soac.codegen.host.env import Host
from soac.codegen.host.motion import Motion
from soac.codegen.host.size import Size
from soac.codegen.kernel.scratch import known_count
from soac.compiler.cost import cost
from soac.compiler.dead_code import prune
from soac.ir.nodes import Body, Index, Lambda, Loop, Map, Reduce, Scan, Soac
from soac.ir.traverse import can_fail, contains, walk
from soac.ir.types import Atom, element_of, shape_of

IN_FLIGHT = 64
"""The bytes that each thread must have on their way to saturate memory."""


@dataclass(frozen=True, slots=True)
class Reads:
    """Those of a lambda's reads that always happen, and so can all be issued before the first is needed."""

    function: Lambda
    streams: tuple[Index, ...]
    """Along a dense row, at the lambda's own index."""
    others: tuple[Index, ...]
    fetch: Lambda
    """Gives the `others` at an index."""
    walks: bool
    """Whether it also walks through an array in some way that vectors do not serve."""

    @staticmethod
    def of(host: Host, function: Lambda, rank: int) -> Reads:
        stms, index = function.body.stms, function.params[:rank]
        inside = {*function.params, *(x for stm in stms for x in stm.targets)}
        motion = Motion(host, stms, index[-1])

        def is_stream(read: Index) -> bool:
            dense = read.array not in host.stored or host.stored[read.array].strides is None
            own = (read.indices[-1],) == index and inside.isdisjoint((read.array, *read.indices[:-1]))
            return dense and own and known_count(host, shape_of(read.array)) is not None

        certain = list(takewhile(lambda stm: not can_fail(stm.exp), stms))
        streams = dict.fromkeys(stm.exp for stm in certain if isinstance(stm.exp, Index) and is_stream(stm.exp))
        steady = {
            stm.exp: stm.targets[0]
            for stm in walk(stms)
            if isinstance(read := stm.exp, Index) and read not in streams and motion.moves(*read.indices)
            if isinstance(stm.exp, Index) and None not in map(motion.slope, read.indices)
        }
        early = {x for stm in certain for x in stm.targets} if len(function.params) == rank else set()
        others = {read: x for read, x in steady.items() if x in early and read.array in host.stored}
        fetch = Lambda(index, prune(Body(tuple(certain), tuple(others.values()))))
        return Reads(function, tuple(streams), tuple(others), fetch, bool(steady))

    @property
    def all(self) -> tuple[Index, ...]:
        return *self.streams, *self.others


@dataclass(frozen=True, slots=True)
class Pace:
    """In a round, each member takes `runs` runs of `run` neighbouring elements. A run is one vector."""

    run: int
    runs: int
    reads: Reads
    after: Reads | None
    """Those of a scan's `post`."""
    aligned: Size
    """Whether every run is whole and starts at a multiple of its length, without which this pace cannot be used."""

    @property
    def items(self) -> int:
        return self.run * self.runs

    @staticmethod
    def of(host: Host, exp: Soac, *, vectors: bool, in_flight: int = IN_FLIGHT) -> Pace:
        reads = Reads.of(host, exp.body, len(exp.shape))
        after = Reads.of(host, exp.post, 1) if isinstance(exp, Scan) else None
        steps, outputs = [reads, *filter(None, [after])], _outputs(exp)
        stms = [stm for step in steps for stm in step.function.body.stms]
        if contains(stms, Soac, Loop) or any(map(shape_of, outputs)):
            return Pace(1, 1, reads, after, Size(True))

        held = exp.body.body.results if isinstance(exp, Scan) else ()
        loaded = max(_bytes([read.array for read in step.all]) for step in steps)
        price = cost(stms) + (8 * cost(exp.op.combine.body.stms) if isinstance(exp, Scan | Reduce) else 0)
        most = max(1, min(in_flight // max(loaded, _bytes(held), _bytes(outputs), 1), MOST_CODE // max(price, 1)))

        streamed = [read.array for step in steps for read in step.streams]
        run = min(most, VECTOR_BYTES // max((element_of(x).size for x in (*streamed, *outputs)), default=VECTOR_BYTES))
        run = 1 << run.bit_length() - 1
        lengths = [
            known_count(host, [size]) for size in dict.fromkeys([*exp.shape, *(shape_of(x)[-1] for x in streamed)])
        ]
        aligned = reduce(and_, (Size(False) if x is None else x <= x // run * run for x in lengths))
        if not vectors or run == 1 or len(exp.shape) > 1 or any(step.walks for step in steps) or aligned.known == 0:
            run, aligned = 1, Size(True)
        return Pace(
            run, 1 << min(most // run, in_flight // 4 if run == 1 else 8).bit_length() - 1, reads, after, aligned
        )


def _outputs(exp: Soac) -> Sequence[Atom]:
    """The elements of the arrays that it fills in order."""
    match exp:
        case Map():
            return exp.body.body.results
        case Reduce():
            return exp.body.body.results[len(exp.op.neutral) :]
        case Scan():
            return exp.post.body.results
    return ()


def _bytes(values: Sequence[Atom]) -> int:
    return sum(element_of(x).size for x in values)
