"""Plan a loop so that its steps allocate nothing.

What does not change from step to step is done once, before the first: arithmetic on sizes, checks of them, and the
allocations that they size. Temporaries of one size share a buffer if their lives do not overlap. A step writes its
next state to a second buffer, and the two then change names.

A buffer that is made under a branch, or whose size changes, still comes from the pool in each step.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from soac.codegen.host.steps import binds, mentioned, names_in, reads, walk
from soac.runtime import plan


def repeat(
    steps: Sequence[plan.Step], carried: dict[str, plan.Term], again: plan.Term, sizes: Mapping[str, plan.Term]
) -> list[plan.Step]:
    """Take some steps at least once. After each time, the `carried` names get their next values.

    Those with `sizes` are buffers that have no other name, and always at least so many bytes.
    """
    bound = Counter([*carried, *(name for step in walk(steps) for name in binds(step))])
    varying, following = set(bound), list(carried.values())
    carried, first, rest = dict(carried), list[plan.Step](), list[plan.Step]()
    lives: list[tuple[plan.Allocate, int]] = []
    guarded = False

    def is_constant(*terms: plan.Term) -> bool:
        return varying.isdisjoint(names_in(*terms))

    for position, step in enumerate(steps):
        moved: plan.Step | None = None
        match step:
            case _ if guarded or not is_constant(*reads(step)):
                pass
            case plan.Check():
                moved = step
            case plan.Let(name, plan.Call() | plan.Compute()) if bound[name] == 1:
                moved = step
                varying.remove(name)
            case plan.Allocate(name) if (names := _aliases(name, steps)).isdisjoint(following):
                last = max(later for later, other in enumerate(steps) if names & mentioned(other))
                idle = next((x for x in lives if x[0].nbytes == step.nbytes and x[1] < position), None)
                lives = [*(x for x in lives if x is not idle), (idle[0] if idle else step, last)]
                moved = plan.Let(name, idle[0].name) if idle else step
            case plan.Allocate(name) if sum(x in _aliases(name, steps) for x in following) == 1:
                state = next((x for x, value in carried.items() if value == name), None)
                if state and sizes.get(state) == step.nbytes and _aliases(state, steps).isdisjoint(following):
                    carried[name], moved = state, step
        if moved:
            first.append(moved)
        else:
            rest.append(step)
            # A check that stays may be all that keeps a constant size from being negative.
            checks = any(isinstance(inner, plan.Check) for inner in walk([step]))
            guarded |= checks and isinstance(step, plan.Check | plan.Branch) and is_constant(step.condition)
    return [*first, plan.Repeat((*rest, plan.Carry(tuple(carried), tuple(carried.values()))), again)]


def _aliases(name: str, steps: Sequence[plan.Step]) -> set[plan.Term]:
    """The names that a buffer may come to have."""
    pairs = [
        pair
        for step in walk(steps)
        if isinstance(step, plan.Let | plan.Carry)
        for pair in zip(binds(step), reads(step), strict=True)
    ]
    found: set[plan.Term] = {name}
    while more := {alias for alias, value in pairs if value in found} - found:
        found |= more
    return found
