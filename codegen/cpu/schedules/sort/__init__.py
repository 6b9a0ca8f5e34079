"""Sort.

A survey of the keys comes first, and keys that are already in order, or strictly against it, are only copied. Keys of
32 bits or more with no payload take a quicksort in vectors, where the processor can permute lanes. All else is sorted
by radix, except that a few elements are simply ranked.
"""

from collections.abc import Callable, Sequence
from functools import partial

from soac.codegen.cpu.schedules.sort.quick import can_quicksort, quicksort
from soac.codegen.cpu.schedules.sort.radix import radix_sort
from soac.codegen.cpu.schedules.sort.simple import MOST_RANKED, copy_ordered, rank
from soac.codegen.cpu.schedules.sort.survey import Survey
from soac.codegen.cpu.task import CpuHost
from soac.codegen.host.env import Stored
from soac.codegen.host.size import Size
from soac.codegen.host.sorting import Sorting, plan_sort
from soac.codegen.host.versions import Version, choose, threshold
from soac.ir.errors import Location
from soac.ir.nodes import Sort


def schedule_sort(host: CpuHost, exp: Sort, results: Sequence[Stored], location: Location | None) -> None:
    plan_sort(host, exp, results, location, partial(_sort, host))


def _sort(host: CpuHost, sorting: Sorting) -> None:
    def unless_ordered(sort: Callable[[Survey], None], *, digits: bool) -> None:
        survey = Survey.of(host, sorting, digits=digits)
        host.branch(survey.ordered, partial(copy_ordered, host, sorting, survey.reversed), partial(sort, survey))

    count, alone = sorting.count, can_quicksort(host, sorting)
    few = threshold(host, "ranked_elements", 48 if alone else 32 + 16 * sorting.order.digits)
    versions = [
        Version("ranked", partial(rank, host, sorting), count <= few, count <= MOST_RANKED),
        Version("quick", partial(unless_ordered, lambda _: quicksort(host, sorting), digits=False), fits=Size(alone)),
        Version("radix", partial(unless_ordered, partial(radix_sort, host, sorting), digits=True)),
    ]
    choose(host, versions)
