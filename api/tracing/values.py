"""Moving between Python's values, tracers and the IR's atoms."""

from collections.abc import Callable, Sequence
from typing import Any, TypeGuard, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from soac import trees
from soac.ir.nodes import Body, Lambda, Map, Stm
from soac.ir.ops import Values
from soac.ir.spans import SIZE, Span
from soac.ir.types import BOOL, C128, F64, FALSE, I64, Array, Atom, Const, Scalar, Var, const, element_of, shape_of
from soac.tracing.layouts import laid_like, laid_out
from soac.tracing.locations import here, located, refusal
from soac.tracing.promotion import Site, this_site
from soac.tracing.sequential import Sequential
from soac.tracing.sizes import at_first_element, check_room, holds_outside
from soac.tracing.trace import Input, Scope, current, op
from soac.tracing.tracer import Part, ScalarTracer, Stored, Tracer, View

T = TypeVar("T")

WEAK_TYPES: dict[type, Scalar] = {bool: BOOL, int: I64, float: F64, complex: C128}


def element_type(dtype: DTypeLike) -> Scalar:
    try:
        return Scalar.of(dtype)
    except ValueError:
        help = "convert to bool, an integer type, float16 to float64, complex64 or complex128"
        raise refusal(f"the dtype {np.dtype(dtype)} is not supported", help) from None


def is_numeric(value: object) -> bool:
    return isinstance(value, Tracer | int | float | complex | np.number | np.bool_ | np.ndarray)


def is_weak(value: object) -> bool:
    return value.weak if isinstance(value, Tracer) else type(value) in WEAK_TYPES


def is_array(value: object) -> TypeGuard[Tracer]:
    return isinstance(value, Tracer) and bool(value.sizes)


def is_ndarray(value: object) -> bool:
    """Unlike `is_array`, this holds for a 0-d array, which differs from a scalar in that it can change in place."""
    return isinstance(value, Stored | View | np.ndarray)


def holds_tracer(tree: object) -> bool:
    def is_traced(leaf: object) -> bool:
        return (
            holds_tracer((leaf.start, leaf.stop, leaf.step))
            if isinstance(leaf, slice)
            else isinstance(leaf, Tracer | Sequential)
        )

    return any(map(is_traced, trees.leaves(tree)))


def describe(tree: object) -> str:
    """The types in a tree, for a message."""

    def leaf(x: object) -> str:
        if isinstance(x, Tracer | np.ndarray) and x.ndim:
            return f"a {x.ndim}-d array of {x.dtype.name}"
        return "None" if x is None else (x.python_type if isinstance(x, Tracer | Sequential) else type(x)).__name__

    return trees.outline(tree, leaf)


def as_tracer(value: object) -> Tracer:
    """A number, an array, or a nested sequence of those, as NumPy would take it."""
    if isinstance(value, Tracer):
        return value
    if isinstance(value, Sequential) and not value.is_iterator:
        return value.as_array()
    if type(value) is int:
        return ScalarTracer(Const(value, I64), weak=True)
    if isinstance(value, bool | float | complex) and type(value) in WEAK_TYPES:
        return ScalarTracer(const(value, WEAK_TYPES[type(value)]), weak=True)
    if isinstance(value, list | tuple) and holds_tracer(value):
        return stacked([cast(x, x.element) if x.weak else x for x in map(as_tracer, value)])
    if not all(map(is_numeric, trees.leaves(value))) and not isinstance(value, range):
        raise located(TypeError, f"expected a number or an array, not {describe(value)}")
    array = np.asarray(value)
    element = element_type(array.dtype)
    return _constant_array(array, element) if array.ndim else ScalarTracer(const(array.item(), element))


def _constant_array(array: Values, element: Scalar) -> Tracer:
    trace = current()
    source = trace.guards.constant(array)
    if source not in trace.captured:
        var = trace.var("table", Array(element, tuple(map(const, array.shape))))
        trace.inputs.append(Input(var, source, hidden=True, constant=True))
        trace.captured[source] = table = Stored(var)
        table.memory.constants = trace.sites.of(array)
    return as_tracer(trace.captured[source])


def promoted(*values: Any) -> Scalar:
    """The type in which tracers, arrays and numbers meet, by NumPy 2's rules."""

    def promotes_as(x: Any) -> Any:
        return x if not isinstance(x, Tracer) else x.python_type() if x.weak else x.dtype

    return Scalar.of(np.result_type(*map(promotes_as, values)))


def cast(x: Tracer, to: Scalar) -> Tracer:
    """A strong value of another type. A scalar is converted at once, and an array as it is read."""
    if x.sizes:
        if x.element is to:
            return x
        return laid_like(View(to, x.sizes, lambda index: current().cast(x.read(index), to)), [x])
    return ScalarTracer(scalar(x, to))


def scalar(x: Tracer, to: Scalar) -> Atom:
    """The atom of a scalar in some type. A Python integer must fit that type."""
    trace, atom = current(), x.read(())
    if not (x.weak and x.element is I64):
        return trace.cast(atom, to)
    if to.kind not in "iu":
        return const(atom.value, to) if isinstance(atom, Const) else trace.cast(trace.cast(atom, F64), to)
    if trace.spans[atom].within(room := Span.of(to)):
        return const(atom.value, to) if isinstance(atom, Const) else trace.cast(atom, to)
    message = f"Python integer {{}} out of bounds for {to.dtype.name}"
    if isinstance(atom, Const):
        trace.check(FALSE, OverflowError, message.format(atom.value))
        return const(0, to)
    above, below = op("less_equal", room.low, atom), op("less_equal", atom, min(room.high, Span.of(I64).high))
    trace.check(op("bitwise_and", above, below), OverflowError, message, atom)
    return trace.cast(atom, to)


def truth(x: Tracer) -> Atom:
    return x.truth()


def require(condition: object, error: type[Exception], message: str, *values: object) -> None:
    """Raise unless a condition holds: at once if that is known, or else when the program runs."""
    if isinstance(condition, Tracer):
        current().check(truth(condition), error, message, *(as_tracer(x).read(()) for x in values))
    elif not condition:
        raise located(error, message.format(*values))


def own(value: T) -> T:
    """Record that the current scope made an object, and so may change it."""
    current().scope.owned[id(value)] = value
    return value


def freeze(value: object) -> None:
    """Let nothing change a container from here on, so that a copy of it and an alias of it cannot be told apart."""
    for scope in current().scopes:
        scope.owned.pop(id(value), None)


def is_writable(x: object) -> bool:
    """Whether an array's memory was made in the function, and within the innermost operator if there is one."""
    while isinstance(x, Part):
        x = x.parent
    for scope in reversed(current().scopes):
        if id(x) in scope.owned or scope.kind == "operator":
            return isinstance(x, Stored) and id(x) in scope.owned
    return False


def constants_in(x: object) -> frozenset[Site]:
    """Where the constants were made that an array may be, or be a view of."""
    if isinstance(x, Tracer):
        return frozenset() if x.storage is None else x.storage.memory.constants
    return current().sites.of(x) if isinstance(x, np.ndarray) else frozenset()


def body_over(sizes: Sequence[Atom], build: Callable[[Sequence[Atom]], Sequence[Atom]]) -> Lambda:
    """The body of a combinator: `build` takes the index."""
    trace = current()

    def at(*index: Atom) -> Sequence[Atom]:
        trace.spans.known.update(dict.fromkeys(index, SIZE))
        return build(index)

    return trace.indexed(len(sizes), at)


def tabulate(sizes: Sequence[Atom], build: Callable[[Sequence[Atom]], Sequence[Atom]]) -> list[Tracer]:
    """New arrays, whose elements or rows at an index `build` gives. With no sizes, they are what it gives."""
    if not sizes:
        return [own(Stored(x)) if shape_of(x) else ScalarTracer(x) for x in build(())]
    for size in sizes:
        check_room(size)
    trace, scope = current(), Scope("operator")
    index = tuple(trace.var("ijk"[axis % 3], I64) for axis in range(len(sizes)))
    trace.spans.known.update(dict.fromkeys(index, SIZE))
    scope.bound.update(index)
    with trace.inside(scope):
        rows = tuple(build(index))
    outside = _sizes_outside(sizes, index, scope, [size for x in rows for size in shape_of(x)])
    types = [Array(element_of(x), (*sizes, *(outside.get(size, size) for size in shape_of(x)))) for x in rows]
    targets = tuple(trace.var("t", type) for type in types)
    exp = Map(tuple(sizes), Lambda(index, Body(tuple(scope.stms), rows)))
    trace.stms.append(Stm(targets, exp, here()))
    if len(targets) == 1:
        trace.maps[targets[0]] = exp
    return [own(Stored(x)) for x in targets]


def _sizes_outside(
    shape: Sequence[Atom], index: tuple[Var, ...], body: Scope, sizes: Sequence[Atom]
) -> dict[Atom, Atom]:
    """Stand-ins for the sizes of rows that do not hold outside a map's body, which checks that each row has them."""
    trace, unsure = current(), [x for x in dict.fromkeys(sizes) if not holds_outside(x, body)]
    varying = tuple(x for x in unsure if x in body.bound and not trace.is_on_host(x))
    outside = {x: op("maximum", x, 0) for x in unsure if x not in varying}
    if varying:
        first = at_first_element(shape, Lambda(index, Body(tuple(body.stms), varying)))
        outside.update(zip(varying, first, strict=True))
    message = "the rows of a result must have one shape, but an axis has size {} in the first and {} in another"
    with trace.inside(body):
        for size, wanted in outside.items():
            trace.check(op("equal", wanted, size), ValueError, message, wanted, size)
    return outside


def stacked(items: Sequence[Tracer]) -> Tracer:
    first, element = items[0], promoted(*items)
    message = "the items of an array must have one shape"
    for item in items:
        if item.ndim != first.ndim:
            raise located(ValueError, f"{message}, but are {describe(first)} and {describe(item)}")
        for a, b in zip(first.shape, item.shape, strict=True):
            require(a == b, ValueError, message + ", but have sizes {} and {}", a, b)

    def at(index: Sequence[Atom]) -> list[Atom]:
        *others, found = (current().cast(item.read(index[1:]), element) for item in items)
        for position, other in enumerate(others):
            found = op("select", op("equal", index[0], position), other, found)
        return [found]

    return tabulate([const(len(items)), *first.sizes], at)[0]


def row(x: Tracer, i: Atom) -> Tracer:
    """The element or row at a position that is in bounds."""
    return Part(x, x.sizes[1:], lambda index: [i, *index]) if x.ndim > 1 else ScalarTracer(x.read([i]))


def blank(element: Scalar, sizes: Sequence[Atom]) -> Atom:
    """What stands in for a value that nothing will read."""
    return whole(View(element, sizes, lambda _: const(0, element)))


def copied(x: Tracer) -> Tracer:
    return tabulate(x.sizes, lambda index: [x.read(index)])[0]


def as_ndarray(x: Tracer) -> Tracer:
    """A scalar as a new 0-d array, and an array as it is."""
    return x if is_ndarray(x) else own(Stored(whole(x)))


def computed(result: object) -> object:
    """What NumPy has made of constants. New arrays in it are read-only, or have memory if their site is promoted."""
    new = [x for x in trees.leaves(result) if isinstance(x, np.ndarray) and x.flags.writeable]
    if not new:
        return result
    sites, site = current().sites, this_site()
    if site in sites.promoted:
        given = {id(x): _with_memory(x) for x in new if x.dtype.kind in "biufc"}
        result = trees.map_leaves(lambda x: given.get(id(x), x), result)
    for x in new:
        x.flags.writeable = False
        sites.note(x, site)
    return result


def _with_memory(constant: Values) -> Tracer:
    x = as_ndarray(copied(as_tracer(constant)))
    return laid_out(x, "C" if constant.flags.c_contiguous else "F") if constant.flags.forc else x


def whole(x: Tracer) -> Atom:
    """The atom that holds all of a value."""
    if not x.sizes:
        return scalar(x, x.element)
    return x.version if isinstance(x, Stored) else whole(copied(x))


def from_atom(x: Atom) -> Tracer:
    return Stored(x) if isinstance(x, Var) and isinstance(x.type, Array) else ScalarTracer(x)


def suggest_name(value: object, name: str) -> None:
    """Have the IR call a value by the user's name for it. The first name counts."""
    if isinstance(value, Stored | ScalarTracer):
        if isinstance(atom := value.memory.contents if isinstance(value, Stored) else value.atom, Var):
            current().hints.setdefault(atom, name)
    elif isinstance(value, tuple):
        for field, item in zip(getattr(value, "_fields", [name] * len(value)), value, strict=True):
            suggest_name(item, field)
