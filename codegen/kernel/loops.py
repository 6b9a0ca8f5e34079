"""Share a range among threads, so that neighbouring threads take neighbouring indices."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from soac.codegen.host.env import HostEnv
from soac.codegen.host.size import Size
from soac.codegen.imp import Exp, Operand
from soac.codegen.kernel.builder import Kernel, KernelAttrs, kernel


def kernel_loop(k: Kernel, count: Operand, hint: str = "i") -> AbstractContextManager[Exp]:
    """Among all the threads of the kernel."""
    return k.count(k.constants.global_id, count, k.constants.thread_count, hint)


def group_loop(k: Kernel, count: Operand, hint: str = "i") -> AbstractContextManager[Exp]:
    """Among the threads of each group."""
    return k.count(k.constants.local_id, count, k.constants.group_size, hint)


@contextmanager
def thread_kernel(
    host: HostEnv, kind: str, count: Size, summary: str, *, failure_tolerant: bool = False
) -> Iterator[tuple[Kernel, Exp]]:
    """A kernel whose body runs once for each index below `count`, with no cooperation."""
    attrs = KernelAttrs.default(count, failure_tolerant=failure_tolerant)
    with kernel(host, kind, attrs, summary) as k, kernel_loop(k, k.size(count, "count")) as index:
        yield k, index
