"""Find the fold of all earlier tiles while their groups are still running (Merrill and Garland, 2016).

A group posts its tile's total. One wave then looks back over a wave's width of tiles at a time, until it meets one that
has posted its whole prefix. Where that happens depends on timing, and so does the grouping of floats.

For the same bits on every run, the grouping is *anchored*. Tiles form bands of a wave's width. A tile's prefix is the
left fold of the earlier bands' totals, followed by the earlier tiles of its own band. Only a band's last tile posts a
prefix, and whichever of those a group meets, going on from there to the right gives that same left fold.
"""

from soac.codegen.imp import FALSE, TRUE, Exp, larger, op, smaller
from soac.codegen.kernel.board import Board, Notice
from soac.codegen.kernel.builder import Kernel
from soac.codegen.kernel.group import shuffle, wave_reduce
from soac.codegen.kernel.operators import Combine, Fold, flipped
from soac.codegen.values import Value
from soac.ir.types import I32, U32


def tile_prefix(
    k: Kernel, board: Board, combine: Combine, tile: Exp, total: Value, neutral: Value, *, exact: bool = False
) -> Value:
    """The fold of all earlier tiles, in every thread. `exact` says that no grouping can change it.

    On the board, the flag says that a slot holds a whole prefix.
    """
    c, shared = k.constants, [k.alloc_local(type, 1, "prefix")[0] for type in board.types]
    with k.when(c.wave.eq(0)):
        find = _anchored if k.host.deterministic and not exact else _soonest
        prefix = find(k, board, combine, tile, total, neutral)
        with k.when(c.lane.eq(0)):
            k.set_all(shared, prefix)
    k.barrier()
    return tuple(shared)


def _soonest(k: Kernel, board: Board, combine: Combine, tile: Exp, total: Value, neutral: Value) -> Value:
    lane, prefix = k.constants.lane, k.variables(neutral, "prefix")
    with k.when(tile > 0):
        with k.when(lane.eq(0)):
            board.post(tile, FALSE, total)
        k.comment("Look back: lane 0 at the nearest tile, and each further lane at an earlier one.")
        nearest, found = k.variable(tile - 1, "nearest"), Fold(k, flipped(combine), board.types, "found")
        with k.loop():
            notice, prefixes = _await(k, board, larger(nearest - lane, 0))
            window = wave_reduce(k, flipped(combine), notice.value, _count(k, _up_to_first(prefixes)))
            found.add(window, lane.eq(0))
            k.break_if(prefixes.ne(0))
            k.set(nearest, nearest - k.constants.wave_size)
        k.set_all(prefix, found.value[1:])
    with k.when(lane.eq(0)):
        board.post(tile, TRUE, combine(prefix, total))
    return prefix


def _anchored(k: Kernel, board: Board, combine: Combine, tile: Exp, total: Value, neutral: Value) -> Value:
    lane, width = k.constants.lane, k.constants.wave_size
    place = k.let((tile % width).to(I32), "place")
    first, closes = k.let(tile - place, "first"), k.let(place.eq(width - 1), "closes")
    with k.when(lane.eq(0) & ~closes):
        board.post(tile, FALSE, total)

    k.comment("The earlier tiles of this band.")
    within, band = k.variables(total, "within"), k.variables(total, "band")
    with k.when(place > 0):
        notice, _ = _await(k, board, first + smaller(lane, place - 1))
        k.set_all(within, wave_reduce(k, combine, notice.value, place))
    with k.when(lane.eq(0) & closes):
        k.set_all(band, combine(within, total))
        board.post(tile, FALSE, band)

    k.comment("The earlier bands, from the nearest that has a prefix.")
    prefix = k.variables(neutral, "prefix")
    with k.when(first > 0):
        with k.loop():
            notice, prefixes = _await(k, board, larger(first - 1 - lane * width, width - 1))
            k.break_if(prefixes.ne(0))
            k.do("pause")
        bands, values = _count(k, _up_to_first(prefixes)), k.lets(notice.value, "posted")
        k.set_all(prefix, shuffle(k, "from", values, bands - 1))
        with k.count(1, bands, hint="band") as step:
            k.set_all(prefix, combine(prefix, shuffle(k, "from", values, bands - 1 - step)))
    with k.when(lane.eq(0) & closes):
        board.post(tile, TRUE, combine(prefix, band))
    with k.when(lane.eq(0) & (place > 0)):
        k.set_all(prefix, combine(prefix, within))
    return prefix


def _await(k: Kernel, board: Board, slot: Exp) -> tuple[Notice, Exp]:
    """Each lane's notice, and the lanes that found a prefix. Lanes beyond the first of those are not waited for."""
    slot = k.let(slot, "slot")
    with k.loop():
        notice = board.look(slot)
        prefixes = k.effect("ballot", U32, notice.ready & notice.flag, hint="prefixes")
        k.break_if((k.effect("ballot", U32, ~notice.ready, hint="missing") & _up_to_first(prefixes)).eq(0))
        k.do("pause")
    return notice, prefixes


def _up_to_first(lanes: Exp) -> Exp:
    return lanes ^ (lanes - 1)


def _count(k: Kernel, lanes: Exp) -> Exp:
    return k.let(op("popcount", lanes).to(I32), "lanes")
