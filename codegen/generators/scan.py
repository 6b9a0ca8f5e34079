"""Scan, in one pass with decoupled look-back (Merrill and Garland, 2016).

A group draws its tile's number from a counter, so every earlier tile has started and will finish. It folds the tile
and posts that total. One wave then looks back over a wave's width of tiles at a time, until it meets one that has
posted its whole prefix. The group posts its own prefix, and scans the tile from there.

A reverse scan takes tiles, waves, lanes and registers from the far end, with the operands swapped. Its tiles keep
their places in memory, and so their alignment; the partial one comes first.
"""

from collections.abc import Sequence

from soac.codegen.generators.stage import Chunk, stage
from soac.codegen.generators.sweep import Piece, Stream, sweep
from soac.codegen.generators.tiling import Tiling, staged_tiling
from soac.codegen.host.env import HostEnv, Stored
from soac.codegen.imp import FALSE, TRUE, Exp, ceil_div, larger, lit, op, smaller
from soac.codegen.kernel.board import Board
from soac.codegen.kernel.builder import Kernel, KernelAttrs, kernel
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.group import group_scan, wave_reduce
from soac.codegen.kernel.operators import Combine, Fold, flipped
from soac.codegen.kernel.thread import neutral, operator
from soac.codegen.values import Value, fields
from soac.ir.errors import Location
from soac.ir.nodes import Scan
from soac.ir.types import I32, U32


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

        running = k.variables(_tile_prefix(k, board, combine, tile, scanned.total, neutral(k, exp.op)), "running")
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


def _tile_prefix(k: Kernel, board: Board, combine: Combine, tile: Exp, total: Value, neutral: Value) -> Value:
    """The fold of all earlier tiles, in every thread. On the board, the flag says that a slot holds a whole prefix."""
    c, shared = k.constants, [k.alloc_local(type, 1, "prefix")[0] for type in board.types]
    with k.when(c.wave.eq(0)):
        prefix = k.variables(neutral, "prefix")
        with k.when(tile > 0):
            with k.when(c.lane.eq(0)):
                board.post(tile, FALSE, total)
            k.set_all(prefix, _look_back(k, board, combine, tile))
        with k.when(c.lane.eq(0)):
            board.post(tile, TRUE, combine(prefix, total))
            k.set_all(shared, prefix)
    k.barrier()
    return tuple(shared)


def _look_back(k: Kernel, board: Board, combine: Combine, tile: Exp) -> Value:
    """The same fold, in lane 0."""
    lane = k.constants.lane
    k.comment("Look back: lane 0 at the nearest tile, and each further lane at an earlier one.")
    nearest, found = k.variable(tile - 1, "nearest"), Fold(k, flipped(combine), board.types, "found")
    with k.loop():
        with k.loop():
            notice = board.look(k.let(larger(nearest - lane, 0), "slot"))
            prefixes = k.effect("ballot", U32, notice.ready & notice.flag, hint="prefixes")
            needed = k.let(prefixes ^ (prefixes - 1), "needed")
            k.break_if((k.effect("ballot", U32, ~notice.ready, hint="missing") & needed).eq(0))
            k.do("pause")
        window = wave_reduce(k, flipped(combine), notice.value, k.let(op("popcount", needed).to(I32), "lanes"))
        found.add(window, lane.eq(0))
        k.break_if(prefixes.ne(0))
        k.set(nearest, nearest - k.constants.wave_size)
    return found.value[1:]
