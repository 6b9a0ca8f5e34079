"""From the IR to kernels, and the kernel builder that they are made with. Provisional: any of this may change."""

from soac.codegen.generated import Generated, generate
from soac.codegen.generators.bulk import iota, replicate, zeroes
from soac.codegen.host.env import HostEnv, Stored
from soac.codegen.host.size import Size
from soac.codegen.host.versions import Version, choose, threshold, tuning_key
from soac.codegen.kernel.atomics import AtomicCAS, AtomicLocking, AtomicPrim, Locking, atomic_update
from soac.codegen.kernel.bins import Bins, update_acc
from soac.codegen.kernel.builder import Kernel, KernelAttrs, fence_for_arrays, kernel
from soac.codegen.kernel.env import KernelConstants, KernelEnv, Locks
from soac.codegen.kernel.group import group_reduce, group_scan
from soac.codegen.kernel.loops import (
    group_cover_space,
    group_loop,
    is_active,
    kernel_loop,
    thread_kernel,
    virtualise_groups,
    write_thread_result,
)
from soac.codegen.kernel.scratch import kernel_alloc
from soac.codegen.kernel.team import Team
from soac.codegen.target import Target
from soac.runtime.native.code import Processor

__all__ = [
    "AtomicCAS",
    "AtomicLocking",
    "AtomicPrim",
    "Bins",
    "Generated",
    "HostEnv",
    "Kernel",
    "KernelAttrs",
    "KernelConstants",
    "KernelEnv",
    "Locking",
    "Locks",
    "Processor",
    "Size",
    "Stored",
    "Target",
    "Team",
    "Version",
    "atomic_update",
    "choose",
    "fence_for_arrays",
    "generate",
    "group_cover_space",
    "group_loop",
    "group_reduce",
    "group_scan",
    "iota",
    "is_active",
    "kernel",
    "kernel_alloc",
    "kernel_loop",
    "replicate",
    "thread_kernel",
    "threshold",
    "tuning_key",
    "update_acc",
    "virtualise_groups",
    "write_thread_result",
    "zeroes",
]
