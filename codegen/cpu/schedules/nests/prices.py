"""Estimate what a nest takes with vectors across its rows, and along them.

The unit is a simple operation on one lane. So a scalar operation costs as much as a register has lanes. Nothing here
depends on the number of threads, since the version that is picked decides how floats are grouped.
"""

from collections.abc import Collection, Sequence

from soac.codegen.cpu.schedules.nests.rows_read import RowsRead
from soac.codegen.cpu.schedules.scanners import Scanner, scanner_for
from soac.codegen.cpu.task import CpuHost
from soac.codegen.host.motion import STILL, Motion, magnitude
from soac.codegen.host.size import Size
from soac.codegen.host.versions import threshold
from soac.codegen.host.work import repeats, total, volume, work
from soac.codegen.kernel.scratch import known_count
from soac.compiler.cost import cost
from soac.ir.nodes import Index, Lambda, Map, Put, Reduce, Scan, Soac, Stm
from soac.ir.traverse import is_nest, lambdas
from soac.ir.types import shape_of

_READ, _WRITTEN, _GATHERED, _STAGED = 14, 28, 56, 10
"""For each element that is transposed in or out, gathered, or laid out for an ordered fold."""
_SWEEP, _ORDERED = 12, 200
"""The scalar operations that it takes to start a sweep, and to end an ordered fold."""
_CACHED = 1 << 17, 1 << 20
"""If the lanes' rows have more elements than these between them, they leave one cache, and then the next."""


def is_swept(host: CpuHost, exp: Soac) -> bool:
    """Whether a combinator in a row is run in vectors."""
    if isinstance(exp, Scan):
        return scanner_for(exp.op) is not Scanner
    return isinstance(exp, Map | Reduce) and (len(exp.shape) == 1 or known_count(host, exp.shape) is not None)


class Prices:
    def __init__(self, host: CpuHost, lanes: int) -> None:
        self._host, self._lanes, self._scalar = host, lanes, host.processor.vector_bytes // 4

    def across(self, exp: Map, axis: int, waiting: int = 1) -> Size:
        """A whole map, with its lanes along one axis. Each operation takes `waiting` times as long as it might."""
        host, found = self._host, RowsRead(self._host, exp.body, axis)
        staged = {read for reads in found.rows.values() for read in reads}
        read = host.let(total(volume(host, row.shape) for row in found.rows), "read")
        written = total(volume(host, shape_of(x)) for x in exp.body.body.results if shape_of(x))
        distance = total(Size(room // self._lanes) <= read + written for room in (0, *_CACHED))
        moving = (read * _READ + written * _WRITTEN) * distance
        each = self._in_lanes(exp.body, found.motion, staged) * waiting + moving + 1
        each = ((each * threshold(host, "across_percent", 100)) // 100).at_least(1)
        others = volume(host, [x for j, x in enumerate(exp.shape) if j != axis])
        return host.let(others * self._padded(volume(host, [exp.shape[axis]])) * each, "across")

    def along(self, exp: Map) -> Size:
        """A whole map, a row at a time."""
        return self._host.let(volume(self._host, exp.shape) * (self._row(exp.body.body.stms) + self._scalar), "along")

    def prefers_across(self, exp: Map) -> Size:
        return self.across(exp, len(exp.shape) - 1) <= self.along(exp)

    def _row(self, stms: Sequence[Stm]) -> Size:
        return total(map(self._statement, stms))

    def _statement(self, stm: Stm) -> Size:
        host, exp = self._host, stm.exp
        if isinstance(exp, Map) and is_nest(exp):
            return self.across(exp, len(exp.shape) - 1).at_most(self.along(exp))
        if isinstance(exp, Soac) and is_swept(host, exp):
            return self._sweep(exp)
        if functions := lambdas(exp):
            return repeats(host, stm) * (total(self._row(x.body.stms) for x in functions) + self._scalar)
        return work(host, [stm]) * self._scalar

    def _sweep(self, exp: Soac) -> Size:
        host, steps = self._host, self._lanes.bit_length() - 1
        each, fixed = self._in_lanes(exp.body, Motion(host, exp.body.body.stms, exp.body.params[-1])) + 1, _SWEEP
        if isinstance(exp, Reduce | Scan):
            combine, width = cost(exp.op.combine.body.stms), len(exp.op.neutral)
            if isinstance(exp, Scan):
                each += work(host, exp.post.body.stms) + (steps + 1) * (combine + 2 * width)
            else:
                each += combine + _STAGED * width * (not exp.op.commutative)
                fixed += 4 * steps * (combine + width) + _ORDERED * (not exp.op.commutative)
        return self._padded(volume(host, exp.shape)) * each + fixed * self._scalar

    def _in_lanes(self, function: Lambda, motion: Motion, staged: Collection[Index] = ()) -> Size:
        def gathering(stm: Stm) -> Size | int:
            exp = stm.exp
            if not isinstance(exp, Index | Put) or exp in staged or not motion.moves(*exp.indices):
                return 0
            if isinstance(exp, Index) and (stride := motion.stride(exp)) is not None:
                return (magnitude(stride) <= 1).choose(0, _GATHERED)
            steady = motion.slope(exp.indices[-1]) == Size(1) and all(
                motion.slope(i) == STILL for i in exp.indices[:-1]
            )
            return 0 if steady else _GATHERED

        return work(self._host, function.body.stms, gathering)

    def _padded(self, count: Size) -> Size:
        return count.ceil_div(self._lanes) * self._lanes
