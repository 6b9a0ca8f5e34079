"""Find what the threads of a tile have in common, in a nest that is one reduction along some index `k`.

A tile spans the nest's last two axes, or its last one. A value that moves with `k` but not with all of those axes is
the same for many threads, so it is computed once, into a *panel*. A value that does not move with `k` is *held*. What
is left is the *core*, which must read no memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from soac.codegen.host.motion import Motion, is_nearer
from soac.codegen.host.nests import Nest
from soac.codegen.host.size import Size
from soac.compiler.dead_code import prune
from soac.ir.nodes import Body, Index, Lambda, Loop, Reduce, Soac, Stm
from soac.ir.traverse import can_fail, contains, free_vars
from soac.ir.types import Atom, Var, shape_of


@dataclass(frozen=True, slots=True)
class Panel:
    axis: int | None
    """Which of the tile's axes its values move with, if any."""
    values: tuple[Var, ...]
    function: Lambda
    """Gives them at an index of the nest and a `k`. It keeps every check, so whatever guards a read still does."""
    lengthwise: Size
    """Whether its reads find their neighbours along `k`."""


@dataclass(frozen=True, slots=True)
class Tileable:
    fold: Reduce
    axes: int
    panels: tuple[Panel, ...]
    held: tuple[Var, ...]
    start: Lambda
    """Gives the neutral element and the held values at an index and a `k`."""
    core: Lambda
    """Takes an index and a `k`, the held values and the panels', and gives an operand."""
    finish: Lambda
    """Takes an index and the total, and gives the nest's results."""

    @staticmethod
    def of(nest: Nest) -> Tileable | None:
        found = nest.segmented
        if not (found and found.regular and isinstance(fold := found.fold, Reduce) and len(fold.shape) == 1):
            return None
        stms = (*found.before, *fold.body.body.stms)
        if any(map(shape_of, found.stm.targets)) or contains(
            [*stms, *fold.op.combine.body.stms, *found.after], Soac, Loop
        ):
            return None
        outer = nest.exp.body
        finish = Lambda((*outer.params, *found.stm.targets), Body((*found.before, *found.after), outer.body.results))
        tilings = (_take_apart(nest, fold, stms, axes, finish) for axes in (2, 1) if axes <= len(outer.params))
        return next(filter(None, tilings), None)


def _take_apart(nest: Nest, fold: Reduce, stms: Sequence[Stm], axes: int, finish: Lambda) -> Tileable | None:
    params = (*nest.exp.body.params, *fold.body.params)
    *tiled, inner = motions = [Motion(nest.host, stms, index) for index in params[-axes - 1 :]]

    def axes_of(*inputs: Atom) -> tuple[int, ...] | None:
        """`None` for what is held."""
        return (
            tuple(axis for axis, motion in enumerate(tiled) if motion.moves(*inputs)) if inner.moves(*inputs) else None
        )

    def giving(*values: Atom) -> Lambda:
        return Lambda(params, prune(Body(tuple(stms), values)))

    core = [stm for stm in stms if all(motion.moves(*free_vars(stm.exp)) for motion in motions)]
    operator = fold.op.combine.body
    if contains([*core, *operator.stms], Index):
        return None
    used = {
        *fold.body.body.results,
        *operator.results,
        *(x for stm in (*core, *operator.stms) for x in free_vars(stm.exp)),
    }
    others = [stm for stm in stms if stm not in core]
    inputs = [x for stm in others for x in stm.targets if x in used]

    panels = []
    for axis in (None, *range(axes)) if axes > 1 else (None,):
        along = () if axis is None else (axis,)
        own = [stm for stm in others if axes_of(*free_vars(stm.exp)) == along]
        values = tuple(x for x in inputs if axes_of(x) == along)
        reads = [stm.exp for stm in own if isinstance(stm.exp, Index)]
        if not reads and (axis is not None or axes == 1):
            return None
        strides = [] if axis is None else [(inner.stride(x), tiled[axis].stride(x)) for x in reads]
        lengthwise = next((is_nearer(a, b) for a, b in strides if a is not None and b is not None), Size(True))
        if values or any(can_fail(stm.exp) for stm in own):
            panels.append(Panel(axis, values, giving(*values), lengthwise))

    held = tuple(x for x in inputs if axes_of(x) is None)
    shared = (x for panel in panels for x in panel.values)
    function = Lambda((*params, *held, *shared), Body(tuple(core), fold.body.body.results))
    return Tileable(fold, axes, tuple(panels), held, giving(*fold.op.neutral, *held), function, finish)
