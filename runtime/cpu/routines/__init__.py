"""The threads, the memory and the way in from Python, in the subset of Python that `soac.runtime.native` compiles."""

from soac.runtime.cpu.routines.calls import enter
from soac.runtime.cpu.routines.heap import allocate, cache_bytes, drop_result, release, retain
from soac.runtime.cpu.routines.pauses import should_stop
from soac.runtime.cpu.routines.team import arrive, await_turn, launch, thread_count, work
from soac.runtime.native.code import Effort, object_code
from soac.runtime.native.subset import compile_routines
from soac.runtime.native.words import Routine


def build() -> bytes:
    """The object code of `SERVICES`, and of the routines that Python and the C library call."""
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
    return object_code(compile_routines([*services, enter, drop_result, work]), Effort.LIGHT)
