"""Kernels for a map with combinators in it, and the choice among them.

The choice may decide how floats are grouped, so it never depends on the number of threads.
"""

from collections.abc import Sequence
from functools import partial, reduce
from operator import and_

from soac.codegen.cpu.schedules.nests.across import lanes_across, schedule_across
from soac.codegen.cpu.schedules.nests.along import lanes_along, schedule_along
from soac.codegen.cpu.schedules.nests.pieces import schedule_pieces
from soac.codegen.cpu.schedules.nests.prices import Prices, is_swept
from soac.codegen.cpu.schedules.nests.tiled import tiled_versions
from soac.codegen.cpu.schedules.sizing import TASK_COST
from soac.codegen.cpu.task import CpuHost
from soac.codegen.host.env import Stored
from soac.codegen.host.nests import Nest
from soac.codegen.host.size import Size
from soac.codegen.host.versions import Version, choose, threshold
from soac.codegen.kernel.scratch import room_to_grow
from soac.ir.errors import Location
from soac.ir.nodes import Map

_ENOUGH_TASKS = 8


def schedule_nest(host: CpuHost, exp: Map, results: Sequence[Stored], location: Location | None) -> None:
    nest, arguments = Nest(host, exp, results, location), (host, exp, results, location)
    few = nest.rows + 1 <= threshold(host, "few_rows", 16)
    long = few & (Size(threshold(host, "long_row", 4 * TASK_COST)) <= nest.work)
    along = Prices(host, lanes_along(host, exp)).along(exp)
    # A row that is all scalar code gains nothing from being taken apart.
    versions = nest.flattened(long & (Size(threshold(host, "wide_row", 1024)) <= nest.width))

    if (segmented := nest.segmented) and segmented.regular:
        versions += tiled_versions(host, segmented, results, location)
        if len(segmented.fold.shape) == 1 and is_swept(host, segmented.fold):
            filled = Size(1) <= host.count(segmented.fold.shape)
            versions.append(
                Version("groups", partial(schedule_pieces, host, segmented, results, location), long, filled)
            )

    prices = [_across(host, nest, axis) for axis in range(len(exp.shape))]
    for axis, price in reversed(list(enumerate(prices))):
        cheapest = reduce(and_, (price <= other for other in prices[:axis]), price <= along)
        name = "thread" if axis == len(prices) - 1 else f"thread_{axis}"
        versions.append(Version(name, partial(schedule_across, *arguments, axis), cheapest))
    with room_to_grow(host):
        choose(host, [*versions, Version("group", partial(schedule_along, *arguments))])


def _across(host: CpuHost, nest: Nest, axis: int) -> Size:
    """Heavy rows that fill only a few vectors leave threads idle."""
    prices = Prices(host, lanes := lanes_across(host, nest.exp))
    price = prices.favoured(prices.across(nest.exp, axis))
    wanted = (nest.rows * nest.work // TASK_COST).at_most(nest.rows).at_most(_ENOUGH_TASKS)
    return host.let(price * (wanted // nest.rows.ceil_div(lanes).at_least(1)).at_least(1), "price")
