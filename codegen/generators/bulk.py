"""Fresh buffers with simple contents, for a generator's own use. Each gives the buffer's name."""

from collections.abc import Callable

from soac.codegen.host.env import HostEnv
from soac.codegen.host.size import Size
from soac.codegen.imp import Exp, Lit, lit
from soac.codegen.kernel.loops import thread_kernel
from soac.ir.types import I64, Scalar


def replicate(host: HostEnv, count: Size, value: Lit) -> str:
    return _fill(host, "replicate", count, value.type, lambda _: value)


def zeroes(host: HostEnv, count: Size, element: Scalar) -> str:
    return replicate(host, count, lit(0, element))


def iota(host: HostEnv, count: Size, element: Scalar = I64) -> str:
    return _fill(host, "iota", count, element, lambda index: index.to(element))


def _fill(host: HostEnv, kind: str, count: Size, element: Scalar, value: Callable[[Exp], Exp]) -> str:
    buffer = host.allocate(count * element.size, kind)
    with thread_kernel(host, kind, count, "Fill a buffer.", failure_tolerant=True) as (k, index):
        k.set(k.buffer(buffer, element)[index], value(index))
    return buffer
