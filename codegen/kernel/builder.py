"""Open a kernel. Its parameters are whatever it asks of the host while it is being written."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from soac.codegen import imp
from soac.codegen.code import Code
from soac.codegen.host.env import HostEnv
from soac.codegen.host.size import Size
from soac.codegen.imp import Exp, Memory, Operand, Ref, Space, as_exp, lit
from soac.codegen.tidy import tidy, uses
from soac.codegen.values import Value, fields
from soac.ir.builder import Names
from soac.ir.errors import CompileError, Location
from soac.ir.types import I32, I64, U32, U64, Scalar, Var
from soac.runtime import plan

_MOST_PARAMETERS = 4096 // 8


@dataclass(frozen=True, slots=True)
class KernelAttrs:
    """How a kernel is launched."""

    groups: Size
    group_size: int
    persistent: bool = False
    """Launch no more groups than the device runs at once. They must then loop over the work."""
    shared: Size = Size(0)  # noqa: RUF009
    """Dynamic shared memory, in bytes. The generator checks that it fits; `alloc_local` checks the static part."""
    failure_tolerant: bool = False
    """Safe to run after a check in an earlier kernel has failed."""

    @staticmethod
    def default(threads: Size, *, failure_tolerant: bool = False) -> KernelAttrs:
        """For independent threads that share a range with `kernel_loop`."""
        return KernelAttrs(threads.ceil_div(256), 256, persistent=True, failure_tolerant=failure_tolerant)


@dataclass(frozen=True, slots=True)
class KernelConstants:
    """Where a thread stands. What is within a group is an `i32`, and what is across groups an `i64`."""

    local_id: Exp
    lane: Exp
    wave: Exp
    group_id: Exp
    group_count: Exp
    group_size: int
    wave_size: int

    @property
    def waves(self) -> int:
        return self.group_size // self.wave_size

    @property
    def global_id(self) -> Exp:
        return self.group_id * self.group_size + self.local_id

    @property
    def thread_count(self) -> Exp:
        return self.group_count * self.group_size


class Kernel(Code):
    """A kernel under construction."""

    def __init__(self, host: HostEnv, attrs: KernelAttrs, location: Location | None) -> None:
        super().__init__()
        self.host = host
        self.location = location
        self.params: dict[Ref | Memory, tuple[plan.Term, Scalar | None]] = {}
        self.scalars: dict[Var, Value] = {}
        """The program's scalars that the prologue has fetched or computed."""
        self.atomics: list[str] = []
        self.prologue: list[imp.Stm] = []
        self._shared_bytes = 0
        with self.at_start():
            self.constants = self._constants(attrs.group_size, host.target.wave_size)
            if host.sites and not attrs.failure_tolerant:
                self.comment("Leave if an earlier kernel failed. All groups agree on that, whatever this one does.")
                failed = self.effect("atomic_load", U64, self.failure_record(), 0, hint="failed")
                self.return_if(failed - 1 < len(host.sites))

    def _constants(self, group_size: int, wave_size: int) -> KernelConstants:
        thread = self.let(imp.Op("thread_index", (), I32), "thread")
        lane, wave = self.let(thread % wave_size, "lane"), self.let(thread // wave_size, "wave")
        group = self.let(imp.Op("group_index", (), I32).to(I64), "group")
        groups = self.let(imp.Op("group_count", (), I32).to(I64), "groups")
        return KernelConstants(thread, lane, wave, group, groups, group_size, wave_size)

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

    def take_ticket(self) -> Exp:
        """How many groups came here before this one. Every group must come, once: the last resets the counter."""
        ticket = self.alloc_local(U32, 1, "ticket")
        with self.when(self.constants.local_id.eq(0)):
            last = (self.constants.group_count - 1).to(U32)
            self.set(ticket[0], self.effect("atomic_wrap", U32, self.buffer(plan.ZEROS, U32), 0, last))
        self.barrier()
        return ticket[0].to(I64)

    def alloc_local(self, element: Scalar, count: int, hint: str) -> Memory:
        """Shared memory of a constant size."""
        self._shared_bytes += -(-count * element.size // 16) * 16
        if self._shared_bytes > self.host.target.static_shared_bytes:
            raise CompileError("the elements are too wide for shared memory", self.location, "use fewer fields")
        self.prologue.append(imp.Declare(memory := Memory(self.names.fresh(hint), element, Space.SHARED), lit(count)))
        return memory

    def dynamic_local(self, element: Scalar, offset: Operand, hint: str) -> Memory:
        """The part of `KernelAttrs.shared` from a byte offset on."""
        memory = Memory(self.names.fresh(hint), element, Space.SHARED)
        self.prologue.append(imp.Declare(memory, as_exp(offset), dynamic=True))
        return memory

    def barrier(self) -> None:
        self.do("sync_group")

    def wave_barrier(self) -> None:
        self.do("sync_wave")

    def fence(self, scope: str) -> None:
        self.do(f"fence_{scope}")


def fence_for_arrays(*arrays: Memory) -> str:
    """The narrowest scope of a fence that orders accesses to these arrays."""
    return "device" if any(array.space is Space.GLOBAL for array in arrays) else "group"


@contextmanager
def kernel(
    host: HostEnv, kind: str, attrs: KernelAttrs, summary: str, location: Location | None = None
) -> Iterator[Kernel]:
    """Write a kernel, and add its launch to the plan."""
    k = Kernel(host, attrs, location)
    yield k
    body = tidy((*k.prologue, *k.stms))
    used = uses(body)
    params = {x: source for x, source in k.params.items() if x.name in used}
    if len(params) > _MOST_PARAMETERS:
        raise CompileError(f"a kernel needs {len(params)} parameters, and {_MOST_PARAMETERS} is the limit", location)
    position = len(host.kernels)
    name = Names(spec.name for spec, _ in host.kernels).fresh(f"{host.name}_{kind}")
    types = tuple(type for _, type in params.values())
    spec = plan.KernelSpec(name, kind, attrs.group_size, types, tuple(dict.fromkeys(k.atomics)))
    host.kernels.append((spec, imp.Function(name, summary, tuple(params), attrs.group_size, body)))
    groups = (
        attrs.groups.at_most(Size(plan.Resident(position, attrs.shared.term))) if attrs.persistent else attrs.groups
    )
    host.steps.append(plan.Launch(position, groups.term, tuple(term for term, _ in params.values()), attrs.shared.term))
