"""A launch's fault, in words."""

import re
from dataclasses import dataclass

from soac.ir.errors import DeviceError
from soac.runtime.vgpu.errors import Deadlock, OutOfBounds, Race, Trap, Uninitialised
from soac.runtime.vgpu.machine.faults import mode_of, site_of
from soac.runtime.vgpu.machine.state import (
    LANE_BITS,
    SCOPE_MASK,
    THREAD_BITS,
    Fault,
    Finding,
    Launch,
    Mode,
    Scope,
    Space,
)
from soac.runtime.vgpu.memory import Allocation
from soac.runtime.vgpu.ptx import Variable
from soac.runtime.vgpu.translate import Kernel
from soac.runtime.vgpu.translate.layout import Layout

_VERBS = {
    Mode.READ: ("reads", "read"),
    Mode.POLL: ("reads", "read"),
    Mode.WRITE: ("writes", "write"),
    Mode.ATOMIC: ("atomically updates", "atomic update"),
    Mode.EXCHANGE: ("atomically updates", "atomic update"),
}
_MEETINGS: dict[int, tuple[type[DeviceError], str, str]] = {
    Fault.TRAP: (Trap, "traps", ""),
    Fault.NOT_IN_MASK: (Deadlock, "is not in the mask of its own warp operation", ""),
    Fault.BAD_BARRIER: (Deadlock, "names a barrier above 15, or a thread count that is not a multiple of 32", ""),
    Fault.STUCK: (Deadlock, "waits for threads that never arrive", "while {} waits elsewhere, or with another mask"),
    Fault.SPINNING: (Deadlock, "spins, and no resident thread makes progress", ""),
    Fault.OTHER_BARRIER: (Deadlock, "waits at a divergent barrier", "while {} waits at another"),
    Fault.BYPASSED: (Deadlock, "waits at a divergent barrier or warp operation", "which {} has skipped, to go on to"),
}
"""The error, what the thread did, and what part another had in it."""
_SIGNAL = re.compile(r"\.(?:cas|exch|volatile|relaxed|acquire|release)\.|\b(?:membar|fence)\.")


@dataclass(frozen=True, slots=True)
class Report:
    finding: Finding
    launch: Launch
    kernel: Kernel
    allocations: list[Allocation]

    def error(self) -> DeviceError:
        finding = self.finding
        error, deed, other = _MEETINGS.get(finding.fault) or self._undefined_value() or self._bad_access()
        lines = [f"kernel {self.kernel.function.name}: {self._thread(finding.who)} {deed}", self._line(finding.deed)]
        if finding.other_who:
            lines += [other.format(self._thread(finding.other_who)), self._line(finding.other_deed)]
        if error is Race:
            lines.append(f"help: {self._remedy()}")
        if finding.fault == Fault.MISALIGNED:
            lines += self._loose_alignment()
        groups = self.launch.grid_x * self.launch.grid_y * self.launch.grid_z
        if finding.fault == Fault.SPINNING and groups > self.launch.resident:
            resident = f"only {self.launch.resident} of the {groups} groups are resident at once"
            lines.append(f"help: {resident}, so none may wait for one that has not started")
        return error("\n".join(lines))

    def _thread(self, who: int) -> str:
        launch, (group, thread) = self.launch, divmod(who, 1 << THREAD_BITS)
        within = _coordinates(thread, launch.block_x, launch.block_y)
        return f"thread {within} of group {_coordinates(group - 1, launch.grid_x, launch.grid_y)}"

    def _line(self, deed: int) -> str:
        return self.kernel.sites[site_of(deed)].quoted(self.kernel.files)

    def _undefined_value(self) -> tuple[type[DeviceError], str, str] | None:
        if self.finding.fault != Fault.UNDEFINED_VALUE:
            return None
        if "shfl" in self.kernel.sites[site_of(self.finding.other_deed)].text:
            origin = "a shuffle whose source lane has exited, does not exist or is not in the mask"
        else:
            origin = "a read of shared memory that is uninitialised"
        return Uninitialised, "uses an undefined value", f"which comes from {origin}"

    def _bad_access(self) -> tuple[type[DeviceError], str, str]:
        finding = self.finding
        verb, space = _VERBS[Mode(mode_of(finding.deed))][0], Space(finding.space).name.lower()
        deed = f"{verb} {finding.size} bytes of {space} memory"
        if finding.fault == Fault.READ_ONLY:
            return OutOfBounds, f"{deed} that are constant", ""
        deed += f" at {self._place()}"
        if finding.fault == Fault.RACE:
            return Race, deed, f"in a race with the {_VERBS[Mode(mode_of(finding.other_deed))][1]} by {{}}"
        if finding.fault == Fault.UNDEFINED:
            return Uninitialised, f"{deed}, which is uninitialised", ""
        problem = f"misaligned for {finding.size} bytes" if finding.fault == Fault.MISALIGNED else "out of bounds"
        return OutOfBounds, f"{deed}, which is {problem}", ""

    def _variables(self) -> dict[Variable, int]:
        """Those in the space of the access, with their addresses."""
        layouts: dict[int, Layout] = {Space.SHARED: self.kernel.shared, Space.LOCAL: self.kernel.local}
        return layouts[self.finding.space].starts if self.finding.space in layouts else {}

    def _loose_alignment(self) -> list[str]:
        """Numba takes no alignment below 8."""
        address, size = self.finding.address, self.finding.size
        return [
            f"help: {x.name} is declared with an alignment of {x.alignment}. In Numba, give it alignment={max(size, 8)}"
            for x, start in self._variables().items()
            if address - start in range(0, x.size, size)
        ]

    def _place(self) -> str:
        launch, space, address = self.launch, self.finding.space, self.finding.address
        if space in (Space.SHARED, Space.LOCAL):
            places = [(start, variable.size, variable.name) for variable, start in self._variables().items()]
            if space == Space.SHARED and (launch.dynamic_size or not places):
                places.append((launch.dynamic_start, launch.dynamic_size, "dynamic shared memory"))
        else:
            places = [(allocation.address, len(allocation.data), "an allocation") for allocation in self.allocations]
        nearest = min(places, key=lambda place: max(place[0] - address, address - place[0] - place[1]), default=None)
        if nearest is None or abs(address - nearest[0]) > nearest[1] + 2**20:
            return f"{address % 2**64:#x}"
        start, length, what = nearest
        arrays = [x for allocation in self.allocations if allocation.address == start for x in allocation.arrays]
        if named := [x for x in arrays if x.holds(address)] or (arrays if self.finding.fault == Fault.OUTSIDE else []):
            return " or ".join(x.element(address) for x in named)
        return f"offset {address - start} of {what} of {length} bytes"

    def _remedy(self) -> str:
        finding = self.finding
        apart, scopes = finding.who ^ finding.other_who, {finding.deed & SCOPE_MASK, finding.other_deed & SCOPE_MASK}
        if Scope.NONE not in scopes:
            return "an access with the scope of a group (.cta) is not atomic for other groups"
        if apart >> THREAD_BITS:
            return (
                "make both atomic, or order them: the earlier thread fences and then sets an atomic flag, "
                "and the later one sees the flag and then fences, all with the scope of the device"
            )
        meeting = "a barrier" if apart >> LANE_BITS else "a barrier or a warp sync (a shuffle or a vote will not do)"
        fences = "; a lock or a flag needs a fence on each side" * self._has_signals()
        return f"make both atomic, or put {meeting} between them{fences}"

    def _has_signals(self) -> bool:
        return any(_SIGNAL.search(line.text) for line in self.kernel.sites)


def _coordinates(index: int, width: int, height: int) -> tuple[int, int, int]:
    return index % width, index // width % height, index // width // height
