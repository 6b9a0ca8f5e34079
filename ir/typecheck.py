"""Check all that the nodes promise, so that the passes and the code generator may rely on it."""

from __future__ import annotations

import builtins
import string
from collections.abc import Iterable, Sequence

from soac.ir.builder import result_types
from soac.ir.errors import CompileError, Location
from soac.ir.nodes import (
    Apply,
    Assert,
    Body,
    Cast,
    Failure,
    Hist,
    If,
    Index,
    Lambda,
    Monoid,
    Program,
    Reduce,
    Scan,
    Soac,
    Stm,
    Update,
)
from soac.ir.printer import show_atom, show_type
from soac.ir.sizes import EqualSizes
from soac.ir.traverse import operands
from soac.ir.types import BOOL, I64, Array, Atom, Const, Scalar, Type, Var, const, element_of, shape_of


def typecheck(program: Program, location: Location | None = None) -> None:
    """Raise `CompileError` at the first fault. `location` stands in where no statement has one."""
    checker = _Checker(EqualSizes((*program.sizes, *program.params)), location)
    checker.parameters(program.sizes, program.params)
    checker.body((), program.body)


def check_parameters(sizes: Sequence[Var], params: Sequence[Var]) -> None:
    """Check the head of a program alone."""
    _Checker(EqualSizes(), None).parameters(sizes, params)


def _types(atoms: Iterable[Atom]) -> tuple[Type, ...]:
    return tuple(x.type for x in atoms)


def _show(types: Iterable[Type]) -> str:
    return f"({', '.join(map(show_type, types))})"


class _Checker:
    def __init__(self, sizes: EqualSizes, location: Location | None) -> None:
        self._sizes, self._location = sizes, location
        self._scope: dict[str, Var] = {}
        self._ever_bound: set[str] = set()

    def error(self, message: str, help: str | None = None) -> CompileError:
        return CompileError(message, self._location, help)

    def expect(self, what: str, found: Sequence[Type], wanted: Sequence[Type]) -> None:
        if tuple(found) != tuple(wanted):
            raise self.error(f"{what} must be {_show(wanted)}, not {_show(found)}")

    def parameters(self, sizes: Sequence[Var], params: Sequence[Var]) -> None:
        self.expect("the sizes", _types(sizes), [I64] * len(sizes))
        for x in (*sizes, *params):
            self.bind(x)
        used = [size for x in params for size in shape_of(x)]
        for size in used:
            if isinstance(size, Var) and size not in sizes:
                raise self.error(f"{size.name} sizes a parameter, so it must be one of the program's sizes")
        for size in sizes:
            if size not in used:
                raise self.error(f"no parameter's shape gives the size {size.name}")

    def bind(self, x: Var) -> None:
        if not (x.name.isascii() and x.name.isidentifier()):
            raise self.error(f"the name {x.name!r} is not an ASCII identifier")
        if x.name in self._ever_bound:
            raise self.error(f"{x.name} is bound twice", "a name is bound once in the whole program")
        if isinstance(x.type, Array):
            self.shape(x.type.shape)
        self._ever_bound.add(x.name)
        self._scope[x.name] = x

    def use(self, x: Atom) -> None:
        if isinstance(x, Const):
            if not _is_exact(x):
                raise self.error(f"{x.value!r} is not a value of type {x.type}", "make constants with const()")
        elif (bound := self._scope.get(x.name)) is None:
            raise self.error(f"{x.name} is not in scope")
        elif bound != x:
            raise self.error(f"{x.name} is bound as {show_type(bound.type)} but used as {show_type(x.type)}")

    def scalars(self, what: str, atoms: Iterable[Atom]) -> None:
        for x in atoms:
            if isinstance(x.type, Array):
                raise self.error(f"{what} must be scalars, but {show_atom(x)} is {show_type(x.type)}")

    def shape(self, shape: Sequence[Atom]) -> None:
        if not shape:
            raise self.error("a shape must have at least one size")
        self.expect("the sizes", _types(shape), [I64] * len(shape))
        for size in shape:
            self.use(size)
            if isinstance(size, Const) and size.value < 0:
                raise self.error(f"the size {size.value} is negative")

    def body(self, params: Sequence[Var], body: Body) -> EqualSizes:
        """Gives what is known of sizes at the body's end."""
        depth, sizes, location = len(self._scope), self._sizes, self._location
        self._sizes = inner = sizes.branch()
        for x in params:
            self.bind(x)
        for stm in body.stms:
            self._location = stm.location or location
            self.stm(stm)
        self._sizes, self._location = sizes, location
        for result in body.results:
            self.use(result)
        while len(self._scope) > depth:
            self._scope.popitem()
        return inner

    def function(self, what: str, function: Lambda, params: Sequence[Type]) -> tuple[Type, ...]:
        self.expect(f"the parameters of {what}", _types(function.params), params)
        self.body(function.params, function.body)
        self.scalars(f"the results of {what}", function.body.results)
        return _types(function.body.results)

    def stm(self, stm: Stm) -> None:
        for x in operands(stm.exp):
            self.use(x)
        match stm.exp:
            case Apply() | Cast():
                self.scalars("the operands", operands(stm.exp))
            case Index(array, indices):
                self.expect(f"the indices of {array.name}", _types(indices), [I64] * self.rank(array))
            case Assert(condition, failure, values):
                self.expect("the condition", [condition.type], [BOOL])
                self.failure(failure, values)
            case If():
                self.branches(stm.exp, stm.targets)
            case Soac():
                self.soac(stm.exp)
        if not isinstance(stm.exp, If):
            self.expect("the types bound", _types(stm.targets), result_types(stm.exp, self._location))
        for x in stm.targets:
            self.bind(x)
        self._sizes.learn(stm)

    def rank(self, array: Atom) -> int:
        if not isinstance(array.type, Array):
            raise self.error(f"{show_atom(array)} is {array.type}, not an array")
        return len(array.type.shape)

    def failure(self, failure: Failure, values: Sequence[Atom]) -> None:
        error = getattr(builtins, failure.error, None)
        if not (isinstance(error, type) and issubclass(error, Exception)):
            raise self.error(f"{failure.error} is not a built-in exception")
        try:
            error("")
        except TypeError:
            raise self.error(f"{failure.error} cannot be raised with a message alone") from None
        if not all(isinstance(x.type, Scalar) and x.type.kind != "c" for x in values):
            raise self.error(f"the values in a message must be real scalars, not {_show(_types(values))}")
        if _count_fields(failure.message) != len(values):
            message = f"the message must have one plain {{}} for each of its {len(values)} values"
            raise self.error(message, "write a brace itself as {{ or }}")

    def branches(self, exp: If, targets: Sequence[Var]) -> None:
        self.expect("the condition", [exp.condition.type], [BOOL])
        sides = [(side.results, self.body((), side)) for side in (exp.then, exp.otherwise)]
        for size in (size for x in targets for size in shape_of(x)):
            if isinstance(size, Var) and size.name not in self._scope:
                raise self.error(f"the size {size.name} of a branch's result must be bound outside the branch")
        for results, sizes in sides:
            if len(results) != len(targets) or not all(
                _alike(*pair, sizes) for pair in zip(results, targets, strict=True)
            ):
                first, second = (_show(_types(results)) for results, _ in sides)
                raise self.error(f"one branch gives {first} and the other {second}, for {_show(_types(targets))}")

    def soac(self, exp: Soac) -> None:
        self.shape(exp.shape)
        results = self.function("the body", exp.body, [I64] * len(exp.shape))
        match exp:
            case Reduce() | Scan():
                folded = self.monoid(exp.op)
                self.expect("the body's first results", results[: len(folded)], folded)
                if isinstance(exp, Scan):
                    if len(exp.shape) != 1:
                        raise self.error(f"a scan has one dimension, not {len(exp.shape)}")
                    self.function("the function after the scan", exp.post, (I64, *results))
            case Update():
                elements = self.destinations(exp.dest)
                self.expect("the body's results", results, (*[I64] * self.rank(exp.dest[0]), *elements))
                if isinstance(exp, Hist):
                    self.expect("the neutral element", self.monoid(exp.op), elements)

    def monoid(self, op: Monoid) -> tuple[Type, ...]:
        if not op.neutral:
            raise self.error("an operator must have at least one field")
        self.scalars("the fields of the neutral element", op.neutral)
        fields = _types(op.neutral)
        self.expect("the operator's results", self.function("the operator", op.combine, fields * 2), fields)
        return fields

    def destinations(self, dest: Sequence[Var]) -> tuple[Type, ...]:
        if not dest:
            raise self.error("there must be at least one destination")
        if not all(self._sizes.same(shape_of(x), shape_of(dest[0])) for x in dest):
            message = f"the destinations must have one shape, but are {_show(_types(dest))}"
            raise self.error(message, "assert first that their sizes are equal")
        return tuple(map(element_of, dest))


def _is_exact(x: Const) -> bool:
    try:
        return repr(const(x.value, x.type).value) == repr(x.value)
    except (OverflowError, TypeError, ValueError):
        return False


def _count_fields(template: str) -> int | None:
    """The number of `{}` fields, or `None` if there is a field of another kind or a stray brace."""
    try:
        fields = [field for _, *field in string.Formatter().parse(template) if field[0] is not None]
    except ValueError:
        return None
    return None if any(map(any, fields)) else len(fields)


def _alike(x: Atom, y: Atom, sizes: EqualSizes) -> bool:
    return element_of(x) is element_of(y) and sizes.same(shape_of(x), shape_of(y))
