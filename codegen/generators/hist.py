"""Histograms and accumulators, by atomic updates. The host picks a version at each call, and only that is compiled.

`shared`: each group keeps copies of the bins, interleaved so that lanes which use different copies use different
banks, and adds them to the global bins at its end. Bins that do not fit take a few passes over the input.

`global`: groups share as many copies of the bins as stay in the cache, and a last kernel combines them.

Where an update is dear, a thread first combines neighbours that fall in one bin: sorted input and a few hot bins would
otherwise serialise.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from soac.codegen.generators.hist_in_order import generate_in_order
from soac.codegen.generators.updates import Updates, gathering
from soac.codegen.host.env import HostEnv, Stored
from soac.codegen.host.size import Size
from soac.codegen.host.updates import gives_rows, ignores_order
from soac.codegen.host.versions import Version, choose
from soac.codegen.imp import TRUE, Exp, larger, smaller
from soac.codegen.kernel.atomics import Atomic, AtomicLocking, AtomicPrim, Locking, atomic_update
from soac.codegen.kernel.bins import Bins, update_acc
from soac.codegen.kernel.builder import Kernel, KernelAttrs, kernel
from soac.codegen.kernel.env import Locks
from soac.codegen.kernel.loops import group_loop, thread_kernel
from soac.codegen.kernel.thread import neutral, operator, places
from soac.codegen.values import Value
from soac.ir.errors import Location
from soac.ir.nodes import Accumulate, Hist
from soac.ir.types import I32, I64, U32, U64, Const
from soac.runtime import plan

_MOST_PASSES = {"prim": 3, "cas": 4, "lock": 6}
"""A pass reads the input again. That is worth more where global updates are slower."""
_SHARED_FOR_BINS = 96 * 1024
_SHARED_FOR_COPIES = 48 * 1024
_SHARED_LOCKS = 1024
_FEW_BINS = 4096
_MOST_GLOBAL_COPIES = 32


def generate_hist(host: HostEnv, exp: Hist | Accumulate, dests: Sequence[Stored], location: Location | None) -> None:
    if host.deterministic and not ignores_order(exp.op):
        generate_in_order(host, exp, dests, location)
        return
    count, bins = host.count(exp.shape), host.count(dests[0].shape)
    atomics = atomic_update(host.target, exp.op)
    hist = _Histogram(host, exp, dests, location, count, bins, atomics, [host.names.fresh("table") for _ in atomics])

    local = atomic_update(host.target, exp.op, _counting_fields(exp))
    room = min(_SHARED_FOR_BINS, host.target.shared_bytes - 4 * _SHARED_LOCKS - 16 * len(local))
    capacity = max(room // sum(atomic.size for atomic in local), 0)
    passes = max(_MOST_PASSES[atomic.name] for atomic in local) if isinstance(exp, Hist) else 1
    # Each group clears and flushes all its bins, which few elements would not repay.
    suits = (bins <= capacity * passes) & ((bins <= _FEW_BINS) | (bins * 4 <= count))
    shared = Version("shared", lambda: hist.in_shared_memory(local, capacity), suits, Size(capacity > 0))
    choose(host, [shared, Version("global", hist.in_global_memory)])


def _counting_fields(exp: Hist | Accumulate) -> list[int]:
    """The integer fields that start at 0 and are given only 1. 64-bit adds in shared memory are emulated, and slow."""
    pairs = enumerate(zip(exp.op.neutral, exp.body.body.results[exp.rank :], strict=False))
    return [j for j, pair in pairs for type in (I64, U64) if pair == (Const(0, type), Const(1, type))]


@dataclass(frozen=True, slots=True)
class _Histogram:
    host: HostEnv
    exp: Hist | Accumulate
    dests: Sequence[Stored]
    location: Location | None
    count: Size
    bins: Size
    atomics: Sequence[Atomic]
    tables: Sequence[str]
    """The buffers that global updates go to: the destinations themselves if they can be, else scratch."""

    def in_global_memory(self) -> None:
        host, updates = self.host, Updates.of(self.host, self.exp, 256)
        cached = Size(plan.CacheBytes()) * 2 // 5 // (self.bins * sum(x.size for x in self.atomics)).at_least(1)
        copies = cached.at_most(self.count // (self.bins * 16).at_least(1)).at_most(_MOST_GLOBAL_COPIES)
        copies = host.let(copies.floor_power_of_two(), "copies")
        attrs = KernelAttrs.for_level(self.count, Size(updates.tiling.tile), updates.tiling.threads)
        summary = "Update bins in global memory."
        with self._global_tables(copies), kernel(host, "hist_global", attrs, summary, self.location) as k:
            copy = k.constants.group_id & (k.size(copies, "copies") - 1)
            base, bins = k.let(copy * k.size(self.bins, "bins"), "base"), self._global_bins(k)
            self._deliver(k, updates, lambda bin, value: bins.update(base + bin, value), dear=True)

    def in_shared_memory(self, atomics: Sequence[Atomic], capacity: int) -> None:
        host, updates = self.host, Updates.of(self.host, self.exp, 512)
        passes = host.let(self.bins.ceil_div(capacity).at_least(1), "passes")
        window = host.let(self.bins.ceil_div(passes).at_least(1), "window")
        fitting = Size(min(_SHARED_FOR_COPIES // sum(atomic.size for atomic in atomics), capacity)) // window
        # The lanes that take one row never meet in a bin, and with one copy they use different banks.
        together = Size(host.term(self.exp.shape[-1])).at_least(1) if gives_rows(self.exp) else Size(1)
        copies = host.let(fitting.at_most(Size(host.target.wave_size) // together).floor_power_of_two(), "copies")
        slots = host.let(window * copies, "slots")
        attrs = KernelAttrs.for_level(self.count, slots.at_least(updates.tiling.tile), updates.tiling.threads)
        summary = "Update copies of the bins in shared memory."

        with self._global_tables(Size(1)), kernel(host, "hist_shared", attrs, summary, self.location) as k:
            tables = [k.alloc_local(atomic.word, slots * atomic.words, "bins") for atomic in atomics]
            locking = Locking(Locks(k.alloc_local(U32, _SHARED_LOCKS, "locks"), 0, _SHARED_LOCKS))
            bins = Bins(k, self.exp.op, list(zip(atomics, tables, strict=True)), locking)
            if any(isinstance(atomic, AtomicLocking) for atomic in atomics):
                with group_loop(k, _SHARED_LOCKS) as lock:
                    k.set(locking.locks.memory[lock], locking.unlocked)
            width, spread = k.size(window, "window"), k.size(copies, "copies", I32)
            if passes.known == 1:
                self._pass(bins, updates, None, width, spread)
                return
            total = k.size(self.bins, "bins")
            # Several passes have one copy, so a thread clears only the bins that it flushed, and needs no barrier.
            # With no bins there is still a pass, in which the elements are checked.
            with k.count(0, larger(total, 1), width, "first") as first:
                self._pass(bins, updates, first, k.let(smaller(total - first, width), "width"), spread)

    def _pass(self, bins: Bins, updates: Updates, first: Exp | None, width: Exp, copies: Exp) -> None:
        """Handle the `width` bins from `first` on; with no `first`, those are all the bins."""
        k, empty = bins.k, neutral(bins.k, self.exp.op)
        with group_loop(k, width * copies, "slot") as slot:
            bins.store(slot, empty)
        k.barrier()
        copy = k.let(k.constants.lane & (copies - 1), "copy")

        def update(bin: Exp, value: Value) -> None:
            local = bin if first is None else k.let(bin - first, "local")
            with k.when(TRUE if first is None else local.to(U64) < width.to(U64)):
                bins.update(local.to(I32) * copies + copy, value)

        cheap = all(isinstance(atomic, AtomicPrim) and atomic.word in (I32, U32) for atomic, _ in bins.parts)
        self._deliver(k, updates, update, dear=not cheap)
        k.barrier()
        with group_loop(k, width, "bin") as bin:
            present, *total = bins.fold_neighbours(bin, copies)
            with k.when(present):
                self._global_bins(k).update(bin if first is None else first + bin, tuple(total))

    def _deliver(self, k: Kernel, updates: Updates, update: Callable[[Exp, Value], None], *, dear: bool) -> None:
        gather = dear and not gives_rows(self.exp)
        with gathering(k, self.exp.op, update) if gather else nullcontext(update) as put:
            updates.each(k, lambda _, index, value: update_acc(k, self.dests[0], index, value, put))

    @contextmanager
    def _global_tables(self, copies: Size) -> Iterator[None]:
        direct = self.host.let(Size(all(atomic.native for atomic in self.atomics)) & (copies <= 1), "direct")
        self.host.branch(direct, self._use_dests, lambda: self._make_tables(copies))
        yield
        self.host.branch(direct, lambda: None, lambda: self._merge_tables(copies))

    def _use_dests(self) -> None:
        for table, atomic in zip(self.tables, self.atomics, strict=True):
            self.host.steps.append(plan.Let(table, self.dests[atomic.positions[0]].buffer))

    def _make_tables(self, copies: Size) -> None:
        for table, atomic in zip(self.tables, self.atomics, strict=True):
            self.host.steps.append(plan.Allocate(table, (self.bins * copies * atomic.size).term))
        with thread_kernel(self.host, "hist_clear", self.bins * copies, "Fill the scratch bins.") as (k, slot):
            self._global_bins(k).store(slot, neutral(k, self.exp.op))

    def _merge_tables(self, copies: Size) -> None:
        with thread_kernel(self.host, "hist_merge", self.bins, "Combine the scratch bins into the result.") as (k, bin):
            targets, width = places(k, self.dests, bin), k.size(self.bins, "bins")
            present, *total = self._global_bins(k).fold(k.size(copies, "copies"), lambda copy: copy * width + bin)
            with k.when(present):
                k.set_all(targets, operator(k, self.exp.op)(targets, tuple(total)))

    def _global_bins(self, k: Kernel) -> Bins:
        return Bins.in_buffers(k, self.exp.op, self.atomics, self.tables)
