"""Join the parts of a row that many groups reduce or scan, in one launch, with a grouping that only sizes decide.

Each part's team posts its total on a board. For a reduction, the last of a row's groups to finish folds them.

For a scan the totals form a tree, with as many children to a node as the team has members. The last child of a node
posts the node's total. A part's prefix is the fold, at each level, of the earlier siblings of its ancestor there, so
the wait for it grows with the tree's height, and not with the row's length.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from soac.codegen.host.size import Size
from soac.codegen.imp import TRUE, Exp, ceil_div, lit, op, smaller
from soac.codegen.kernel.board import Board
from soac.codegen.kernel.operators import Combine, Fold, flipped
from soac.codegen.kernel.team import Team
from soac.codegen.values import Value
from soac.ir.types import I64, Scalar


@dataclass(frozen=True)
class Part:
    """Part `number` of `parts`, each of `length` elements, of the rows of one of `blocks` groups' worth of teams."""

    team: Team
    types: Sequence[Scalar]
    block: Exp
    blocks: Size
    number: Exp
    parts: Size
    length: Size

    def bounds(self, count: Exp) -> tuple[Exp, Exp]:
        k = self.team.k
        first = k.let(self.number * k.size(self.length, "length"), "first")
        return first, k.let(smaller(first + k.size(self.length, "length"), count), "stop")

    def total(self, combine: Combine, total: Value) -> Value:
        """The whole row's. All but the last of its groups end here."""
        k, parts = self.team.k, self.team.k.size(self.parts, "parts")
        self._post(self.number, total, TRUE)
        k.comment("The last of these rows' groups to get here finishes the job.")
        k.return_if(k.take_ticket(self.block, parts).ne(parts - 1))
        return self._gather(combine, lit(0), parts)

    def earlier(self, combine: Combine, total: Value) -> Value:
        """The optional fold of the earlier parts, whose groups must have started."""
        k, radix = self.team.k, self.team.size.to(I64)
        shift, before = k.let(op("popcount", radix - 1), "shift"), Fold(k, flipped(combine), self.types, "before")
        node, nodes = k.variable(self.number, "node"), k.variable(k.size(self.parts, "parts"), "nodes")
        level, closes, subtree = k.variable(lit(0), "level"), k.variable(TRUE, "closes"), k.variables(total, "subtree")
        with k.loop():
            self._post(level + node, subtree, closes)
            k.break_if(node.eq(0))
            elders = k.let(node & (radix - 1), "elders")
            k.set(closes, closes & elders.eq(radix - 1))
            with k.when(elders > 0):
                found = k.lets(self._gather(combine, k.let(level + node - elders, "eldest"), elders), "found")
                before.add(found)
                with k.when(closes):
                    k.set_all(subtree, combine(found, subtree))
            k.set_all((level, nodes, node), (level + nodes, (nodes + radix - 1) >> shift, node >> shift))
        return before.value

    @cached_property
    def _board(self) -> Board:
        """A tree has fewer than twice as many nodes as leaves."""
        return Board(self.team.k, self.types, self.blocks * self.parts * 2 * self.team.seats)

    def _slot(self, node: Exp) -> Exp:
        k = self.team.k
        first = self.block * k.size(self.parts, "parts") * 2
        return k.let((first + node) * k.size(self.team.seats, "seats") + self.team.seat, "slot")

    def _post(self, node: Exp, total: Value, condition: Exp) -> None:
        board = self._board
        with self.team.k.when(condition & self.team.leads):
            board.post(self._slot(node), TRUE, total)

    def _gather(self, combine: Combine, first: Exp, count: Exp) -> Value:
        """The fold of one or more nodes, once they are posted."""
        k, team = self.team.k, self.team
        share, total = k.let(ceil_div(count, team.size.to(I64)), "share"), Fold(k, combine, self.types)
        with k.count(team.rank * share, smaller((team.rank + 1) * share, count), hint="node") as node:
            slot = self._slot(first + node)
            with k.loop():
                notice = self._board.look(slot)
                k.break_if(notice.ready)
                k.do("pause")
            total.add(k.lets(notice.value, "posted"))
        return team.reduce(combine, total.value[1:], k.let(ceil_div(count, share), "members"))
