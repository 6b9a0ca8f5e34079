"""Choose which maps, reductions and scans of one shape share a loop.

Statements are nodes of a dependence graph, and merging contracts two nodes. That is allowed if each reads the other
only at its own index, and no path between them runs through a third, which would have to come both before and after.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter

from soac.compiler.fusion.combine import after_scan, combine
from soac.compiler.uses import uses
from soac.ir.builder import Builder
from soac.ir.nodes import Body, If, Map, Program, Reduce, Scan, Soac, Stm
from soac.ir.traverse import free_vars, has_effect, is_nest, names_of
from soac.ir.types import Atom, Var, element_of, shape_of

_MOST_UNRELATED = 16
"""Beyond this many results, independent work gains little from one launch and costs registers and parameters."""
_MOST_INPUTS = 32
"""Each array that a loop reads takes a parameter, and registers for its vectors."""
_MOST_SCAN_BYTES = 16
"""A scan's tile shrinks as its state grows, and look-back then limits its speed."""


def merge(program: Program, *, unrelated: bool) -> Program:
    """Merge producers with their consumers and, if `unrelated`, independent loops too."""
    return replace(program, body=_merge_body(program.body, Builder(names_of(program)), unrelated))


@dataclass(eq=False, slots=True)
class _Node:
    members: dict[int, Stm]
    """By position in the body."""
    leader: Soac | None
    """The member that decides the kind of loop, if this is a loop that others may join."""
    outputs: set[Var]
    inputs: set[Var] = field(default_factory=set)
    beside: set[_Node] = field(default_factory=set)
    """The nodes whose arrays it reads at its own index."""
    after: set[_Node] = field(default_factory=set)
    """The nodes that must finish before it starts."""

    def stms(self) -> list[Stm]:
        return [self.members[position] for position in sorted(self.members)]


def _merge_body(body: Body, builder: Builder, unrelated: bool) -> Body:
    graph = _Graph()
    for position, stm in enumerate(body.stms):
        if isinstance(stm.exp, If):
            sides = (_merge_body(side, builder, unrelated) for side in (stm.exp.then, stm.exp.otherwise))
            stm = replace(stm, exp=If(stm.exp.condition, *sides))
        node = graph.add(position, stm)
        for other in _latest_first(graph.loops if unrelated else node.beside) if node.leader else ():
            if other is not node and _compatible(other, node) and not graph.separated(other, node):
                node = graph.contract(other, node)
    groups = (node.stms() for node in graph.in_order())
    return Body(tuple(combine(stms, builder) if len(stms) > 1 else stms[0] for stms in groups), body.results)


def _latest_first(nodes: set[_Node]) -> list[_Node]:
    return sorted(nodes, key=lambda node: -max(node.members))


def _compatible(a: _Node, b: _Node) -> bool:
    if a.leader is None or b.leader is None or a.leader.shape != b.leader.shape or a in b.after or b in a.after:
        return False
    if len(_inputs(a, b)) > _MOST_INPUTS:
        return False
    results = (x for node in (a, b) for stm in node.members.values() for x in stm.targets)
    if a not in b.beside and len(list(results)) > _MOST_UNRELATED:
        return False
    match a.leader, b.leader:
        case (Scan(), Reduce()) | (Reduce(), Scan()):
            return False
        case Scan() as x, Scan() as y:
            stms = [stm for _, stm in sorted((a.members | b.members).items())]
            chained = any(isinstance(stm.exp, Scan) for stm in after_scan(stms))
            state = sum(element_of(z).size for stm in stms if isinstance(stm.exp, Scan) for z in stm.exp.op.neutral)
            return (x.exclusive, x.reverse) == (y.exclusive, y.reverse) and not chained and state <= _MOST_SCAN_BYTES
    return True


def _inputs(a: _Node, b: _Node) -> set[Var]:
    """The arrays that one loop for both would read."""
    return (a.inputs - b.outputs) | (b.inputs - a.outputs)


class _Graph:
    def __init__(self) -> None:
        self.nodes: set[_Node] = set()
        self.loops: set[_Node] = set()
        self.producers: dict[Atom, _Node] = {}
        self.last_check: _Node | None = None

    def add(self, position: int, stm: Stm) -> _Node:
        leader = stm.exp if isinstance(stm.exp, Map | Reduce | Scan) and not is_nest(stm.exp) else None
        node = _Node({position: stm}, leader, set(stm.targets))
        aligned: dict[Atom, bool] = {}
        for use in uses([stm]) if node.leader else ():
            aligned[use.array] = use.aligned and aligned.get(use.array, True)
        node.inputs = {x for x in aligned if isinstance(x, Var)}
        for x in {*free_vars(stm.exp), *(size for y in stm.targets for size in shape_of(y))}:
            if x in self.producers:
                (node.beside if aligned.get(x) else node.after).add(self.producers[x])
        if self.last_check:
            node.after.add(self.last_check)
        if has_effect(stm.exp):
            self.last_check = node
        self.producers |= dict.fromkeys(stm.targets, node)
        self.nodes.add(node)
        if node.leader:
            self.loops.add(node)
        return node

    def separated(self, a: _Node, b: _Node) -> bool:
        """Whether a path from either to the other runs through a third node."""
        for start, goal in ((a, b), (b, a)):
            seen = (start.beside | start.after) - {goal}
            pending = list(seen)
            while pending:
                node = pending.pop()
                pending += (fresh := (node.beside | node.after) - seen)
                seen |= fresh
            if goal in seen:
                return True
        return False

    def contract(self, a: _Node, b: _Node) -> _Node:
        """Let `a` take in `b`."""
        a.members |= b.members
        a.inputs = _inputs(a, b)
        a.outputs |= b.outputs
        a.leader = b.leader if isinstance(a.leader, Map) else a.leader
        a.beside, a.after = (a.beside | b.beside) - {a, b}, a.after | b.after
        self.producers |= {x: a for stm in b.members.values() for x in stm.targets}
        self.nodes.remove(b)
        self.loops.remove(b)
        for node in self.nodes:
            for edges in (node.beside, node.after):
                if b in edges:
                    edges ^= {b} if a in edges else {a, b}
        return a

    def in_order(self) -> Iterator[_Node]:
        """In an order that respects the edges, and otherwise follows the program's."""
        sorter = TopologicalSorter({node: node.beside | node.after for node in self.nodes})
        sorter.prepare()
        ready: list[tuple[int, _Node]] = []
        while sorter.is_active():
            for node in sorter.get_ready():
                heapq.heappush(ready, (max(node.members), node))
            _, node = heapq.heappop(ready)
            sorter.done(node)
            yield node
