"""The GIL and Ctrl-C. A call keeps the GIL until it proves to be more than a moment's work."""

from soac.runtime.cpu.routines.primitives import (
    C_INT,
    call_one,
    check_signals,
    decref,
    error_occurred,
    load,
    nanoseconds,
    pthread_self,
    relax,
    restore_thread,
    save_thread,
    sched_yield,
    store,
)
from soac.runtime.cpu.state import Call, Stop

_BETWEEN_CHECKS = 100_000_000
"""In nanoseconds. A check takes the GIL, for which it may wait 5 ms."""
_SPINS = 200


def leave_python(call: Call) -> None:
    if not call.python_thread:
        call.python_thread = save_thread()
        call.next_check = nanoseconds() + _BETWEEN_CHECKS


def enter_python(call: Call) -> None:
    if call.python_thread:
        restore_thread(call.python_thread)
        call.python_thread = 0


def tell(function: int, news: int) -> int:
    """Call a Python function on a new object, unless making it failed. Say whether all went well."""
    outcome = 0 if error_occurred() else call_one(function, news)
    decref(news)
    decref(outcome)
    return outcome != 0


def should_stop(call: Call) -> int:
    """Whether the call has failed. If the main thread made it, that also runs Python's signal handlers now and then.

    No other thread takes the GIL before its call ends. At Python's exit that would end it, with its job still open.
    """
    if not load(call.failure) and pthread_self() == call.caller:
        leave_python(call)
        if call.caller == call.host.main_thread and nanoseconds() > call.next_check:
            enter_python(call)
            if check_signals() & C_INT:
                store(call.failure, Stop.RAISED)
            elif is_orphan(call):
                store(call.failure, Stop.FORKED)
            leave_python(call)
    return load(call.failure) != 0


def is_orphan(call: Call) -> int:
    """Whether a signal handler has forked during a call, and this is the child, which has none of its workers."""
    return call.forks != call.host.forks


def back_off(attempt: int) -> int:
    """Wait a moment for another thread, and count the attempt. That thread may need this one's core."""
    if attempt < _SPINS:
        relax()
    else:
        sched_yield()
    return attempt + 1
