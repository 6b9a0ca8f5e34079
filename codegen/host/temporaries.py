"""Sizes and arrays that a generator makes for itself, under names that the IR can use."""

from soac.codegen.host.env import Host
from soac.codegen.host.size import Size
from soac.ir.nodes import Lambda, Map, Scan, Sort
from soac.ir.types import I64, Array, Atom, Const, Scalar, Var, element_of


def size_atom(host: Host, size: Size) -> Atom:
    if size.known is not None:
        return Const(size.known, I64)
    host.values[x := host.builder.var("size", I64)] = host.let(size, "size").term
    return x


def temporary(host: Host, element: Scalar, count: Atom, hint: str) -> Var:
    """Its contents are unspecified."""
    x = host.builder.var(hint, Array(element, (count,)))
    host.stored[x] = host.allocate_for(x)
    return x


def computed(host: Host, exp: Map | Scan | Sort, hint: str) -> list[Var]:
    """Plan a combinator of one dimension, and give its arrays."""
    body = host.builder.body(lambda: host.builder.emit(exp))
    arrays = [temporary(host, element_of(x), exp.shape[0], hint) for x in body.results]
    host.lower(body, [host.stored[x] for x in arrays])
    return arrays


def running_sizes(host: Host, count: Atom, size: Lambda) -> Var:
    """Where each of some ranges ends, if they are laid end to end. The sum stops short of wrapping round."""
    b = host.builder
    add = b.monoid([Const(0, I64)], lambda *xs: [b.apply("minimum", b.apply("add", *xs), Const(2**61, I64))])
    return computed(host, Scan((count,), size, add, b.plain_post(add)), "ends")[0]
