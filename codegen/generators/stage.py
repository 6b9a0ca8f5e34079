"""Turn a piece round in shared memory: from runs that suit memory, to consecutive elements that suit an ordered fold.

Each wave has its own part, so no barrier is wider than a wave.
"""

from collections.abc import Sequence

from soac.codegen.generators.sweep import Stream, move_runs
from soac.codegen.generators.tiling import Tiling
from soac.codegen.imp import Exp, Load, Operand, as_exp
from soac.codegen.kernel.builder import Kernel
from soac.codegen.kernel.operators import Combine
from soac.codegen.values import Value, fields
from soac.ir.types import Scalar


def stage(k: Kernel, tiling: Tiling, type: Scalar) -> Stream:
    """Shared memory for this wave's piece of one array."""
    types = fields(type)
    return Stream(k.alloc_local(types[0], tiling.tile * len(types), "stage"), type, k.constants.wave * tiling.piece)


class Chunk:
    """A thread's consecutive elements of staged arrays, in registers. With `reverse`, from the piece's end."""

    def __init__(self, k: Kernel, tiling: Tiling, stages: Sequence[Stream], *, reverse: bool = False) -> None:
        self.k, self.tiling, self.stages, self.reverse = k, tiling, stages, reverse
        self.held = {x: x.in_registers(k, tiling) for x in dict.fromkeys(stages)}
        k.wave_barrier()
        self._move("load")

    def _move(self, verb: str) -> None:
        lane = self.tiling.wave_size - 1 - self.k.constants.lane if self.reverse else self.k.constants.lane
        move_runs(self.k, self.tiling, verb, list(self.held.items()), lane * self.tiling.items, self.tiling.run)

    def __getitem__(self, j: Operand) -> tuple[Load, ...]:
        slot = self.tiling.items - 1 - as_exp(j) if self.reverse else j
        return tuple(field for x in self.stages for field in self.held[x][slot])

    def fold(self, combine: Combine, count: Exp) -> Value:
        """The fold of the first `count` elements. It means nothing if there are none."""
        k, total = self.k, self.k.variables(self[0], "total")
        with k.unrolled(1, self.tiling.items) as j, k.when(j.to(count.type) < count):
            k.set_all(total, combine(total, self[j]))
        return total

    def put_back(self) -> None:
        self._move("store")
        self.k.wave_barrier()
