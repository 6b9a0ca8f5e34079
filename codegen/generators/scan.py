"""Scan, in one pass with decoupled look-back.

A group draws its tile's number from a counter, so every earlier tile has started and will finish. It folds the tile,
looks back for the fold of all earlier ones, and scans the tile from there.

A reverse scan takes tiles, waves, lanes and registers from the far end, with the operands swapped. Its tiles keep
their places in memory, and so their alignment; the partial one comes first.
"""

from collections.abc import Sequence

from soac.codegen.generators.look_back import tile_prefix
from soac.codegen.generators.stage import Chunk, stage
from soac.codegen.generators.sweep import Piece, Stream, sweep
from soac.codegen.generators.tiling import Tiling, staged_tiling
from soac.codegen.host.env import HostEnv, Stored
from soac.codegen.imp import Exp, ceil_div, larger, lit, smaller
from soac.codegen.kernel.board import Board
from soac.codegen.kernel.builder import Kernel, KernelAttrs, kernel
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.group import group_scan
from soac.codegen.kernel.operators import flipped
from soac.codegen.kernel.thread import neutral, operator
from soac.codegen.values import fields
from soac.ir.errors import Location
from soac.ir.nodes import Scan
from soac.ir.spans import is_whole
from soac.ir.types import I32


def generate_scan(host: HostEnv, exp: Scan, outputs: Sequence[Stored], location: Location | None) -> None:
    count, width = host.count(exp.shape), len(exp.op.neutral)
    before, after = Elements.of(host, exp.body, exp.shape), Elements.of(host, exp.post, exp.shape)
    tiling = staged_tiling(host, [before, after], before.result_types, after.result_types)
    tiles = host.let(count.ceil_div(tiling.tile), "tiles")
    summary = f"Scan in one pass, {tiling.items} elements in each thread."

    with kernel(host, "scan", KernelAttrs(tiles, tiling.threads), summary, location) as k:
        thread, board = k.constants.local_id, Board(k, fields(*before.result_types[:width]), tiles)
        combine = flipped(operator(k, exp.op)) if exp.reverse else operator(k, exp.op)
        tile = k.let(k.take_ticket(), "tile")
        piece, filled = _locate(k, tiling, tile, k.size(count, "count"), exp.reverse)
        mine = k.let(filled - thread * tiling.items, "mine")

        stages = [stage(k, tiling, type) for type in before.result_types]
        sweep(k, tiling, piece, before, stages)
        chunk = Chunk(k, tiling, stages[:width], reverse=exp.reverse)
        threads = k.let(ceil_div(filled, tiling.items), "threads")
        scanned = group_scan(k, combine, chunk.fold(combine, mine), threads)

        prefix = tile_prefix(
            k, board, combine, tile, scanned.total, neutral(k, exp.op), exact=is_whole(*exp.op.neutral)
        )
        running = k.variables(prefix, "running")
        with k.when((thread > 0) & (mine > 0)):
            k.set_all(running, combine(running, scanned.exclusive))
        with k.unrolled(0, tiling.items) as j, k.when(j.to(I32) < mine):
            following = k.lets(combine(running, chunk[j]), "following")
            k.set_all(chunk[j], running if exp.exclusive else following)
            k.set_all(running, following)
        chunk.put_back()
        sweep(k, tiling, piece, after, [Stream.of(k, x, piece.start) for x in outputs], args=stages)


def _locate(k: Kernel, tiling: Tiling, tile: Exp, count: Exp, reverse: bool) -> tuple[Piece, Exp]:
    """This wave's piece, and how many elements the tile has."""
    c = k.constants
    first = k.let((c.group_count - 1 - tile if reverse else tile) * tiling.tile, "first")
    filled = k.let(smaller(count - first, tiling.tile).to(I32), "filled")
    if not reverse:
        return Piece.at(k, tiling, first + c.wave * tiling.piece, count), filled
    offset = k.let(filled - (c.wave + 1) * tiling.piece, "offset")
    return Piece(
        k.let(first + offset, "start"), larger(0 - offset, 0), lit(tiling.piece), filled.eq(tiling.tile)
    ), filled
