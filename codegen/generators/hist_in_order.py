"""Histograms and accumulators that give the same bits on every run. Nothing is atomic, so timing decides nothing.

`private`, for few bins: each thread has bins of its own in shared memory. A group folds them, and a second launch
folds the groups' totals.

`sorted`: the updates are listed in a fixed order and sorted by bin, which keeps that order within each. A bin's
values are then a row of a ragged reduction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from soac.codegen.generators.updates import Updates, run_element
from soac.codegen.host.env import HostEnv, Stored
from soac.codegen.host.size import Size
from soac.codegen.host.temporaries import computed, size_atom, temporary
from soac.codegen.host.versions import Version, choose
from soac.codegen.imp import Exp, lit, select
from soac.codegen.kernel.atomics import Locking, atomic_update
from soac.codegen.kernel.bins import Bins, update_acc
from soac.codegen.kernel.builder import KernelAttrs, kernel
from soac.codegen.kernel.group import wave_reduce
from soac.codegen.kernel.loops import group_loop, thread_kernel
from soac.codegen.kernel.operators import optional
from soac.codegen.kernel.search import first_where_not
from soac.codegen.kernel.thread import locate, neutral, operator, place, places
from soac.codegen.values import Value
from soac.ir.errors import Location
from soac.ir.nodes import Accumulate, Hist, Map, Reduce, Scan, Sort
from soac.ir.types import I64, U32, Atom, Const, Scalar, Var
from soac.runtime import plan

_THREADS = 64
"""Few, so that each can have a few hundred bins."""
_SHARED_FOR_BINS = 96 * 1024
_MOST_GROUPS = 2048


def generate_in_order(
    host: HostEnv, exp: Hist | Accumulate, dests: Sequence[Stored], location: Location | None
) -> None:
    bins, size = host.count(dests[0].shape), sum(atomic.size for atomic in atomic_update(host.target, exp.op))
    room = min(_SHARED_FOR_BINS, host.target.shared_bytes - 16 * len(dests))
    private = Version("private", partial(_private, host, exp, dests, location), fits=bins * (size * _THREADS) <= room)
    choose(host, [private, Version("sorted", _Sorted(host, exp, dests, location, bins).plan)])


def _private(host: HostEnv, exp: Hist | Accumulate, dests: Sequence[Stored], location: Location | None) -> None:
    updates, bins, wave_size = Updates.of(host, exp, _THREADS), host.count(dests[0].shape), host.target.wave_size
    atomics, share = atomic_update(host.target, exp.op), (bins * (4 * _THREADS)).at_least(updates.tiling.tile)
    # A wave folds the groups' totals, and each of its lanes as many.
    each = host.let(updates.count.ceil_div(share * wave_size).at_most(_MOST_GROUPS // wave_size), "each")
    groups = each * wave_size
    totals = [host.allocate(bins * groups * atomic.size, "totals") for atomic in atomics]

    with kernel(host, "hist_private", KernelAttrs(groups, _THREADS), "Update each thread's own bins.", location) as k:
        c, width = k.constants, k.size(bins, "bins")
        tables = [(atomic, k.alloc_local(atomic.word, bins * (_THREADS * atomic.words), "bins")) for atomic in atomics]
        own = Bins(k, exp.op, tables, Locking(k.env.locks))
        with group_loop(k, width * _THREADS, "slot") as slot:
            own.store(slot, neutral(k, exp.op))

        def update(bin: Exp, value: Value) -> None:
            slot = k.let(bin * _THREADS + c.local_id, "slot")
            own.store(slot, k.lets(operator(k, exp.op)(own.load(slot), value), "combined"))

        updates.each(k, lambda _, index, value: update_acc(k, dests[0], index, value, update))
        k.barrier()
        with group_loop(k, width, "bin") as bin:
            present, *total = own.fold(_THREADS, lambda copy: bin * _THREADS + (copy + bin) % _THREADS)
            value = tuple(select(present, x, empty) for x, empty in zip(total, neutral(k, exp.op), strict=True))
            Bins.in_buffers(k, exp.op, atomics, totals).store(bin * c.group_count + c.group_id, k.lets(value))

    with kernel(host, "hist_merge", KernelAttrs(bins, wave_size), "Fold the groups' totals of each bin.") as k:
        c, combine, turns = k.constants, operator(k, exp.op), k.size(each, "each")
        posted = Bins.in_buffers(k, exp.op, atomics, totals)
        mine = posted.fold(turns, lambda turn: (c.group_id * turns + turn) * wave_size + c.lane)
        present, *total = wave_reduce(k, optional(k, combine), mine)
        with k.when(c.lane.eq(0) & present):
            targets = places(k, dests, c.group_id)
            k.set_all(targets, combine(targets, tuple(total)))


@dataclass(frozen=True, slots=True)
class _Sorted:
    host: HostEnv
    exp: Hist | Accumulate
    dests: Sequence[Stored]
    location: Location | None
    bins: Size

    def plan(self) -> None:
        self.host.branch(self.bins <= 2**32 - 1, partial(self._by_keys, U32), partial(self._by_keys, I64))

    def _by_keys(self, key: Scalar) -> None:
        host, b, exp = self.host, self.host.builder, self.exp
        count, listed = self._list_given(exp, key) if isinstance(exp, Accumulate) else self._list_elements(key)
        keys, *values = computed(
            host, Sort((count,), b.indexed(1, lambda i: [b.index(x, i) for x in listed])), "sorted"
        )
        starts = self._starts(keys, count)

        def total(bin: Var) -> Sequence[Atom]:
            first = b.index(starts, bin)
            size = b.apply("subtract", b.index(starts, b.apply("add", bin, Const(1, I64))), first)
            row = b.indexed(1, lambda j: [b.index(x, at) for at in [b.apply("add", first, j)] for x in values])
            return b.emit(Reduce((size,), row, exp.op))

        by_bin = Map((size_atom(host, self.bins),), b.indexed(1, total))
        totals = [host.stored[x] for x in computed(host, by_bin, "totals")]
        with thread_kernel(host, "hist_merge", self.bins, "Combine each bin's total into the result.") as (k, bin):
            (first,), (end,) = (place(k, host.stored[starts], at) for at in (bin, bin + 1))
            with k.when(first < end):
                targets = places(k, self.dests, bin)
                k.set_all(targets, operator(k, exp.op)(targets, places(k, totals, bin)))

    def _list_elements(self, key: Scalar) -> tuple[Atom, list[Var]]:
        """How many updates there are, and arrays of their bins and values. Any outside get a bin past the last."""
        host, updates = self.host, Updates.of(self.host, self.exp, 256)
        listed = self._room_for(count := size_atom(host, updates.count), key)
        attrs = KernelAttrs.for_level(updates.count, Size(updates.tiling.tile), updates.tiling.threads)
        with kernel(host, "hist_list", attrs, "List the updates.", self.location) as k:

            def note(element: Exp, index: Value, value: Value) -> None:
                inside, bin, _ = locate(k, self.dests[0], index)
                bin = select(inside, bin, k.size(self.bins, "bins"))
                k.set_all(places(k, [host.stored[x] for x in listed], element), (bin.to(key), *value))

            updates.each(k, note)
        return count, listed

    def _list_given(self, exp: Accumulate, key: Scalar) -> tuple[Atom, list[Var]]:
        """The same for an accumulator. Its body runs twice, first to count; the host waits for the sum."""
        host, b, elements = self.host, self.host.builder, self.host.count(exp.shape)
        counts = temporary(host, I64, slots := size_atom(host, elements + 1), "counts")
        with thread_kernel(host, "hist_count", elements + 1, "Count each element's updates.") as (k, element):
            given = k.variable(lit(0), "given")
            with k.when(element < k.size(elements, "elements")):
                tally = partial(update_acc, k, self.dests[0], update=lambda *_: k.set(given, given + 1))
                run_element(k, exp, element, tally)
            k.set_all(place(k, host.stored[counts], element), [given])

        add = b.monoid([Const(0, I64)], lambda *xs: [b.apply("add", *xs)])
        scan = Scan((slots,), b.indexed(1, lambda i: [b.index(counts, i)]), add, b.plain_post(add), exclusive=True)
        (firsts,) = computed(host, scan, "firsts")
        total = host.allocate_for(Const(0, I64))
        host.lower(b.body(lambda: [b.index(firsts, size_atom(host, elements))]), [total])
        host.steps.append(plan.Read(name := host.names.fresh("updates"), total.buffer, I64))

        listed = self._room_for(count := size_atom(host, Size(name)), key)
        with thread_kernel(host, "hist_list", elements, "List the updates.") as (k, element):
            at = k.variable(place(k, host.stored[firsts], element)[0], "at")

            def note(bin: Exp, value: Value) -> None:
                k.set_all(places(k, [host.stored[x] for x in listed], at), (bin.to(key), *value))
                k.set(at, at + 1)

            run_element(k, exp, element, partial(update_acc, k, self.dests[0], update=note))
        return count, listed

    def _starts(self, keys: Var, count: Atom) -> Var:
        host = self.host
        starts = temporary(host, I64, size_atom(host, self.bins + 1), "starts")
        with thread_kernel(host, "hist_search", self.bins + 1, "Find where each bin's values start.") as (k, bin):
            end = k.size(Size(host.term(count)), "count")
            start = first_where_not(k, lambda at: place(k, host.stored[keys], at)[0].to(I64) < bin, lit(0), end)
            k.set_all(place(k, host.stored[starts], bin), [start])
        return starts

    def _room_for(self, count: Atom, key: Scalar) -> list[Var]:
        return [temporary(self.host, type, count, "listed") for type in (key, *(x.element for x in self.dests))]
