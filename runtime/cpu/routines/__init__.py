"""The threads, the memory and the way in from Python, in the subset of Python that `soac.runtime.native` compiles."""

from soac.runtime.cpu.routines.calls import enter
from soac.runtime.cpu.routines.heap import allocate, cache_bytes, release, retain
from soac.runtime.cpu.routines.pauses import should_stop
from soac.runtime.cpu.routines.results import array_calloc, array_free, array_malloc, array_realloc
from soac.runtime.cpu.routines.team import arrive, await_turn, launch, thread_count, work
from soac.runtime.native.code import Effort, object_code
from soac.runtime.native.subset import compile_routines
from soac.runtime.native.words import Routine


def build() -> bytes:
    """The object code of `SERVICES`, and of the routines that Python, NumPy and the C library call."""
    services: list[Routine] = [
        allocate,
        retain,
        release,
        launch,
        should_stop,
        await_turn,
        arrive,
        thread_count,
        cache_bytes,
    ]
    handler: list[Routine] = [array_malloc, array_calloc, array_realloc, array_free]
    return object_code(compile_routines([*services, *handler, enter, work]), Effort.LIGHT)
