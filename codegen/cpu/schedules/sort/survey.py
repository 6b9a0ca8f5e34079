"""Look at each pair of neighbouring keys, to learn whether they are in order and which of their digits differ.

Each task stops as soon as it has nothing left to learn, which on shuffled keys is at once.
"""

from __future__ import annotations

from dataclasses import dataclass

from soac.codegen.cpu.lanes import LANE, any_lane
from soac.codegen.cpu.schedules.sort.columns import cut, each_vector, given_keys, load_where, ordinal_lanes
from soac.codegen.cpu.schedules.traffic import prefetch
from soac.codegen.cpu.task import CpuHost, Task, tasks
from soac.codegen.host.size import Size
from soac.codegen.host.sorting import Sorting
from soac.codegen.imp import FALSE, Exp, lit, select
from soac.codegen.kernel.keys import RADIX
from soac.ir.types import I64
from soac.runtime import plan

_BLOCK = 512
_FALLS, _HOLDS = 1 << 8, 1 << 9
"""The facts that some key is below the one before, and that some key is not. Below them is a bit for each digit."""


@dataclass(frozen=True, slots=True)
class Survey:
    passes: Size
    """How many digits differ; but 0 for keys in order, and -1 for keys strictly against it."""
    places: str
    """A buffer with that number, and then the places of those digits."""

    @property
    def ordered(self) -> Size:
        return self.passes <= 0

    @property
    def reversed(self) -> Size:
        return self.passes <= -1

    @staticmethod
    def of(host: CpuHost, sorting: Sorting, *, digits: bool) -> Survey:
        """Without `digits`, it may miss some that differ."""
        order, (parts, length) = sorting.order, cut(host, sorting.count)
        found, places = host.allocate(parts * I64.size, "facts"), host.allocate(Size(9 * I64.size), "places")
        wanted = _FALLS | _HOLDS | ((1 << order.digits) - 1) * digits
        lanes, summary = ordinal_lanes(host, sorting), "Compare neighbouring keys."

        with tasks(host, "sort_survey", parts, lanes, summary, sorting.location) as k:
            begin, end = k.share(k.size(sorting.count, "count") - 1, k.size(length, "length"))
            facts, posted = k.variable(lit(0), "facts"), k.buffer(found, I64)
            with k.blocks(begin, end, _BLOCK) as (first, last):
                k.set(facts, facts | _facts(k, sorting, first, last))
                k.break_if((facts & wanted).eq(wanted))
                k.stay_responsive()
            k.set(posted[k.number], facts)

            k.return_if(k.effect("arrive", I64) < k.size(parts, "parts") - 1)
            with k.count(0, k.size(parts, "parts"), hint="part") as part:
                k.set(facts, facts | posted[part])
            listed, count = k.buffer(places, I64), k.variable(lit(0), "passes")
            with k.count(0, order.digits, hint="place") as place:
                k.set(listed[count + 1], place)
                k.set(count, count + (facts >> place & 1))
            k.set(listed[0], select((facts & _FALLS).eq(0), 0, select((facts & _HOLDS).eq(0), -1, count)))

        host.steps.append(plan.Read(name := host.names.fresh("passes"), places, I64))
        return Survey(Size(name), places)


def _facts(k: Task, sorting: Sorting, first: Exp, last: Exp) -> Exp:
    order, keys = sorting.order, given_keys(k, sorting)
    changes, (falls, holds) = k.variable(lit(0, order.word), "changes"), k.variables([FALSE, FALSE], "seen")
    for start, mask in each_vector(k, first, last):
        prefetch(k, [k.host.stored[sorting.keys]], start)
        this, following = (order.ordinal(k, load_where(k, keys, start + j + LANE, mask)) for j in (0, 1))
        k.set(changes, changes | (this ^ following))
        k.set_all((falls, holds), (falls | (following < this), holds | (mask & (this <= following))))
    facts = any_lane(falls).to(I64) * _FALLS | any_lane(holds).to(I64) * _HOLDS
    for place in range(order.digits):
        facts |= any_lane((changes & (RADIX - 1) * RADIX**place).ne(0)).to(I64) << place
    return facts
