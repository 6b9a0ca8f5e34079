"""Lower the IR's scalar statements to what one thread does.

A thread whose check fails records that and carries on, so that it strands no barrier and keeps no lock. Until the end
of that lambda it reads no array, and what it computes is never seen.
"""

from collections.abc import Callable, Sequence
from pathlib import PurePath

from soac.codegen.host.env import Stored
from soac.codegen.host.size import Size
from soac.codegen.imp import TRUE, Exp, Load, Ref, lit
from soac.codegen.kernel.builder import Kernel
from soac.codegen.kernel.operators import Combine
from soac.codegen.kernel.packing import pack
from soac.codegen.scalars import lower_apply, lower_cast
from soac.codegen.values import Value, constant, fields, split
from soac.ir.errors import CompileError, Location
from soac.ir.nodes import Apply, Assert, Body, Cast, If, Index, Lambda, Monoid, Stm
from soac.ir.types import U64, Atom, Const, Var, element_of
from soac.runtime import plan


def scalar(k: Kernel, x: Atom) -> Value:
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
                thread = Thread(k)
                thread.run(host.recipe([x], lambda y: y in k.scalars or y in host.values or y in host.stored))
                k.scalars |= {y: value for y, value in thread.values.items() if y in host.deferred}
    return k.scalars[x]


def place(k: Kernel, array: Stored, offset: Exp) -> tuple[Load, ...]:
    """The fields of the element at an offset into an array's memory, to read or to `set`."""
    types = fields(array.element)
    return tuple(k.buffer(array.buffer, type)[offset * len(types) + j] for j, type in enumerate(types))


def offset_of(k: Kernel, array: Stored, indices: Sequence[Exp]) -> Exp:
    offset: Exp = lit(0)
    for axis, index in enumerate(indices):
        if array.strides:
            offset += index * k.size(Size(array.strides[axis]), array.strides[axis])
        else:
            offset = offset * scalar(k, array.shape[axis])[0] + index
    return offset


def operator(k: Kernel, op: Monoid) -> Combine:
    """An operator of the IR as a function on rows of fields."""
    types = [element_of(x) for x in op.combine.params]
    return lambda left, right: Thread(k).call(op.combine, split((*left, *right), types))


def neutral(k: Kernel, op: Monoid) -> Value:
    return tuple(field for x in op.neutral for field in scalar(k, x))


class Thread:
    """One run of a lambda. `shortcut` may supply an array's element in a cheaper way than by its indices."""

    def __init__(self, k: Kernel, shortcut: Callable[[Index], Value | None] = lambda _: None) -> None:
        self.k = k
        self.shortcut = shortcut
        self.values: dict[Var, Value] = {}
        self.ok: Exp = TRUE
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
                self._check(exp, stm.location)
                return ()
            case If():
                return self._branch(exp, stm.targets)
        raise CompileError(
            "a combinator or array operation inside another is not supported yet",
            stm.location,
            "compute it outside, or spell out the scalar operations",
        )

    def _read(self, exp: Index) -> Value:
        k, array = self.k, self.k.host.stored[exp.array]
        element = self.shortcut(exp) or place(k, array, offset_of(k, array, [self[i][0] for i in exp.indices]))
        if self.ok == TRUE:
            return element
        result = k.variables([lit(0, x.type) for x in element], exp.array.name)
        with k.when(self.ok):
            k.set_all(result, element)
        return result

    def _check(self, exp: Assert, location: Location | None) -> None:
        k, record, (holds,) = self.k, self.k.failure_record(), self[exp.condition]
        site = plan.Site(exp.failure, location, tuple(element_of(x) for x in exp.values))
        k.host.sites.append(site)
        with k.when(self.ok & ~holds):
            first = k.effect("atomic_cas", U64, record, 0, lit(0, U64), lit(len(k.host.sites), U64))
            with k.when(first.eq(0)):
                for position, x in enumerate(exp.values, 1):
                    k.set(record[position], *pack(self[x], U64))
        self.ok = k.let(self.ok & holds, "ok")

    def _branch(self, exp: If, targets: Sequence[Var]) -> Value:
        k, before = self.k, self.ok
        results: list[Ref] = [k.variable(lit(0, t), x.name) for x in targets for t in fields(element_of(x))]
        ok = k.variable(before, "ok")
        checked = False
        for side, body in ((k.when(self[exp.condition][0]), exp.then), (k.otherwise(), exp.otherwise)):
            self.ok = before
            with side:
                k.set_all(results, self._body(body))
                if self.ok is not before:
                    k.set(ok, self.ok)
                    checked = True
        self.ok = k.let(ok, "ok") if checked else before
        return tuple(results)
