"""Map: each task sweeps its share, unless the arrays' layout calls for blocks."""

from collections.abc import Sequence

from soac.codegen.cpu.schedules.blocked import blocked_versions
from soac.codegen.cpu.schedules.sizing import lanes_for, task_length
from soac.codegen.cpu.schedules.sweep import sweep
from soac.codegen.cpu.schedules.traffic import Outputs
from soac.codegen.cpu.task import CpuHost, tasks
from soac.codegen.host.env import Stored
from soac.codegen.host.versions import Version, choose
from soac.codegen.kernel.elements import Elements
from soac.ir.errors import Location
from soac.ir.nodes import Map


def schedule_map(host: CpuHost, exp: Map, results: Sequence[Stored], location: Location | None) -> None:
    elements, count, length = Elements.of(host, exp.body, exp.shape), host.count(exp.shape), task_length([exp.body])
    lanes = lanes_for(host, [exp.body], host.processor.vector_registers // 8)

    def swept() -> None:
        with tasks(host, "map", count.ceil_div(length), lanes, f"Map {length} elements in each task.", location) as k:
            outputs = Outputs(k, results, count)
            sweep(k, elements, *k.share(k.size(count, "count"), length), outputs.write)
            outputs.finish()

    choose(host, [*blocked_versions(host, elements, lanes, results, location), Version("swept", swept)])
