"""The scheduler, the checks and the counters, in the Python subset that `soac.runtime.native.subset` compiles."""

import threading
from functools import cache

from soac.runtime.cache import cached
from soac.runtime.forks import renew_after_fork
from soac.runtime.native.code import Effort, HostCode, object_code, toolchain
from soac.runtime.native.subset import compile_routines
from soac.runtime.native.words import Routine
from soac.runtime.vgpu.machine.access import access
from soac.runtime.vgpu.machine.faults import use_undefined
from soac.runtime.vgpu.machine.halves import narrow, widen
from soac.runtime.vgpu.machine.heap import release
from soac.runtime.vgpu.machine.local import load_origin, store_origin
from soac.runtime.vgpu.machine.scheduler import advance, begin
from soac.runtime.vgpu.machine.signals import acquire, announce

_EXPORTED: list[Routine] = [
    access,
    acquire,
    advance,
    announce,
    begin,
    load_origin,
    narrow,
    release,
    store_origin,
    use_undefined,
    widen,
]

# Two threads that both missed the cache would each compile, and one copy would be freed while in use.
_LOCK = renew_after_fork(threading.RLock())


@cache
def _code() -> HostCode:
    def build() -> bytes:
        return object_code(compile_routines(_EXPORTED), Effort.LIGHT)

    return HostCode(cached(["virtual GPU", toolchain()], build))


@cache
def address_of(routine: Routine) -> int:
    """Where a routine's host code is. All kernels share it."""
    with _LOCK:
        return _code().address(routine.__name__)
