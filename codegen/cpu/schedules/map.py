"""Map: each task sweeps its share, unless the arrays' layout calls for blocks.

One whose elements each go over a row of an array is run as a nest.
"""

from collections.abc import Sequence

from soac.codegen.cpu.schedules.blocked import blocked_versions
from soac.codegen.cpu.schedules.nests import schedule_nest
from soac.codegen.cpu.schedules.nests.rows_read import RowsRead
from soac.codegen.cpu.schedules.sizing import lanes_for, registers_for, share_of, task_length
from soac.codegen.cpu.schedules.sweep import sweep
from soac.codegen.cpu.schedules.traffic import Outputs
from soac.codegen.cpu.schedules.unrolling import unrolled
from soac.codegen.cpu.task import CpuHost, tasks
from soac.codegen.host.env import Stored
from soac.codegen.host.size import Size
from soac.codegen.host.versions import Version, choose
from soac.codegen.host.work import work
from soac.codegen.kernel.elements import Elements
from soac.ir.errors import Location
from soac.ir.nodes import Loop, Map
from soac.ir.traverse import contains


def schedule_map(host: CpuHost, exp: Map, results: Sequence[Stored], location: Location | None) -> None:
    if RowsRead(host, exp.body, len(exp.shape) - 1).rows:
        schedule_nest(host, exp, results, location)
        return
    elements, count = Elements.of(host, unrolled(host, exp).body, exp.shape), host.count(exp.shape)
    lanes = lanes_for(host, [exp.body], registers_for(host, exp.body))
    length = Size(task_length([exp.body]))
    if contains(exp.body.body.stms, Loop):
        length = host.let(share_of(work(host, exp.body.body.stms) * lanes) * lanes, "length")

    def swept() -> None:
        with tasks(host, "map", count.ceil_div(length), lanes, "Map a range in each task.", location) as k:
            outputs = Outputs(k, results, count)
            sweep(k, elements, *k.share(k.size(count, "count"), k.size(length, "length")), outputs.write)
            outputs.finish()

    choose(host, [*blocked_versions(host, elements, lanes, length, results, location), Version("swept", swept)])
