"""Keep memory busy while a task sweeps rows.

Every sweep asks for what it will soon read and write. That is too late for a light one, such as the maximum of a
softmax, which then waits for memory while a dear one leaves it idle. So the dearest sweep also asks for the next row.
"""

from collections.abc import Callable, Sequence

from soac.codegen.cpu.lanes import Vector, lane_value
from soac.codegen.cpu.schedules.traffic import prefetch_at
from soac.codegen.cpu.task import Task
from soac.codegen.host.env import Stored
from soac.codegen.host.motion import Motion
from soac.codegen.host.size import Size
from soac.codegen.imp import Exp
from soac.codegen.kernel.places import Place
from soac.codegen.kernel.thread import Thread, offset_of, scalar
from soac.compiler.cost import cost
from soac.ir.nodes import Index, Map, Soac
from soac.ir.traverse import free_vars, is_nest
from soac.ir.types import shape_of

_AHEAD_BYTES = 2048
_LONGEST_ROW = 1 << 15
"""A longer one would leave the cache before it was needed."""


class Lookahead:
    """`row` is the flat index of the nest's current element."""

    def __init__(self, k: Task, nest: Map, results: Sequence[Stored], row: Exp) -> None:
        self._k, self._row, host = k, row, k.host
        self._results = {Place.of(k, x).memory: x for x in results}
        sweeps = [stm for stm in nest.body.body.stms if isinstance(stm.exp, Soac) and not is_nest(stm.exp)]
        self._dearest = max(sweeps, key=lambda stm: cost([stm])).exp if len(sweeps) > 1 else None
        shape = (*nest.shape, *self._dearest.shape) if isinstance(self._dearest, Soac) else ()
        inputs = [host.stored[x] for x in free_vars(nest) if shape_of(x)]
        self._alike = [x for x in (*inputs, *results) if x.strides is None and host.sizes.same(x.shape, shape)]
        self._rank = len(nest.shape)

    def reading(self, thread: Thread, exp: Soac, *, reverse: bool) -> Callable[[Index], None]:
        """What to do at each read in a sweep."""
        k, motion = self._k, Motion(self._k.host, exp.body.body.stms, exp.body.params[-1])

        def ask(read: Index) -> None:
            *outer, last = read.indices
            if read.array in k.host.stored and motion.slope(last) == Size(1) and not motion.moves(*outer):
                array, index = k.host.stored[read.array], [lane_value(i, 0) for i in thread.all(read.indices)]
                ahead = _AHEAD_BYTES // array.element.size
                prefetch_at(k, array, offset_of(k, array, index) + (-ahead if reverse else ahead))

        return ask

    def writing(self, output: Place, vector: Vector) -> None:
        if array := self._results.get(output.memory):
            ahead = vector.direction * _AHEAD_BYTES // array.element.size
            prefetch_at(self._k, array, output.base + vector.origin + ahead, write=True)

    def next_row(self, exp: Soac, position: Exp) -> None:
        if exp is not self._dearest or len(exp.shape) > 1:
            return
        k = self._k
        for array in self._alike:
            (length,) = scalar(k, array.shape[self._rank])
            written = array in self._results.values()
            with k.when(length <= _LONGEST_ROW):
                prefetch_at(k, array, (self._row + (not written)) * length + position, write=written)
