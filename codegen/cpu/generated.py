"""A program's code for a CPU, at each stage from Imp on. Each stage is made when it is first asked for."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property

from soac.codegen.cpu.host import HostFunction
from soac.codegen.cpu.llvm.module import module_text
from soac.codegen.cpu.schedules import SCHEDULES
from soac.codegen.cpu.task import CpuHost
from soac.codegen.lower import lower
from soac.ir.nodes import Program
from soac.runtime.native.code import Effort, Processor, object_code, optimised
from soac.runtime.plan import Launch


class GeneratedForCpu:
    def __init__(
        self,
        program: Program,
        processor: Processor,
        strided: Collection[int] = (),
        *,
        deterministic: bool = False,
        tuning: Mapping[str, int] | None = None,
    ) -> None:
        """`strided` are the positions of the arguments that are not dense arrays."""
        host = CpuHost(program.name, processor, deterministic, tuning)
        plan = host.finish(*lower(program, host, SCHEDULES, strided))
        self._processor, self._main = processor, HostFunction(plan)
        self.program = replace(plan, sites=tuple(self._main.sites))
        self._kernels = [function for _, function in host.kernels]
        self._certain = [step.kernel for step in plan.steps if isinstance(step, Launch)]

    @cached_property
    def llvm(self) -> str:
        """All of it, as one module."""
        return module_text(self._processor, self._main.function, dict(enumerate(self._kernels)))

    @property
    def assembly(self) -> str:
        machine = self._processor.machine(Effort.FULL)
        return str(machine.emit_assembly(optimised(self.llvm, machine, Effort.FULL)))

    @property
    def code(self) -> bytes:
        """The host's part, with the kernels that every call launches."""
        certain = {position: self._kernels[position] for position in self._certain}
        return object_code(module_text(self._processor, self._main.function, certain), Effort.FULL, self._processor)

    @property
    def apart(self) -> dict[int, str]:
        """A module for each other kernel."""
        others = (position for position in range(len(self._kernels)) if position not in self._certain)
        return {position: module_text(self._processor, self._kernels[position], {}) for position in others}
