"""The sorts that need no method: of elements that are ordered already, and of a few."""

from soac.codegen.cpu.lanes import LANE
from soac.codegen.cpu.schedules.sort.columns import (
    LEAST_SHARE,
    each_vector,
    given_keys,
    given_row,
    load_where,
    ordinal_lanes,
    results,
)
from soac.codegen.cpu.task import CpuHost, tasks
from soac.codegen.host.size import Size
from soac.codegen.host.sorting import Sorting
from soac.codegen.imp import lit
from soac.ir.types import BOOL, I64

MOST_RANKED = 1024


def copy_ordered(host: CpuHost, sorting: Sorting, reverse: Size) -> None:
    shares, lanes = sorting.count.ceil_div(LEAST_SHARE), ordinal_lanes(host, sorting)
    with tasks(host, "sort_copy", shares, lanes, "Copy elements that are ordered already.", sorting.location) as k:
        count = k.size(sorting.count, "count")
        for start, mask in each_vector(k, *k.share(count, LEAST_SHARE)):
            index = start + LANE
            with k.when(k.size(reverse, "reverse", BOOL)), k.when(mask):
                k.set_all(results(k, sorting)[index], given_row(k, sorting, count - 1 - index))
            with k.otherwise(), k.when(mask):
                k.set_all(results(k, sorting)[index], given_row(k, sorting, index))


def rank(host: CpuHost, sorting: Sorting) -> None:
    """Each lane counts the elements that come before its own."""
    order, lanes = sorting.order, ordinal_lanes(host, sorting)
    with tasks(host, "sort_ranked", Size(1), lanes, "Compare every key with every other.", sorting.location) as k:
        count, ordinals = k.size(sorting.count, "count"), k.stack(order.word, MOST_RANKED, "ordinals")
        for start, mask in each_vector(k, 0, count):
            k.set(ordinals[start + LANE], order.ordinal(k, load_where(k, given_keys(k, sorting), start + LANE, mask)))
        with k.count(0, count, lanes, "start") as start:
            index, before = k.let(start + LANE, "index"), k.variable(lit(0, order.word), "before")
            mine = k.let(ordinals[index], "mine")
            with k.count(0, count, hint="other") as other:
                ties = ordinals[other].eq(mine) & (other.to(order.word) < index.to(order.word))
                k.set(before, before + ((ordinals[other] < mine) | ties).to(order.word))
            with k.when(index < count):
                k.set_all(results(k, sorting)[before.to(I64)], given_row(k, sorting, index))
