"""Decide how a combinator's index space is cut up, and which arrays are loaded by vectors.

A group's *tile* is one *piece* for each of its waves. In a piece, each lane takes `runs` runs of `run` neighbouring
elements, a wave's width apart, so that one run is one vector and the wave's vectors lie side by side.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from soac.codegen.host.env import HostEnv
from soac.compiler.cost import cost
from soac.compiler.uses import uses
from soac.ir.nodes import Apply, Index, Lambda, Map, Stm
from soac.ir.traverse import can_fail, walk
from soac.ir.types import Atom, Const, Scalar, Var, element_of, shape_of

VECTOR_BYTES = 16
_MOST_CODE = 2500
"""The cost of all a thread's unrolled elements. More overflows the instruction cache, and hides no more latency."""


@dataclass(frozen=True, slots=True)
class Elements:
    """A lambda whose first parameters are an index into `shape`, and how it reads its arrays."""

    function: Lambda
    shape: tuple[Atom, ...]
    streamed: tuple[Var, ...]
    """The dense arrays that it reads at its own index."""
    shifts: dict[tuple[Atom, ...], int]
    """The indices that are its own plus a constant."""
    other_reads: int
    """How many of its reads the vectors do not serve."""
    scattered: bool
    """Whether it walks through some other array too: a strided or transposed one, say."""

    @staticmethod
    def of(host: HostEnv, function: Lambda, shape: tuple[Atom, ...]) -> "Elements":
        index, stms = function.params[: len(shape)], function.body.stms
        certain = [stm.exp for stm in takewhile(lambda stm: not can_fail(stm.exp), stms)]
        reads = [stm.exp for stm in walk(stms) if isinstance(stm.exp, Index) and stm.exp.array in host.stored]
        streamed = dict.fromkeys(
            read.array
            for read in reads
            if read.indices == index
            and host.stored[read.array].strides is None
            # Vectors are loaded ahead of any condition, so each element must be known to exist.
            and (host.sizes.same(shape_of(read.array), shape) or (len(shape) == 1 and read in certain))
        )
        shifts: dict[tuple[Atom, ...], int] = {index: 0}
        for stm in walk(stms):
            match stm.exp:
                case Apply("add", (x, Const(c))) | Apply("add", (Const(c), x)) if (x,) in shifts:
                    shifts[stm.targets] = shifts[x,] + c
                case Apply("subtract", (x, Const(c))) if (x,) in shifts:
                    shifts[stm.targets] = shifts[x,] - c
        found = uses([Stm((), Map(shape, function))])
        scattered = any(use.once and not (use.array in streamed and use.indices in shifts) for use in found)
        others = sum(not (read.array in streamed and read.indices in shifts) for read in reads)
        return Elements(function, shape, tuple(streamed), shifts, others, scattered)

    @property
    def input_types(self) -> list[Scalar]:
        return [element_of(x) for x in self.streamed]

    @property
    def result_types(self) -> list[Scalar]:
        return [element_of(x) for x in self.function.body.results]


@dataclass(frozen=True, slots=True)
class Tiling:
    threads: int
    wave_size: int
    run: int
    runs: int

    @property
    def items(self) -> int:
        return self.run * self.runs

    @property
    def piece(self) -> int:
        return self.wave_size * self.items

    @property
    def tile(self) -> int:
        return self.threads * self.items


def streaming_tiling(host: HostEnv, elements: Elements, outputs: Sequence[Scalar], threads: int = 256) -> Tiling:
    """For elements that are used as they come: about 64 bytes in flight for each thread, which saturates memory."""
    loaded, written = _bytes(elements.input_types), _bytes(outputs)
    most = min(32, max(4, 64 // max(loaded, written, 4 * elements.scattered, 1)), 384 // max(loaded + written, 1))
    # Every other read is in flight too, with registers for its address and its check.
    most = min(most, max(4, 16 // elements.other_reads)) if elements.other_reads else most
    run, runs = _runs([elements], outputs, most, (8, 4, 2, 1))
    return Tiling(threads, host.target.wave_size, run, runs)


def staged_tiling(
    host: HostEnv, steps: Sequence[Elements], staged: Sequence[Scalar], outputs: Sequence[Scalar]
) -> Tiling:
    """For elements that pass through shared memory, so that each thread can take consecutive ones.

    The number of runs is odd: then neighbouring threads' vectors start in different banks, with no padding.
    Tiles are as large as registers allow, since a scan's look-back takes a fixed time for each.
    """
    held = _bytes(staged)
    loaded = max(_bytes(step.input_types) for step in steps)
    most = min(48, 160 // max(held, 1), 192 // max(loaded, 1), 192 // max(_bytes(outputs), 1))
    run, runs = _runs(steps, [*staged, *outputs], most, (15, 13, 11, 9, 7, 5, 3, 1))
    threads = 256
    while threads > host.target.wave_size and threads * run * runs * held > host.target.static_shared_bytes * 7 // 8:
        threads //= 2
    return Tiling(threads, host.target.wave_size, run, runs)


def _runs(steps: Sequence[Elements], others: Sequence[Scalar], most: int, choices: Sequence[int]) -> tuple[int, int]:
    """A run fills a vector of the widest array; a longer one would leave gaps between that array's vectors."""
    most = max(1, min(most, _MOST_CODE // max(1, *(cost(step.function.body.stms) for step in steps))))
    widest = max(
        (type.size for type in (*others, *(t for step in steps for t in step.input_types))), default=VECTOR_BYTES
    )
    longest = 1 if any(step.scattered for step in steps) else VECTOR_BYTES // widest
    options = [(run, runs) for run in (16, 8, 4, 2, 1) for runs in choices if run <= longest and run * runs <= most]
    # Narrower vectors are worth it only for a much larger tile.
    return next((run, runs) for run, runs in options if 3 * run * runs >= 2 * max(a * b for a, b in options))


def _bytes(types: Sequence[Scalar]) -> int:
    return sum(type.size for type in types)
