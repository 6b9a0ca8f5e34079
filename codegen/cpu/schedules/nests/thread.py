"""A lane for each row, which runs the combinators in it as plain loops. Vectors run across the rows."""

from collections.abc import Sequence

from soac.codegen.cpu.lanes import LANE
from soac.codegen.cpu.schedules.rows import steps
from soac.codegen.cpu.schedules.sizing import lanes_for
from soac.codegen.cpu.task import CpuHost, tasks
from soac.codegen.host.env import Stored
from soac.codegen.host.nests import Nest
from soac.codegen.host.size import Size
from soac.codegen.imp import smaller
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.places import Place
from soac.codegen.kernel.scratch import room_to_grow
from soac.codegen.kernel.thread import Thread
from soac.ir.errors import Location
from soac.ir.nodes import Map
from soac.ir.types import I64

_STRETCH_COST = 1 << 18


def schedule_lanes(host: CpuHost, exp: Map, results: Sequence[Stored], location: Location | None) -> None:
    """Each thread has one task, and so one set of local arrays. It takes stretches of rows as it gets to them."""
    nest, lanes = Nest(host, exp, results, location), lanes_for(host, [exp.body])
    length = host.let((Size(_STRETCH_COST // lanes) // nest.work + 1) * lanes, "length")
    count = nest.rows.ceil_div(length).at_most(host.threads)
    with room_to_grow(host), tasks(host, "nest_thread", count, lanes, "Run each row in one lane.", location) as k:
        rows, stretch = k.size(nest.rows, "rows"), k.size(length, "length")
        with k.loop():
            first = k.let(k.effect("arrive", I64, hint="taken") * stretch, "first")
            k.break_if(first >= rows)
            last = k.let(smaller(first + stretch, rows), "last")
            with steps(k, Elements.of(host, exp.body, exp.shape), first, last) as step, k.when(step.count > LANE):
                thread, row = Thread(k, k), step.start + LANE
                places = [thread.row(Place.of(k, x), row, len(exp.shape)) for x in results]
                thread.fill(exp.body, [(i,) for i in step.index(LANE)], places)
            with k.when(last < rows):
                k.return_if(k.effect("should_stop", I64).ne(0))
