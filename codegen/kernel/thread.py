"""Lower the IR's scalar statements to what one thread does."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_
from pathlib import PurePath

from soac.codegen.host.env import Stored
from soac.codegen.host.size import Size
from soac.codegen.imp import Exp, Load, lit
from soac.codegen.kernel.base import AnyKernel, Checks
from soac.codegen.kernel.operators import Combine
from soac.codegen.scalars import lower_apply, lower_cast
from soac.codegen.values import Value, constant, fields, split
from soac.ir.errors import CompileError, Location
from soac.ir.nodes import Apply, Assert, Body, Cast, If, Index, Lambda, Monoid, Stm
from soac.ir.types import U64, Atom, Const, Var, element_of
from soac.runtime import plan

_DEEPEST = 80
"""Python, and so Numba, takes 100 levels of indentation, and the kernel around the user's code needs some."""


def scalar(k: AnyKernel, x: Atom) -> Value:
    """A scalar from outside the kernel: a parameter, a load from device memory, or computed from such."""
    if isinstance(x, Const):
        return constant(x)
    if x not in k.scalars:
        host, type = k.host, element_of(x)
        with k.at_start():
            if x in host.values:
                parts = [plan.Compute(p, (host.values[x],), (type,), type.component) for p in ("real", "imag")]
                terms = parts if type.kind == "c" else [host.values[x]]
                k.scalars[x] = tuple(k.parameter(term, type.component, x.name) for term in terms)
            elif x in host.stored:
                k.scalars[x] = k.lets(place(k, host.stored[x], lit(0)), x.name)
            else:
                thread = run(k, host.recipe([x], lambda y: y in k.scalars or y in host.values or y in host.stored))
                k.scalars |= {y: value for y, value in thread.values.items() if y in host.deferred}
    return k.scalars[x]


def place(k: AnyKernel, array: Stored, offset: Exp) -> tuple[Load, ...]:
    """The fields of the element at an offset into an array's memory, to read or to `set`."""
    types = fields(array.element)
    return tuple(k.buffer(array.buffer, type)[offset * len(types) + j] for j, type in enumerate(types))


def places(k: AnyKernel, arrays: Sequence[Stored], offset: Exp) -> tuple[Load, ...]:
    """The same for several arrays, in one row."""
    return tuple(field for array in arrays for field in place(k, array, offset))


def offset_of(k: AnyKernel, array: Stored, indices: Sequence[Exp]) -> Exp:
    offset: Exp = lit(0)
    for axis, index in enumerate(indices):
        if array.strides:
            offset += index * k.size(Size(array.strides[axis]), array.strides[axis])
        else:
            offset = offset * scalar(k, array.shape[axis])[0] + index
    return offset


def locate(k: AnyKernel, dest: Stored, results: Value) -> tuple[Exp, Exp, Value]:
    """Of an update's results: whether the index is inside `dest`, its offset there, and the value.

    The offset may be used only where the index is inside.
    """
    index, value = results[: len(dest.shape)], results[len(dest.shape) :]
    inside = (i.to(U64) < scalar(k, extent)[0].to(U64) for i, extent in zip(index, dest.shape, strict=True))
    return reduce(and_, inside), offset_of(k, dest, index), value


def operator(k: AnyKernel, op: Monoid) -> Combine:
    """An operator of the IR as a function on rows of fields."""
    types = [element_of(x) for x in op.combine.params]

    def combine(left: Value, right: Value) -> Value:
        with k.checking(op.combine.body.stms) as checks:
            return Thread(k, checks).call(op.combine, split((*left, *right), types))

    return combine


def run(k: AnyKernel, stms: Sequence[Stm]) -> "Thread":
    """Run statements once. The result has their values."""
    with k.checking(stms) as checks:
        thread = Thread(k, checks)
        thread.run(stms)
    return thread


def neutral(k: AnyKernel, op: Monoid) -> Value:
    return tuple(field for x in op.neutral for field in scalar(k, x))


class Thread:
    """One run of a lambda. `shortcut` may supply an array's element in a cheaper way than by its indices."""

    def __init__(
        self, k: AnyKernel, checks: Checks, shortcut: Callable[[Index], Value | None] = lambda _: None
    ) -> None:
        self.k = k
        self.shortcut = shortcut
        self.values: dict[Var, Value] = {}
        self.checks = checks
        self._checked = False
        self._depth = 0
        self._line: tuple[str, int] | None = None

    def __getitem__(self, x: Atom) -> Value:
        return self.values[x] if isinstance(x, Var) and x in self.values else scalar(self.k, x)

    def call(self, function: Lambda, args: Sequence[Value]) -> Value:
        """The fields of all the results, in one row."""
        self.values |= {x: self.k.lets(value, x.name) for x, value in zip(function.params, args, strict=True)}
        return self._body(function.body)

    def _body(self, body: Body) -> Value:
        self.run(body.stms)
        return tuple(field for x in body.results for field in self[x])

    def run(self, stms: Sequence[Stm]) -> None:
        for stm in stms:
            self._cite(stm.location)
            results = split(self._evaluate(stm), [element_of(x) for x in stm.targets])
            self.values |= {x: self.k.lets(value, x.name) for x, value in zip(stm.targets, results, strict=True)}

    def _cite(self, location: Location | None) -> None:
        if location and (location.file, location.line) != self._line:
            self._line = location.file, location.line
            self.k.comment(f"{PurePath(location.file).name}:{location.line}: {location.source.strip()}".strip(": "))

    def _evaluate(self, stm: Stm) -> Value:
        match exp := stm.exp:
            case Apply(op, args):
                return lower_apply(self.k, op, [element_of(x) for x in args], [self[x] for x in args])
            case Cast(x, to):
                return lower_cast(self.k, element_of(x), to, self[x])
            case Index():
                return self._read(exp)
            case Assert():
                site = plan.Site(exp.failure, stm.location, tuple(element_of(x) for x in exp.values))
                self.checks.check(self[exp.condition][0], site, [self[x] for x in exp.values])
                self._checked = True
                return ()
            case If():
                return self._branch(exp, stm)
        raise CompileError(
            "a combinator or array operation inside another is not supported yet",
            stm.location,
            "compute it outside, or spell out the scalar operations",
        )

    def _read(self, exp: Index) -> Value:
        k, array = self.k, self.k.host.stored[exp.array]
        return self.shortcut(exp) or self.load(place(k, array, offset_of(k, array, [self[i][0] for i in exp.indices])))

    def load(self, element: Sequence[Load]) -> Value:
        """Read memory, unless a check that may guard the read has failed."""
        return self.checks.load(element) if self._checked else tuple(element)

    def _branch(self, exp: If, stm: Stm) -> Value:
        if self._depth == _DEEPEST:
            message = f"more than {_DEEPEST} branches or early returns are nested here"
            raise CompileError(message, stm.location, "use a table, indexed by the value")
        k = self.k
        results = tuple(k.variable(lit(0, t), x.name) for x in stm.targets for t in fields(element_of(x)))
        self._depth += 1
        with k.when(self[exp.condition][0]):
            k.set_all(results, self._body(exp.then))
        with k.otherwise():
            k.set_all(results, self._body(exp.otherwise))
        self._depth -= 1
        return results
