"""What kernels for every device share. A kernel's parameters are whatever it asks of the host while being written."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from soac.codegen import imp
from soac.codegen.code import Code
from soac.codegen.host.env import Host
from soac.codegen.host.size import Size
from soac.codegen.imp import Exp, Load, Memory, Ref, Space, lit
from soac.codegen.tidy import tidy, uses
from soac.codegen.values import Value, fields
from soac.ir.builder import Names
from soac.ir.errors import Location
from soac.ir.nodes import Stm
from soac.ir.types import I64, U64, Scalar, Var
from soac.runtime import plan


class Checks(Protocol):
    """How some statements' checks are made."""

    def check(self, holds: Exp, site: plan.Site, values: Sequence[Value]) -> None: ...

    def load(self, element: Sequence[Load]) -> Value:
        """Read an element that the checks so far may be guarding."""


class AnyKernel(Code):
    """A kernel under construction."""

    def __init__(self, host: Host, location: Location | None) -> None:
        super().__init__()
        self.host = host
        self.location = location
        self.params: dict[Ref | Memory, tuple[plan.Term, Scalar | None]] = {}
        self.scalars: dict[Var, Value] = {}
        """The program's scalars that the prologue has fetched or computed."""
        self.atomics: list[str] = []
        self.prologue: list[imp.Stm] = []
        self.mostly_scalar = False

    def checking(self, stms: Sequence[Stm]) -> AbstractContextManager[Checks]:
        """For any number of runs of these statements."""
        raise NotImplementedError

    @contextmanager
    def at_start(self) -> Iterator[None]:
        """Write into the prologue, which every thread runs first."""
        outer, self.stms = self.stms, self.prologue
        yield
        self.stms = outer

    def parameter(self, term: plan.Term, type: Scalar, hint: str) -> Exp:
        """A real scalar that the host passes."""
        found = next((x for x, source in self.params.items() if isinstance(x, Ref) and source == (term, type)), None)
        if found is None:
            self.params[found := Ref(self.names.fresh(hint), fields(type)[0])] = term, type
        return found

    def size(self, size: Size, hint: str, type: Scalar = I64) -> Exp:
        return self.parameter(size.term, type, hint) if size.known is None else lit(size.known, type)

    def buffer(self, name: str, element: Scalar) -> Memory:
        """One of the host's buffers, seen as an array of a machine type."""
        for x, (term, _) in self.params.items():
            if isinstance(x, Memory) and (term, x.element) == (name, element):
                return x
        self.params[memory := Memory(self.names.fresh(name), element, Space.GLOBAL)] = name, None
        return memory

    def failure_record(self) -> Memory:
        return self.buffer(plan.FAILURE, U64)

    def finish(self, kind: str, summary: str, group_size: int, *, ordered: bool = False) -> tuple[plan.Term, ...]:
        """Add the kernel to the host's, and give the arguments of its launch."""
        host, body = self.host, tidy((*self.prologue, *self.stms))
        used = uses(body)
        params = {x: source for x, source in self.params.items() if x.name in used}
        name = Names(spec.name for spec, _ in host.kernels).fresh(f"{host.name}_{kind}")
        types = tuple(type for _, type in params.values())
        spec = plan.KernelSpec(name, kind, group_size, types, tuple(dict.fromkeys(self.atomics)), ordered)
        host.kernels.append((spec, imp.Function(name, summary, tuple(params), group_size, body, self.mostly_scalar)))
        return tuple(term for term, _ in params.values())
