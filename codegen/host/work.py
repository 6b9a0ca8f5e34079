"""How much work some statements are at each call, in simple operations on one element."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import add, mul

from soac.codegen.host.env import Host
from soac.codegen.host.size import Size
from soac.compiler.cost import cost
from soac.ir.nodes import Loop, Put, Soac, Stm
from soac.ir.traverse import lambdas
from soac.ir.types import Atom, Const

_GUESS = 32
"""For a size that only a kernel knows, and for the steps of a loop that may end early."""


def work(host: Host, stms: Sequence[Stm], extra: Callable[[Stm], Size | int] = lambda stm: 0, step: int = 1) -> Size:
    """`extra` adds to the price of each run of a statement that has no body, and `step` to that of a body."""

    def price(stm: Stm) -> Size:
        if not (functions := lambdas(stm.exp)):
            return Size(1 if isinstance(stm.exp, Put) else cost([stm])) + extra(stm)
        return repeats(host, stm) * (total(work(host, x.body.stms, extra, step) for x in functions) + step)

    return total(map(price, stms))


def repeats(host: Host, stm: Stm) -> Size:
    """How often a statement runs its bodies."""
    match exp := stm.exp:
        case Soac(shape):
            return volume(host, shape)
        case Loop(count):
            steps = volume(host, [count])
            return steps if isinstance(exp.body.body.results[0], Const) else steps.at_most(_GUESS)
    return Size(1)


def volume(host: Host, shape: Sequence[Atom]) -> Size:
    known = (
        Size(host.term(x)).at_least(0) if isinstance(x, Const) or x in host.values else Size(_GUESS) for x in shape
    )
    return reduce(mul, known, Size(1))


def total(sizes: Iterable[Size]) -> Size:
    """The constants are added now."""
    terms = list(sizes)
    constant = sum(x.known or 0 for x in terms)
    return reduce(add, [x for x in terms if x.known is None], Size(constant))
