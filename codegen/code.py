"""Write Imp statements with Python's own `with` blocks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from soac.codegen import imp
from soac.codegen.imp import Exp, Lit, Load, Memory, Operand, Ref, Space, as_exp, lit
from soac.ir.builder import Names
from soac.ir.types import Scalar


class Code:
    """Collects statements into the innermost open block."""

    def __init__(self) -> None:
        self.names = Names()
        self.stms: list[imp.Stm] = []
        self.loop_depth = 0

    def let(self, value: Exp, hint: str = "t") -> Exp:
        """Compute a value here and now. Without this, an expression is computed wherever it is used."""
        if isinstance(value, Lit) or (isinstance(value, Ref) and not value.mutable):
            return value
        ref = Ref(self.names.fresh(hint), value.type)
        self.stms.append(imp.Assign(ref, value))
        return ref

    def variable(self, initial: Exp, hint: str = "v") -> Ref:
        """A variable that `set` may change."""
        ref = Ref(self.names.fresh(hint), initial.type, mutable=True)
        self.stms.append(imp.Assign(ref, initial))
        return ref

    def set(self, target: Ref | Load, value: Operand) -> None:
        value = as_exp(value, target.type)
        assert value.type is target.type, f"a {value.type} stored as a {target.type}"
        if value != target:
            self.stms.append(imp.Assign(target, value))

    def lets(self, values: Sequence[Exp], hint: str = "t") -> tuple[Exp, ...]:
        return tuple(self.let(value, hint) for value in values)

    def variables(self, initial: Sequence[Exp], hint: str = "v") -> tuple[Ref, ...]:
        return tuple(self.variable(value, hint) for value in initial)

    def set_all(self, targets: Sequence[Ref | Load], values: Sequence[Exp]) -> None:
        """Assign at once: every value is computed before any target changes."""
        changed: list[Ref | Memory] = []
        safe = []
        for target, value in zip(targets, values, strict=True):
            safe.append(self.let(value) if any(x in changed for x in imp.nodes(value)) else value)
            changed.append(target.memory if isinstance(target, Load) else target)
        for target, value in zip(targets, safe, strict=True):
            self.set(target, value)

    def do(self, name: str, *args: Operand | Memory) -> None:
        self.stms.append(imp.Do(name, _arguments(args)))

    def effect(self, name: str, type: Scalar, *args: Operand | Memory, hint: str = "t") -> Exp:
        return self.let(imp.Effect(name, _arguments(args), type), hint)

    def comment(self, text: str) -> None:
        self.stms.append(imp.Comment(text))

    def registers(self, element: Scalar, count: int, hint: str) -> Memory:
        memory = Memory(self.names.fresh(hint), element, Space.REGISTERS)
        self.stms.append(imp.Declare(memory, lit(count)))
        return memory

    def at(self, address: Exp, element: Scalar) -> Memory:
        """On a CPU, the array that starts at an address."""
        memory = Memory(self.names.fresh("at"), element, Space.GLOBAL)
        self.stms.append(imp.Declare(memory, address, dynamic=True))
        return memory

    def address(self, memory: Memory) -> Exp:
        """The inverse of `at`."""
        return imp.Op("address", (memory,), Scalar.I64)

    @contextmanager
    def block(self, *, repeats: bool = False) -> Iterator[list[imp.Stm]]:
        outer, self.stms = self.stms, []
        self.loop_depth += repeats
        yield self.stms
        self.loop_depth -= repeats
        self.stms = outer

    @contextmanager
    def when(self, condition: Exp) -> Iterator[None]:
        with self.block() as then:
            yield
        self.stms.append(imp.If(condition, tuple(then)))

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """The other side of the `when` just before."""
        branch = self.stms.pop()
        assert isinstance(branch, imp.If)
        with self.block() as otherwise:
            yield
        self.stms.append(imp.If(branch.condition, branch.then, tuple(otherwise)))

    @contextmanager
    def count(self, start: Operand, stop: Operand, step: Operand = 1, hint: str = "i") -> Iterator[Exp]:
        """A loop that stays a loop."""
        counter = Ref(self.names.fresh(hint), Scalar.I64)
        with self.block(repeats=True) as body:
            yield counter
        bounds = (as_exp(x).to(Scalar.I64) for x in (start, stop, step))
        self.stms.append(imp.For(counter, next(bounds), next(bounds), next(bounds), tuple(body)))

    @contextmanager
    def unrolled(self, start: int, stop: int, hint: str = "j") -> Iterator[Exp]:
        """A loop that the back end unrolls, so its counter may index registers. Numba sees the body once."""
        if stop - start == 1:
            yield lit(start)
            return
        counter = Ref(self.names.fresh(hint), Scalar.I64)
        with self.block(repeats=True) as body:
            yield counter
        if start < stop:
            self.stms.append(imp.For(counter, lit(start), lit(stop), lit(1), tuple(body), unroll=True))

    @contextmanager
    def loop(self) -> Iterator[None]:
        """Repeat until `break_if`."""
        with self.block(repeats=True) as body:
            yield
        self.stms.append(imp.Loop(tuple(body)))

    def break_if(self, condition: Exp) -> None:
        self.stms.append(imp.If(condition, (imp.Leave("break"),)))

    def return_if(self, condition: Exp) -> None:
        self.stms.append(imp.If(condition, (imp.Leave("return"),)))


def _arguments(args: Sequence[Operand | Memory]) -> tuple[Exp | Memory, ...]:
    return tuple(x if isinstance(x, Memory) else as_exp(x) for x in args)
