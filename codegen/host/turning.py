"""Find the nests whose results are only transposed afterwards, as those of a scan over the rows of a matrix are."""

from soac.ir.nodes import Body, Exp, Index, Map, Stm
from soac.ir.traverse import free_vars
from soac.ir.types import Atom, shape_of


def turning(stm: Stm, exp: Map, rest: Body) -> Stm | None:
    """The next statement, if it moves the nest's axes of each of its results to the end, and is their only reader."""
    if not rest.stms or not isinstance(turn := rest.stms[0].exp, Map):
        return None
    rank, index, body = len(exp.shape), turn.body.params, turn.body.body
    reads: dict[tuple[Atom, ...], Exp] = {x.targets: x.exp for x in body.stms}
    wanted = [Index(x, (*index[-rank:], *index[:-rank])) for x in stm.targets]
    plain = len(reads) == len(wanted) and [reads.get((x,)) for x in body.results] == wanted
    whole = len(index) > rank and all(shape_of(x) == (*turn.shape[-rank:], *turn.shape[:-rank]) for x in stm.targets)
    later = {*rest.results, *(x for other in rest.stms[1:] for x in free_vars(other.exp))}
    return rest.stms[0] if plain and whole and later.isdisjoint(stm.targets) else None
