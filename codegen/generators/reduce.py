"""Reduce, in one launch.

Just enough groups to fill the device each fold a share of the elements and post their total. The last to finish folds
the totals. The grouping depends only on the length and the device, so every run gives the same bits.

A commutative operator takes elements as they are loaded. Otherwise each wave owns a range of consecutive pieces, and
turns each round in shared memory.
"""

from collections.abc import Sequence
from dataclasses import replace

from soac.codegen.generators.stage import Chunk, stage
from soac.codegen.generators.sweep import Piece, Stream, each_piece, sweep
from soac.codegen.generators.tiling import Elements, Tiling, staged_tiling, streaming_tiling
from soac.codegen.host.env import HostEnv, Stored
from soac.codegen.imp import TRUE, ceil_div, lit, smaller
from soac.codegen.kernel.board import Board
from soac.codegen.kernel.builder import Kernel, KernelAttrs, kernel
from soac.codegen.kernel.group import group_reduce, wave_reduce
from soac.codegen.kernel.operators import Combine, absent, optional
from soac.codegen.kernel.thread import neutral, operator, place
from soac.codegen.values import Value, fields
from soac.ir.errors import Location
from soac.ir.nodes import Body, Lambda, Reduce
from soac.ir.types import I32, Scalar, element_of

_MOST_GROUPS = 4096


def generate_reduce(host: HostEnv, exp: Reduce, results: Sequence[Stored], location: Location | None) -> None:
    width, count = len(exp.op.neutral), host.count(exp.shape)
    operands, others = exp.body.body.results[:width], exp.body.body.results[width:]
    types, outputs = fields(*map(element_of, operands)), [element_of(x) for x in others]
    # An element that is several of the operator's fields is staged once.
    distinct = tuple(dict.fromkeys(operands))
    elements = Elements.of(host, Lambda(exp.body.params, Body(exp.body.body.stms, distinct + others)), exp.shape)
    if exp.op.commutative:
        elements = replace(elements, function=exp.body)
        tiling = streaming_tiling(host, elements, outputs)
    else:
        tiling = staged_tiling(host, [elements], [element_of(x) for x in distinct], outputs)
    groups = host.let(count.ceil_div(tiling.tile).at_least(1).at_most(_MOST_GROUPS), "groups")
    summary = f"Reduce {'in any order' if exp.op.commutative else 'in order'}, {tiling.items} elements at a time."

    with kernel(host, "reduce", KernelAttrs(groups, tiling.threads, persistent=True), summary, location) as k:
        c, combine, board = k.constants, operator(k, exp.op), Board(k, types, groups)
        maybe, n = optional(k, combine), k.size(count, "count")
        total = k.variables(absent(types), "total")

        def add(value: Value) -> None:
            k.set_all(total, maybe(total, value))

        def stored(piece: Piece) -> list[Stream]:
            return [Stream.of(k, x, piece.start) for x in results[width:]]

        if exp.op.commutative:
            with each_piece(k, tiling, n) as piece:
                add(_fold_as_loaded(k, tiling, piece, elements, [*[None] * width, *stored(piece)], maybe, types))
        else:
            stages = {x: stage(k, tiling, element_of(x)) for x in distinct}
            share = k.let(ceil_div(n, c.group_count * tiling.tile) * tiling.piece, "share")
            first = k.let((c.group_id * c.waves + c.wave) * share, "first")
            with k.count(first, smaller(first + share, n), tiling.piece, "start") as start:
                piece = Piece.at(k, tiling, start, n)
                sweep(k, tiling, piece, elements, [*stages.values(), *stored(piece)])
                add(_fold_in_order(k, tiling, piece, [stages[x] for x in operands], combine))

        present, *partial = group_reduce(k, maybe, total)
        with k.when(c.local_id.eq(0)):
            board.post(c.group_id, present, tuple(partial))
        k.comment("The last group to get here finishes the job.")
        k.return_if(k.take_ticket().ne(c.group_count - 1))
        whole = group_reduce(k, maybe, _fold_board(k, board, maybe))
        with k.when(c.local_id.eq(0)):
            places = [field for x in results[:width] for field in place(k, x, lit(0))]
            k.set_all(places, maybe((TRUE, *neutral(k, exp.op)), whole)[1:])


def _fold_as_loaded(
    k: Kernel,
    tiling: Tiling,
    piece: Piece,
    elements: Elements,
    into: Sequence[Stream | None],
    maybe: Combine,
    types: Sequence[Scalar],
) -> Value:
    """A piece has a subtotal of its own, which keeps a float sum's rounding error small."""
    subtotal = k.variables(absent(types), "subtotal")
    sweep(k, tiling, piece, elements, into, consume=lambda _, x: k.set_all(subtotal, maybe(subtotal, (TRUE, *x))))
    return subtotal


def _fold_in_order(k: Kernel, tiling: Tiling, piece: Piece, stages: Sequence[Stream], combine: Combine) -> Value:
    """The fold of a staged piece, present in lane 0 alone."""
    lane, chunk, end = k.constants.lane, Chunk(k, tiling, stages), piece.end.to(I32)
    k.wave_barrier()
    subtotal = chunk.fold(combine, k.let(end - lane * tiling.items, "mine"))
    return (lane.eq(0), *wave_reduce(k, combine, subtotal, k.let(ceil_div(end, tiling.items), "lanes")))


def _fold_board(k: Kernel, board: Board, maybe: Combine) -> Value:
    """This thread's share of the groups' totals. All are posted by now, but some may not have arrived."""
    c, total = k.constants, k.variables(absent(board.types), "total")
    share = k.let((c.group_count + (c.group_size - 1)) // c.group_size, "share")
    with k.count(c.local_id * share, smaller((c.local_id + 1) * share, c.group_count), hint="slot") as slot:
        with k.loop():
            notice = board.look(slot)
            k.break_if(notice.ready)
        k.set_all(total, maybe(total, k.lets((notice.flag, *notice.value), "posted")))
    return total
