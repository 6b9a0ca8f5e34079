"""Block and register tiling, for nests like a matrix product or an n-body sum, with any body and operator.

A group takes a tile of the results, and each thread keeps several totals in registers. Step by step along the reduced
axis, the group fills its panels in shared memory, and each thread combines its entries of one with its entries of the
other. Every total is a plain left fold. Threads beyond the edge repeat the last row, so the operator sees no padding.

A thread's results are a group's width apart, for stores to coalesce. Its entries of a panel lie together, as vectors.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from operator import and_, mul

from soac.codegen.generators.nests.panels import Panel, Tileable
from soac.codegen.generators.nests.rounds import in_registers, move_vector
from soac.codegen.generators.tiling import MOST_CODE, VECTOR_BYTES
from soac.codegen.host.env import HostEnv
from soac.codegen.host.nests import Nest
from soac.codegen.host.size import Size
from soac.codegen.host.versions import Version, threshold
from soac.codegen.imp import Exp, lit, op, select, smaller
from soac.codegen.kernel.builder import Kernel, KernelAttrs, kernel
from soac.codegen.kernel.checks import NotedChecks
from soac.codegen.kernel.loops import group_cover_space, is_active, unflatten, write_thread_result
from soac.codegen.kernel.places import Place, row_at
from soac.codegen.kernel.sequential import summed_fields
from soac.codegen.kernel.thread import Thread
from soac.codegen.values import Value, fields, split
from soac.compiler.cost import cost
from soac.ir.nodes import Apply
from soac.ir.types import BOOL, F32, F64, Atom, element_of

_THREADS = 256
_SECTOR = 8
"""So many 32-bit values fill a sector."""
_IN_A_ROW = 256
"""A sum of floats adds so many values into a subtotal, to keep its error small."""


@dataclass(frozen=True, slots=True)
class _Shape:
    """Along each of the tile's axes there are `threads` threads, each with `own` results. A panel is `depth` deep."""

    axes: int
    own: int
    depth: int
    subtotals: bool

    @property
    def threads(self) -> int:
        return _THREADS if self.axes == 1 else 16

    @property
    def side(self) -> int:
        return self.threads * self.own

    @property
    def slots(self) -> int:
        return int(self.own**self.axes)


def tiled(host: HostEnv, nest: Nest) -> list[Version]:
    """The version, if the nest is of this kind. It has small tiles and, where registers allow, large ones."""
    if not (found := Tileable.of(nest)):
        return []
    kept = _bytes([*found.fold.op.neutral, *found.held])
    staged = _bytes([x for panel in found.panels for x in panel.values])
    price = cost([*found.core.body.stms, *found.fold.op.combine.body.stms, *found.finish.body.stms])
    if found.axes == 1:
        small, large = _Shape(1, 1, _THREADS, True), _Shape(1, 2, _THREADS, True)
        has_room = kept <= 64
    else:
        small = _Shape(2, 4 if kept <= 12 and 16 * price <= MOST_CODE else 2, 16, True)
        large, has_room = _Shape(2, 8, 16, False), kept <= 4 and staged <= 16 and 64 * price <= MOST_CODE // 2
    if staged * small.depth * (1 if found.axes == 1 else small.side + 4) > host.target.static_shared_bytes * 7 // 8:
        return []

    length, sides = host.count(found.fold.shape), [Size(host.term(x)) for x in nest.exp.shape[-found.axes :]]
    enough = Size(threshold(host, "enough_tiles", 256))
    few, many = (reduce(mul, _grid(host, nest, shape)) for shape in (small, large))
    broad = reduce(and_, (Size(small.side * 3 // 8) <= side for side in sides))
    # With few tiles, a long reduction is better shared out.
    busy = (enough <= few) | (length <= few * 1024 if found.axes == 2 else Size(False))
    short = Size(True) if large.subtotals else length <= threshold(host, "large_tile_length", 8192)
    larger = Size(has_room) & (enough * (4 if found.axes == 1 else 1) <= many * 2) & short
    plan = partial(host.branch, larger, *(partial(_launch, host, nest, found, shape) for shape in (large, small)))
    return [Version("tiled", plan, broad & busy & (Size(4) <= length), Size(1) <= length)]


def _grid(host: HostEnv, nest: Nest, shape: _Shape) -> list[Size]:
    extents = [Size(host.term(x)) for x in nest.exp.shape]
    return [*extents[: -shape.axes], *(x.ceil_div(shape.side) for x in extents[-shape.axes :])]


def _bytes(values: Sequence[Atom]) -> int:
    return sum(element_of(x).size for x in values)


def _launch(host: HostEnv, nest: Nest, found: Tileable, shape: _Shape) -> None:
    grid = [host.let(x, "tiles") for x in _grid(host, nest, shape)]
    summary = f"Reduce in tiles of {' by '.join([str(shape.side)] * shape.axes)}."
    with (
        kernel(host, "nest_tiled", KernelAttrs(reduce(mul, grid), _THREADS), summary, nest.location) as k,
        k.checking(nest.exp.body.body.stms) as checks,
    ):
        tile = _Tile(k, checks, nest, found, shape, unflatten(k, k.constants.group_id, grid))
        length = tile.thread[found.fold.shape[0]][0]
        with k.count(0, length, shape.depth, "first") as first:
            for panel in found.panels:
                tile.fill(panel, first, length)
            checks.report()
            k.barrier()
            tile.consume(first, length)
            k.barrier()
            if shape.subtotals:
                with k.when((first % _IN_A_ROW).eq(0)):
                    tile.carry()
        tile.finish()


class _Tile:
    def __init__(
        self, k: Kernel, checks: NotedChecks, nest: Nest, found: Tileable, shape: _Shape, position: Sequence[Exp]
    ) -> None:
        self.k, self.nest, self.found, self.shape, self.thread = k, nest, found, shape, Thread(k, checks)
        self.extents, thread = self.thread.all(nest.exp.shape), k.constants.local_id
        self.batch = k.lets(position[: -shape.axes], "batch")
        self.corner = k.lets([x * shape.side for x in position[-shape.axes :]], "corner")
        self.seat = k.lets([thread // shape.threads, thread % shape.threads][-shape.axes :], "seat")
        self.stages = {x: self._stage(panel, x) for panel in found.panels for x in panel.values}
        self.totals = [in_registers(k, element_of(x), shape.slots, "total") for x in found.fold.op.neutral]
        self.held = [in_registers(k, element_of(x), shape.slots, x.name) for x in found.held]
        with self._slots() as (slot, index):
            k.set_all(row_at([*self.totals, *self.held], slot), self.thread.call(found.start, self._at(index, lit(0))))

        total = k.variables(row_at(self.totals, 0), "total")
        self.sums = [total.index(x) for x in summed_fields(found.fold.op, total)]
        """The positions of the fields that are sums of floats."""
        self.high = {j: k.registers(total[j].type, shape.slots, "subtotal") for j in self.sums if shape.subtotals}
        with k.unrolled(0, shape.slots) as slot:
            for memory in self.high.values():
                k.set(memory[slot], -0.0)

    def _run(self, panel: Panel) -> int:
        """How many of a thread's entries are one vector."""
        widest = max((element_of(x).size for x in panel.values), default=VECTOR_BYTES)
        return min(self.shape.own, VECTOR_BYTES // widest)

    def _pitch(self, panel: Panel) -> int:
        """With one vector of padding, neighbours along `k` lie in different banks."""
        return 1 if panel.axis is None else self.shape.side + self._run(panel)

    def _stage(self, panel: Panel, x: Atom) -> Place:
        types = fields(element_of(x))
        return Place(
            self.k.alloc_local(types[0], self.shape.depth * self._pitch(panel) * len(types), "panel"), element_of(x)
        )

    def _owned(self, slot: Exp) -> list[Exp]:
        """Which of the thread's results a slot is, along each axis."""
        return [slot // self.shape.own, slot % self.shape.own][-self.shape.axes :]

    @contextmanager
    def _slots(self) -> Iterator[tuple[Exp, list[Exp]]]:
        with self.k.unrolled(0, self.shape.slots, "slot") as slot:
            parts = zip(self.corner, self._owned(slot), self.seat, strict=True)
            yield slot, [corner + own * self.shape.threads + seat for corner, own, seat in parts]

    def _at(self, index: Sequence[Exp], step: Exp) -> list[Value]:
        """The arguments for the element nearest to an index along the tile's axes."""
        inside = (smaller(i, extent - 1) for i, extent in zip(index, self.extents[-len(index) :], strict=True))
        return [(i,) for i in (*self.batch, *inside, step)]

    def fill(self, panel: Panel, first: Exp, length: Exp) -> None:
        k, shape, index = self.k, self.shape, list(self.corner)
        width = 1 if panel.axis is None else shape.side
        with group_cover_space(k, shape.depth * width, Size(width)) as (step, entry):
            if panel.axis is not None:
                flat, run = k.let(step * shape.side + entry, "flat"), self._run(panel)
                lengthwise = k.size(panel.lengthwise, "lengthwise", BOOL)
                step = k.let(
                    select(lengthwise, flat // (_SECTOR * shape.side) * _SECTOR + flat % _SECTOR, step), "step"
                )
                entry = k.let(select(lengthwise, flat // _SECTOR % shape.side, entry), "entry")
                own = entry // (shape.threads * run) * run + entry % run
                index[panel.axis] += own * shape.threads + entry // run % shape.threads
            values = self.thread.call(panel.function, self._at(index, smaller(first + step, length - 1)))
            k.set_all(row_at([self.stages[x] for x in panel.values], step * self._pitch(panel) + entry), values)

    def consume(self, first: Exp, length: Exp) -> None:
        k, depth = self.k, self.shape.depth
        price = self.shape.slots * cost([*self.found.core.body.stms, *self.found.fold.op.combine.body.stms])
        together = 1 << max(min(MOST_CODE // 2 // max(price, 1), 8), 1).bit_length() - 1
        whole = k.let(smaller(length - first, depth) // together * together, "whole")
        with k.count(0, whole, together, "step") as step, k.unrolled(0, together) as j:
            self._step(first, step + j)
        if together > 1:
            with k.count(whole, smaller(length - first, depth), hint="step") as step:
                self._step(first, step)

    def _step(self, first: Exp, step: Exp) -> None:
        k, found = self.k, self.found
        entries = {x: self._entries(panel, self.stages[x], step) for panel in found.panels for x in panel.values}
        with self._slots() as (slot, index):
            own = {None: lit(0), **dict(enumerate(self._owned(slot)))}
            shared = (entries[x][own[panel.axis]] for panel in found.panels for x in panel.values)
            operand = self.thread.call(
                found.core, [*self._at(index, first + step), *(x[slot] for x in self.held), *shared]
            )
            total = row_at(self.totals, slot)
            k.set_all(total, self._fused(total) or self.thread.combine(found.fold.op, total, operand))

    def _entries(self, panel: Panel, stage: Place, step: Exp) -> Place:
        """This thread's entries at one step, in registers."""
        k, run, count = self.k, *((1, 1) if panel.axis is None else (self._run(panel), self.shape.own))
        entries, seat = (
            in_registers(k, stage.element, count, "entries"),
            0 if panel.axis is None else self.seat[panel.axis],
        )
        with k.unrolled(0, count // run) as j:
            move_vector(
                k,
                "load",
                entries[j * run],
                stage[step * self._pitch(panel) + (j * self.shape.threads + seat) * run],
                run,
            )
        return entries

    def _fused(self, total: Value) -> Value:
        """A sum of products takes each in one instruction. Only the sum's rounding can tell, and that is left open."""
        products = {stm.targets: stm.exp for stm in self.found.core.body.stms}
        match products.get(self.found.core.body.results):
            case Apply("multiply", factors) if self.sums == [0] and factors[0].type in (F32, F64):
                return (op("fma", *self.thread.all(factors), *total),)
        return ()

    def carry(self) -> None:
        with self.k.unrolled(0, self.shape.slots, "slot") as slot:
            for j, high in self.high.items():
                low = row_at(self.totals, slot)[j]
                self.k.set_all((high[slot], low), (high[slot] + low, lit(-0.0, low.type)))

    def finish(self) -> None:
        k, types = self.k, [x.element for x in self.totals]
        with self._slots() as (slot, index), k.when(is_active(index, self.extents[-len(index) :])):
            total = [self.high[j][slot] + x if j in self.high else x for j, x in enumerate(row_at(self.totals, slot))]
            index = [*self.batch, *k.lets(index, "index")]
            results = self.thread.call(self.found.finish, [*((i,) for i in index), *split(total, types)])
            write_thread_result(k, self.nest.results, index, results)
