"""The `thread` version: a lane for each row, so that vectors run across the rows.

Each lane runs the body as plain loops, with its own arrays interleaved with its neighbours'. The rows that it reads are
transposed into the same form first, and the rows that it gives are transposed back. What all rows share is a scalar.
"""

from collections.abc import Sequence
from functools import partial

from soac.codegen.cpu.blocks import Block, copy_block
from soac.codegen.cpu.fused import Fusing
from soac.codegen.cpu.lanes import LANE
from soac.codegen.cpu.schedules.grid import Grid
from soac.codegen.cpu.schedules.nests.rows_read import RowsRead
from soac.codegen.cpu.schedules.nests.staging import Stages, in_lane
from soac.codegen.cpu.schedules.sweep import apart, whole_or_masked
from soac.codegen.cpu.schedules.unrolling import unrolled
from soac.codegen.cpu.task import CpuHost, Task, tasks
from soac.codegen.host.env import Stored
from soac.codegen.host.size import Size
from soac.codegen.host.work import work
from soac.codegen.imp import Exp, lit
from soac.codegen.kernel.places import Place, flat_offset, product
from soac.codegen.kernel.thread import Thread
from soac.ir.errors import Location
from soac.ir.nodes import Body, Lambda, Map
from soac.ir.types import Var, shape_of


def schedule_across(
    host: CpuHost, exp: Map, results: Sequence[Stored], location: Location | None, axis: int, lanes: int
) -> None:
    """The lanes lie along `axis`."""
    exp, extents = unrolled(host, exp), [Size(host.term(x)) for x in exp.shape]
    grid = Grid.of(host, extents, [Size(lanes if j == axis else 1) for j in range(len(extents))])
    each = grid.share(host, work(host, exp.body.body.stms) * lanes)
    with (
        tasks(host, "nest_thread", grid.count.ceil_div(each), lanes, "Take a row in each lane.", location) as k,
        grid.blocks(k, each) as (corner, sides),
    ):
        run_across(k, Fusing(k, k), exp, corner, axis, sides[axis], [Place.of(k, x) for x in results])


def run_across(
    k: Task, parent: Thread, exp: Map, index: Sequence[Exp], axis: int, count: Exp, results: Sequence[Place]
) -> None:
    """Compute `count` elements of a map, from an index on along one axis."""
    function, extents, early = exp.body, parent.all(exp.shape), apart(parent)
    early.values |= {x: (i,) for x, i in zip(function.params, index, strict=True)}
    stages = Stages(k, RowsRead(k.host, function, axis), early, count)
    offset, gap = k.lets([flat_offset(index, extents), product(extents[axis + 1 :])], "offset")
    for result in results:
        if (row := result.shape[len(index) :]) and axis == len(index) - 1:
            stages.expect(result[offset * product(parent.all(row))][0], product(parent.all(row)), write=True)

    def run() -> None:
        thread = apart(parent)
        thread.shortcut = partial(stages.read, thread)
        own = [(i + LANE if j == axis else i,) for j, i in enumerate(index)]
        thread.call(Lambda(function.params, Body(function.body.stms, ())), own)
        for x, result in zip(function.body.results, results, strict=True):
            if not (isinstance(x, Var) and shape_of(x)):
                k.set_all(result[offset + LANE * gap], thread[x])
                continue
            length = k.let(product(parent.all(result.shape[len(index) :])), "length")
            for to, field in zip(first := result[offset * length], thread.place(x)[0], strict=True):
                width = len(first)
                source = Block.of(in_lane(field, lit(0)), width, k.lanes * width)
                copy_block(k, Block.of(to, gap * length * width, width), source, count, length)

    whole_or_masked(k, count, run)
