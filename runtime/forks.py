"""A fork waits for other threads to finish compiling, since its child would inherit their locks as held."""

import os
import sys
import threading
from contextlib import ExitStack

COMPILING = threading.RLock()
"""Held while any function is traced, compiled or loaded."""

_held: list[ExitStack] = []


def _before_fork() -> None:
    locks = ExitStack()
    locks.enter_context(COMPILING)
    # Finalisers take llvmlite's own lock too, whenever compiled code is dropped.
    if bindings := sys.modules.get("llvmlite.binding"):
        locks.enter_context(bindings.ffi.lib._lock)
    _held.append(locks)


def _after_fork() -> None:
    if _held:
        _held.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
