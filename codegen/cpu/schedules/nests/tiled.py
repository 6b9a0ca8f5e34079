"""Reductions of each row whose operands lie side by side from one row to the next, in tiles.

A task takes a tile of the results, and keeps its totals in the cache. It goes down the reduction a slab at a time. For
each vector of the tile's columns it folds a slab in registers, and combines that with the totals so far.

- `tiled`, for nests like a matrix product. What the tile's rows share is packed, and each vector of it that is loaded
  serves several rows.
- `columns`, for nests like the sums of a matrix's columns. A tile is wide and a slab is thin, so memory is read as a
  few long streams.

If tiles are few or the reduction is very long, it is cut into pieces, whose totals a second launch folds.
"""

from collections.abc import Sequence
from functools import partial, reduce
from operator import and_, mul

from soac.codegen.cpu.schedules.grid import Grid
from soac.codegen.cpu.schedules.nests.pieces import finish_rows, totals_of
from soac.codegen.cpu.schedules.nests.tile import Tile, Tiling
from soac.codegen.cpu.schedules.sizing import fitting, lanes_for, share_of
from soac.codegen.cpu.schedules.walks import Walk, walks
from soac.codegen.cpu.task import CpuHost, tasks
from soac.codegen.host.env import Stored
from soac.codegen.host.motion import STILL, Motion, magnitude
from soac.codegen.host.size import Size
from soac.codegen.host.versions import Version, threshold
from soac.codegen.imp import op, smaller
from soac.codegen.kernel.elements import Elements
from soac.codegen.values import fields
from soac.compiler.cost import cost
from soac.compiler.flatten import Segmented
from soac.ir.errors import Location
from soac.ir.nodes import Body, Index, Lambda, Loop, Reduce, Soac
from soac.ir.traverse import contains, walk
from soac.ir.types import Scalar, element_of, shape_of

_PACKED_BYTES, _TOTALS_BYTES = 32 * 1024, 8 * 1024
_THIN_SLAB, _THICKEST_SLAB, _MOST_SLABS = 8, 128, 256
"""They bound how many floats are added one after another."""
_MOST_ROWS, _MOST_CODE = 12, 100
_ENOUGH_TASKS = 32


def tiled_versions(
    host: CpuHost, nest: Segmented, results: Sequence[Stored], location: Location | None
) -> list[Version]:
    outer, fold = nest.outer, nest.fold
    flat = Lambda((*outer.body.params, *fold.body.params), Body((*nest.before, *fold.body.body.stms), ()))
    simple = isinstance(fold, Reduce) and len(fold.shape) == 1 and not any(map(shape_of, nest.stm.targets))
    if not simple or contains(flat.body.stms, Soac, Loop):
        return []
    sideways, down = (Motion(host, flat.body.stms, x) for x in flat.params[-2:])
    reads = {x for stm in walk(fold.body.body.stms) if isinstance(x := stm.exp, Index)}
    heavy = {x for x in reads if sideways.moves(*x.indices) and down.moves(*x.indices)}
    steady = [x for x in walks(host, Elements.of(host, flat, (*outer.shape, *fold.shape))) if x.read in heavy]
    shared = [x for x in steady if len(outer.shape) > 1 and x.strides[-3] == STILL]
    strides = [sideways.stride(x) for x in heavy.difference(x.read for x in shared)]
    adjacent = reduce(and_, (Size(False) if x is None else magnitude(x) <= 1 for x in strides), Size(True))
    *_, height, width, depth = Size(1), *(Size(host.term(x)) for x in (*outer.shape, *fold.shape))
    plan, most = partial(_versions, host, nest, results, location), host.processor.vector_registers // 8

    versions: list[Version] = []
    for name, registers in (("tiled", most), ("tiled_narrow", 1)) if shared else ():
        tiling = _in_registers(host, nest, shared, registers)
        wide = Size(tiling.lanes * 3 // 4 if registers > 1 else tiling.lanes // 2) <= width
        versions += plan(name, tiling, adjacent & wide & (Size(threshold(host, "tiled_height", 4)) <= height))
    if heavy and not shared and adjacent.known != 0:
        lanes = lanes_for(host, [outer.body], most)
        tiling = Tiling(lanes, 1, _THIN_SLAB, 1, fitting(_TOTALS_BYTES, _types(nest), lanes), streamed=steady)
        sliding = any((step := down.stride(x)) is not None and step.known in (1, -1) for x in heavy)
        deep = Size(threshold(host, "columns_depth", 2 * _THIN_SLAB)) <= depth
        versions += plan("columns", tiling, adjacent & deep & Size(not sliding))
    return versions


def _types(nest: Segmented) -> tuple[Scalar, ...]:
    return fields(*map(element_of, nest.fold.op.neutral))


def _in_registers(host: CpuHost, nest: Segmented, shared: Sequence[Walk], registers: int) -> Tiling:
    fold, processor = nest.fold, host.processor
    lanes = lanes_for(host, [fold.body, fold.op.combine], registers)
    loaded = fields(*(element_of(x.read.array) for x in shared))
    totals, operands = (sum(-(-lanes * x.size // processor.vector_bytes) for x in xs) for xs in (_types(nest), loaded))
    price = cost(fold.body.body.stms) + cost(fold.op.combine.body.stms)
    rows = max(1, min((processor.vector_registers - operands - 2) // totals, _MOST_ROWS, _MOST_CODE // price))
    slab = min(_THICKEST_SLAB, fitting(_PACKED_BYTES // lanes, loaded, _THIN_SLAB))
    return Tiling(lanes, rows, slab, 192 // rows * rows, 2 * lanes, packed=shared)


def _versions(
    host: CpuHost,
    nest: Segmented,
    results: Sequence[Stored],
    location: Location | None,
    name: str,
    tiling: Tiling,
    suits: Size,
) -> list[Version]:
    """With the reduction in pieces, and whole."""
    extents = [Size(host.term(x)) for x in (*nest.fold.shape, *nest.outer.shape)]
    depth, *outer = extents
    sides = [*[Size(1)] * len(outer), Size(tiling.height), Size(tiling.width)][-len(outer) :]
    tiles = reduce(mul, map(Size.ceil_div, outer, sides)).at_least(1)
    price = cost(nest.fold.body.body.stms) + cost(nest.fold.op.combine.body.stms) + 1
    area = host.let(reduce(mul, map(Size.at_most, outer, sides)).at_least(tiling.lanes) * price, "area")
    piece = depth.ceil_div(Size(_ENOUGH_TASKS).ceil_div(tiles)).at_least(share_of(area)).at_least(32 * tiling.slab)
    piece = host.let(piece.at_most(_MOST_SLABS * tiling.slab), "piece")

    def launch(length: Size, finished: bool) -> None:
        grid = Grid.of(host, [depth.at_least(int(finished)), *outer], [length, *sides])
        totals = [] if finished else totals_of(host, nest, grid.counts[0])
        each = host.let(share_of(area * length.at_most(depth)), "each")
        with (
            tasks(host, "nest", grid.count.ceil_div(each), tiling.lanes, "Reduce in tiles.", location) as k,
            grid.blocks(k, each) as ((begin, *corner), (size, *actual)),
        ):
            tile = Tile(k, nest, tiling, corner, actual)
            tile.fold(begin, k.let(smaller(begin + size, k.size(depth, "depth")), "end"))
            if finished:
                tile.finish(results)
            else:
                tile.store([host.stored[x] for x in totals], op("quotient", begin, k.size(length, "length")))
        if not finished:
            finish_rows(host, nest, totals, results, location)

    return [
        Version(f"{name}_groups", partial(launch, piece, False), suits & (piece + 1 <= depth)),
        Version(name, partial(launch, depth.at_least(1), True), suits),
    ]
