"""What every kernel for a GPU starts with."""

from dataclasses import dataclass

from soac.codegen.imp import Exp, Memory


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


@dataclass(frozen=True, slots=True)
class Locks:
    """An array of locks: `count` words of a memory, a power of two, from `first` on."""

    memory: Memory
    first: int
    count: int


@dataclass(frozen=True, slots=True)
class KernelEnv:
    constants: KernelConstants
    locks: Locks
    """Those that all accumulators share, in global memory. Every kernel finds them unlocked, and leaves them so."""
