"""Where and how each array is used."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from soac.ir.nodes import Apply, If, Index, Lambda, Loop, Put, Scan, Soac, Stm
from soac.ir.traverse import lambdas, operands, walk
from soac.ir.types import Array, Atom, Var

_AFFINE = {"add", "subtract", "multiply", "negative", "select", "less", "less_equal"}


@dataclass(frozen=True, slots=True)
class Use:
    """One use of an array."""

    array: Var
    indices: tuple[Atom, ...] | None = None
    """The element read, or `None` if the array is used whole."""
    consumer: Soac | None = None
    once: bool = False
    """Whether each element is read about once at most: no broadcast, and no gather."""
    aligned: bool = False
    """Whether the consumer has the array's shape and reads it at its own index."""


def uses(stms: Sequence[Stm], results: Sequence[Atom] = ()) -> Iterator[Use]:
    yield from _whole(results)
    for stm in stms:
        match exp := stm.exp:
            case Index(array, indices):
                yield Use(array, indices, once=True)
            case If(_, then, otherwise):
                yield from uses(then.stms, then.results)
                yield from uses(otherwise.stms, otherwise.results)
            case Put(array):
                yield Use(array)
            case Loop(_, initial, Lambda(_, body)):
                yield from _whole(initial)
                yield from (replace(use, once=False, aligned=False) for use in uses(body.stms, body.results))
            case Soac():
                yield from _whole(operands(exp))
                for inner in lambdas(exp):
                    indexed = inner is exp.body or (isinstance(exp, Scan) and inner is exp.post)
                    yield from _inside(exp, inner, inner.params[: len(exp.shape)] if indexed else None)


def _whole(atoms: Sequence[Atom]) -> Iterator[Use]:
    return (Use(x) for x in atoms if isinstance(x, Var) and isinstance(x.type, Array))


def _inside(consumer: Soac, function: Lambda, index: tuple[Var, ...] | None) -> Iterator[Use]:
    axes: dict[Atom, frozenset[Var] | None] = {
        x: frozenset([x]) if x in (index or ()) else None for x in function.params
    }
    """For each local value, the axes that it moves along, or `None` if it is not a simple function of the index."""

    def along(atoms: Sequence[Atom]) -> frozenset[Var] | None:
        found = [axes.get(x, frozenset()) for x in atoms]
        return None if None in found else frozenset().union(*filter(None, found))

    repeated = {
        id(inner) for stm in walk(function.body.stms) if isinstance(stm.exp, Soac | Loop) for inner in walk([stm])
    }
    yield from _whole(function.body.results)
    for stm in walk(function.body.stms):
        match exp := stm.exp:
            case Index(array, indices):
                single = all(len(along([i]) or ()) <= 1 for i in indices)
                once = index is not None and id(stm) not in repeated and single and along(indices) == frozenset(index)
                aligned = indices == index and isinstance(array.type, Array) and array.type.shape == consumer.shape
                yield Use(array, indices, consumer, once, aligned)
            case _:
                yield from _whole([*operands(exp), *(x for inner in lambdas(exp) for x in inner.body.results)])
                axes |= dict.fromkeys(x for inner in lambdas(exp) for x in inner.params)
        axes |= dict.fromkeys(stm.targets, along(exp.args) if isinstance(exp, Apply) and exp.op in _AFFINE else None)
