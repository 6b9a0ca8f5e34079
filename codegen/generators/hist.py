"""Histograms, in two versions. The host picks one at each call, and only that one is compiled.

In shared memory: each group keeps copies of the bins, interleaved so that lanes which use different copies use
different banks, and adds them to the global bins at its end. Bins that do not fit take a few passes over the input.

In global memory: groups share as many copies of the bins as stay in the cache, and a last kernel combines them.

Where an update is dear, a thread first combines neighbours that fall in one bin: sorted input and a few hot bins would
otherwise serialise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from soac.codegen.generators.sweep import each_piece, sweep
from soac.codegen.generators.tiling import Tiling, streaming_tiling
from soac.codegen.host.env import HostEnv, Stored
from soac.codegen.host.size import Size
from soac.codegen.imp import TRUE, Exp, lit, smaller
from soac.codegen.kernel.atomics import Atomic, AtomicLocking, AtomicPrim, Bins, Locking, atomic_update
from soac.codegen.kernel.builder import Kernel, KernelAttrs, kernel
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.loops import group_loop, thread_kernel
from soac.codegen.kernel.operators import Fold
from soac.codegen.kernel.packing import same_bits
from soac.codegen.kernel.thread import locate, neutral, operator, places
from soac.codegen.values import Value
from soac.ir.errors import Location
from soac.ir.nodes import Hist
from soac.ir.types import I32, I64, U32, U64, Const
from soac.runtime import plan

_MOST_PASSES = {"prim": 3, "cas": 4, "lock": 6}
"""A pass reads the input again. That is worth more where global updates are slower."""
_SHARED_FOR_BINS = 96 * 1024
_SHARED_FOR_COPIES = 48 * 1024
_SHARED_LOCKS = 1024
_FEW_BINS = 4096
_MOST_GLOBAL_COPIES = 32


def generate_hist(host: HostEnv, exp: Hist, dests: Sequence[Stored], location: Location | None) -> None:
    atomics = atomic_update(host.target, exp.op)
    tables = [host.names.fresh("table") for _ in atomics]
    count, bins = host.count(exp.shape), host.count(dests[0].shape)
    hist = _Histogram(host, exp, dests, location, count, bins, atomics, tables)

    local = atomic_update(host.target, exp.op, _counting_fields(exp))
    room = min(_SHARED_FOR_BINS, host.target.shared_bytes - 4 * _SHARED_LOCKS - 16 * len(local))
    capacity = max(room // sum(atomic.size for atomic in local), 0)
    in_shared = bins <= capacity * max(_MOST_PASSES[atomic.name] for atomic in local)
    # Each group clears and flushes all its bins, which few elements would not repay.
    in_shared = (
        host.let(in_shared & ((bins <= _FEW_BINS) | (bins * 4 <= count)), "in_shared") if capacity else Size(False)
    )

    cached = Size(plan.CacheBytes()) * 2 // 5 // (bins * sum(atomic.size for atomic in atomics)).at_least(1)
    copies = cached.at_most(count // (bins * 16).at_least(1)).at_most(_MOST_GLOBAL_COPIES) * ~in_shared
    copies = host.let(copies.floor_power_of_two(), "copies")
    direct = host.let(Size(all(atomic.native for atomic in atomics)) & (copies <= 1), "direct")

    host.branch(direct, hist.use_dests, lambda: hist.make_tables(copies))
    host.branch(in_shared, lambda: hist.in_shared_memory(local, capacity), lambda: hist.in_global_memory(copies))
    host.branch(direct, lambda: None, lambda: hist.merge_tables(copies))


def _counting_fields(exp: Hist) -> list[int]:
    """The integer fields that start at 0 and are given only 1. 64-bit adds in shared memory are emulated, and slow."""
    pairs = enumerate(zip(exp.op.neutral, exp.body.body.results[exp.rank :], strict=True))
    return [j for j, pair in pairs for type in (I64, U64) if pair == (Const(0, type), Const(1, type))]


@dataclass(frozen=True, slots=True)
class _Histogram:
    host: HostEnv
    exp: Hist
    dests: Sequence[Stored]
    location: Location | None
    count: Size
    bins: Size
    atomics: Sequence[Atomic]
    tables: Sequence[str]
    """The buffers that global updates go to: the destinations themselves if they can be, else scratch."""

    def use_dests(self) -> None:
        for table, atomic in zip(self.tables, self.atomics, strict=True):
            self.host.steps.append(plan.Let(table, self.dests[atomic.positions[0]].buffer))

    def make_tables(self, copies: Size) -> None:
        for table, atomic in zip(self.tables, self.atomics, strict=True):
            self.host.steps.append(plan.Allocate(table, (self.bins * copies * atomic.size).term))
        with thread_kernel(self.host, "hist_clear", self.bins * copies, "Fill the scratch bins.") as (k, slot):
            self._global_bins(k).store(slot, neutral(k, self.exp.op))

    def merge_tables(self, copies: Size) -> None:
        with thread_kernel(self.host, "hist_merge", self.bins, "Combine the scratch bins into the result.") as (k, bin):
            targets = places(k, self.dests, bin)
            width = k.size(self.bins, "bins")
            present, *total = self._fold_copies(
                self._global_bins(k), k.size(copies, "copies"), lambda c: c * width + bin
            )
            with k.when(present):
                k.set_all(targets, operator(k, self.exp.op)(targets, tuple(total)))

    def in_global_memory(self, copies: Size) -> None:
        elements, tiling = self._tiling(256)
        attrs = KernelAttrs(self.count.ceil_div(tiling.tile), tiling.threads, persistent=True)
        with kernel(self.host, "hist_global", attrs, "Update bins in global memory.", self.location) as k:
            copy = k.constants.group_id & (k.size(copies, "copies") - 1)
            base, bins = k.let(copy * k.size(self.bins, "bins"), "base"), self._global_bins(k)
            self._deliver(k, elements, tiling, lambda bin, value: bins.update(base + bin, value), gather=True)

    def in_shared_memory(self, atomics: Sequence[Atomic], capacity: int) -> None:
        host, (elements, tiling) = self.host, self._tiling(512)
        passes = host.let(self.bins.ceil_div(capacity).at_least(1), "passes")
        window = host.let(self.bins.ceil_div(passes).at_least(1), "window")
        fitting = Size(min(_SHARED_FOR_COPIES // sum(atomic.size for atomic in atomics), capacity)) // window
        copies = host.let(fitting.at_most(host.target.wave_size).floor_power_of_two(), "copies")
        slots = host.let(window * copies, "slots")
        attrs = KernelAttrs.for_level(self.count, slots.at_least(tiling.tile), tiling.threads)

        with kernel(host, "hist_shared", attrs, "Update copies of the bins in shared memory.", self.location) as k:
            tables = [k.alloc_local(atomic.word, slots * atomic.words, "bins") for atomic in atomics]
            locking = Locking(k.alloc_local(U32, _SHARED_LOCKS, "locks"), 0, _SHARED_LOCKS)
            bins = Bins(k, self.exp.op, list(zip(atomics, tables, strict=True)), locking)
            if any(isinstance(atomic, AtomicLocking) for atomic in atomics):
                with group_loop(k, _SHARED_LOCKS) as lock:
                    k.set(locking.locks[lock], locking.unlocked)
            width, spread = k.size(window, "window"), k.size(copies, "copies", I32)
            if passes.known == 1:
                self._pass(bins, elements, tiling, None, width, spread)
            else:
                with k.count(0, k.size(self.bins, "bins"), width, "first") as first:
                    self._pass(
                        bins,
                        elements,
                        tiling,
                        first,
                        k.let(smaller(k.size(self.bins, "bins") - first, width), "width"),
                        spread,
                    )
                    k.barrier()

    def _pass(self, bins: Bins, elements: Elements, tiling: Tiling, first: Exp | None, width: Exp, copies: Exp) -> None:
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
        self._deliver(k, elements, tiling, update, gather=not cheap)
        k.barrier()
        with group_loop(k, width, "bin") as bin:
            k.comment("Threads whose bins start in the same bank start at different copies.")
            row, mask = k.let(bin * copies, "row"), (copies - 1).to(I64)
            present, *total = self._fold_copies(bins, copies, lambda c: row + ((c + row // 32) & mask))
            with k.when(present):
                self._global_bins(k).update(bin if first is None else first + bin, tuple(total))

    def _deliver(
        self, k: Kernel, elements: Elements, tiling: Tiling, update: Callable[[Exp, Value], None], *, gather: bool
    ) -> None:
        """Call `update` for this thread's elements or, with `gather`, for each stretch of them in one bin."""
        last, held = k.variable(lit(-1), "last_bin"), k.variables(neutral(k, self.exp.op), "held")

        def flush() -> None:
            with k.when(last >= 0):
                update(last, held)

        def hold(bin: Exp, value: Value) -> None:
            with k.when(bin.eq(last)):
                k.set_all(held, operator(k, self.exp.op)(held, value))
            with k.otherwise():
                flush()
                k.set_all((last, *held), (bin, *value))

        def consume(_: Exp, results: Value) -> None:
            inside, bin, value = locate(k, self.dests[0], results)
            with k.when(inside):
                (hold if gather else update)(k.let(bin, "bin"), value)

        with each_piece(k, tiling, k.size(self.count, "count")) as piece:
            sweep(k, tiling, piece, elements, [None] * len(elements.result_types), consume=consume)
        if gather:
            flush()

    def _fold_copies(self, bins: Bins, copies: Exp, slot: Callable[[Exp], Exp]) -> Value:
        """The optional fold of one bin's copies. Those that still hold the neutral element are passed over."""
        k, empty = bins.k, neutral(bins.k, self.exp.op)
        total = Fold(k, operator(k, self.exp.op), [x.type for x in empty])
        with k.count(0, copies, hint="copy") as copy:
            value = bins.load(k.let(slot(copy), "slot"))
            total.add(value, k.let(~same_bits(value, empty), "touched"))
        return total.value

    def _tiling(self, threads: int) -> tuple[Elements, Tiling]:
        elements = Elements.of(self.host, self.exp.body, self.exp.shape)
        return elements, streaming_tiling(self.host, elements, [], threads)

    def _global_bins(self, k: Kernel) -> Bins:
        tables = [k.buffer(table, atomic.word) for table, atomic in zip(self.tables, self.atomics, strict=True)]
        return Bins(k, self.exp.op, list(zip(self.atomics, tables, strict=True)), Locking.in_global_memory(k))
