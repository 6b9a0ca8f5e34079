"""Build the one loop that does the work of several. It keeps all their results: dead code removal drops the rest."""

from collections.abc import Sequence
from dataclasses import replace

from soac.compiler.dead_code import NO_OPERATOR
from soac.ir.builder import Builder
from soac.ir.nodes import Body, Index, Lambda, Map, Monoid, Reduce, Scan, Soac, Stm
from soac.ir.traverse import Rewriter, free_vars, rebuild
from soac.ir.types import Atom, Var


def after_scan(stms: Sequence[Stm]) -> list[Stm]:
    """Those of the statements that depend on a scan among them."""
    late: set[Var] = set()
    found = []
    for stm in stms:
        if waits := not late.isdisjoint(free_vars(stm.exp)):
            found.append(stm)
        if waits or isinstance(stm.exp, Scan):
            late.update(stm.targets)
    return found


def combine(stms: Sequence[Stm], builder: Builder) -> Stm:
    loops = [(stm, stm.exp) for stm in stms if isinstance(stm.exp, Soac)]
    lead, leader = next((pair for pair in loops if not isinstance(pair[1], Map)), loops[-1])
    late = {id(stm) for stm in after_scan(stms)}
    op = _product([_operator(exp) for _, exp in loops])

    before = _Element(builder, [builder.var(x.name, x.type) for x in leader.body.params])
    operands: list[Atom] = []
    folds: list[Var] = []
    passed: dict[int, Sequence[Atom]] = {}
    with builder.block() as early:
        for stm, exp in loops:
            if id(stm) not in late:
                results, width = before.call(exp.body, before.index), len(_operator(exp).neutral)
                operands += results[:width]
                if isinstance(exp, Scan):
                    passed[id(stm)] = results[width:]
                else:
                    folds += stm.targets[:width]
                    before.elements.update(zip(stm.targets[width:], results[width:], strict=True))

    def body(others: Sequence[Atom]) -> Lambda:
        return Lambda(before.index, Body(tuple(early), (*operands, *others)))

    if not isinstance(leader, Scan):
        arrays, elements = list(before.elements), body(list(before.elements.values()))
        loop = Reduce(leader.shape, elements, op) if op.neutral else Map(leader.shape, elements)
        return Stm((*folds, *arrays), loop, lead.location)

    # What was read or made before the scan is carried across it, not read again.
    reads = {s.exp.array: s.targets[0] for s in early if isinstance(s.exp, Index) and s.exp.indices == before.index}
    held = reads | before.elements
    carried = {
        x: builder.var(x.name if isinstance(x, Var) else "t", x.type)
        for x in dict.fromkeys([*held.values(), *(x for values in passed.values() for x in values)])
    }
    after = _Element(builder, [builder.var(x.name, x.type) for x in before.index])
    after.elements = {array: carried[x] for array, x in held.items()}
    with builder.block() as last:
        for stm, exp in loops:
            if isinstance(exp, Scan):
                folds += (own := [builder.var(x.name, x.type) for x in exp.post.params[1 : 1 + len(exp.op.neutral)]])
                results = after.call(exp.post, [*after.index, *own, *(carried[x] for x in passed[id(stm)])])
                after.elements.update(zip(stm.targets, results, strict=True))
            elif id(stm) in late:
                after.elements.update(zip(stm.targets, after.call(exp.body, after.index), strict=True))
    arrays = [x for stm in stms for x in stm.targets]
    post = Lambda(
        (*after.index, *folds, *carried.values()), Body(tuple(last), tuple(after.elements[x] for x in arrays))
    )
    return Stm(tuple(arrays), replace(leader, body=body(list(carried)), op=op, post=post), lead.location)


class _Element(Rewriter):
    """Copies bodies that run at one index, where some arrays' elements or rows are at hand."""

    def __init__(self, builder: Builder, index: Sequence[Var]) -> None:
        super().__init__(builder)
        self.index = tuple(index)
        self.elements: dict[Var, Atom] = {}

    def stm(self, stm: Stm) -> None:
        match exp := rebuild(stm.exp, self.atom, self.function):
            case Index(array, at) if array in self.elements and at[: len(self.index)] == self.index:
                element, within = self.elements[array], at[len(self.index) :]
                if within and isinstance(element, Var):
                    self.keep(stm, Index(element, within))
                else:
                    self.alias(stm.targets, [element])
            case _:
                self.keep(stm, exp)


def _operator(exp: Soac) -> Monoid:
    return exp.op if isinstance(exp, Reduce | Scan) else NO_OPERATOR


def _product(ops: Sequence[Monoid]) -> Monoid:
    """The operator on all their fields side by side."""
    left = (x for op in ops for x in op.combine.params[: len(op.neutral)])
    right = (x for op in ops for x in op.combine.params[len(op.neutral) :])
    bodies = [op.combine.body for op in ops]
    body = Body(tuple(stm for b in bodies for stm in b.stms), tuple(x for b in bodies for x in b.results))
    neutral = tuple(x for op in ops for x in op.neutral)
    return Monoid(Lambda((*left, *right), body), neutral, all(op.commutative for op in ops))
