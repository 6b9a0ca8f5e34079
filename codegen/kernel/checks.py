"""Checks in a GPU's kernels.

A thread whose check fails notes that in registers and carries on, so that it strands no barrier and keeps no lock.
From then on it reads no array. Nothing branches, so the loads of a checked gather are all in flight together. The note
goes to the call's failure record before any other thread can see the garbage that this one has computed.
"""

from collections.abc import Sequence

from soac.codegen.imp import TRUE, Exp, Load, Op, Space, lit, select
from soac.codegen.kernel.base import AnyKernel
from soac.codegen.kernel.packing import pack
from soac.codegen.values import Value
from soac.ir.nodes import Assert, Stm
from soac.ir.traverse import makes_arrays, walk
from soac.ir.types import BOOL, U8, U32, U64
from soac.runtime import plan

_NO_ROOM = 2**32 - 1


class NotedChecks:
    """A thread's first failure among some statements: its site's position plus one, and its values."""

    def __init__(self, k: AnyKernel, stms: Sequence[Stm]) -> None:
        widths = [len(stm.exp.values) for stm in walk(stms) if isinstance(stm.exp, Assert)]
        self._k, self._asserts = k, bool(widths)
        self._any = self._asserts or makes_arrays(stms)
        self._site = k.variable(lit(0, U32), "failed")
        self._values = k.variables([lit(0, U64)] * max(widths, default=0), "culprit")

    @property
    def ok(self) -> Exp:
        return self._site.eq(0) if self._any else TRUE

    def check(self, holds: Exp, site: plan.Site, values: Sequence[Value]) -> None:
        k, ok = self._k, self._k.let(self.ok, "ok")
        k.host.sites.append(site)
        for held, value in zip(self._values, values, strict=False):
            k.set(held, select(ok, pack(value, U64)[0], held))
        k.set(self._site, select(ok & ~holds, lit(len(k.host.sites), U32), self._site))

    def give_up(self, condition: Exp) -> None:
        """Fail along with another thread, which must have reported already."""
        self._k.set(self._site, select(self.ok & condition, lit(len(self._k.host.sites), U32), self._site))

    def need(self, count: Exp, capacity: Exp, request: Load) -> None:
        with self._k.when(self.ok & (capacity < count)):
            self._k.do("atomic_store", request.memory, request.index, count)
            self._k.set(self._site, _NO_ROOM)

    def load(self, element: Sequence[Load]) -> Value:
        """An element's fields, or garbage once a check has failed."""
        if not self._any:
            return tuple(element)
        if element[0].memory.space is Space.REGISTERS:  # Elsewhere, any place could be one that another thread writes.
            return tuple(x.memory[select(self.ok, x.index, 0)] for x in element)
        loads = (Op("load_if", (self.ok, x.memory, x.index), U8 if x.type is BOOL else x.type) for x in element)
        return tuple(value.ne(0) if x.type is BOOL else value for x, value in zip(element, loads, strict=True))

    def report(self) -> None:
        if not self._asserts:
            return
        k, record = self._k, self._k.failure_record()
        word = self._site.to(U64) + k.size(k.host.lap, "lap", U64) if k.host.lap.known is None else self._site.to(U64)
        failed = ~self.ok & self._site.ne(_NO_ROOM) if k.host.room and k.host.room.used else ~self.ok
        with k.when(failed), k.when(k.effect("atomic_cas", U64, record, 0, lit(0, U64), word).eq(0)):
            for position, value in enumerate(self._values, 1):
                k.set(record[position], value)
