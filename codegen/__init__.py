"""From the IR to kernels, and the kernel builder that they are made with. Provisional: any of this may change."""

from soac.codegen.generated import Generated, generate
from soac.codegen.host.env import HostEnv
from soac.codegen.host.size import Size
from soac.codegen.kernel.atomics import AtomicCAS, AtomicLocking, AtomicPrim, Locking, Locks, atomic_update
from soac.codegen.kernel.bins import Bins, update_acc
from soac.codegen.kernel.builder import Kernel, KernelAttrs, KernelConstants, fence_for_arrays, kernel
from soac.codegen.kernel.group import group_reduce, group_scan
from soac.codegen.kernel.loops import group_loop, kernel_loop, thread_kernel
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
    "Locking",
    "Locks",
    "Processor",
    "Size",
    "Target",
    "atomic_update",
    "fence_for_arrays",
    "generate",
    "group_loop",
    "group_reduce",
    "group_scan",
    "kernel",
    "kernel_loop",
    "thread_kernel",
    "update_acc",
]
