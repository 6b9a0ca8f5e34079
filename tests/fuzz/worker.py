"""Trials run in another process, so that a crash or a hang is a failure like any other, and memory stays flat."""

import faulthandler
import gc
import multiprocessing
import os
import threading
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass

from tests.fuzz.trials import judge

_TRIALS_EACH = 400
_SECONDS_EACH = 300


@dataclass(frozen=True)
class Failed:
    kind: str
    """Shrinking keeps to one kind."""
    report: str


class Worker:
    def __init__(self):
        self._pool, self._left = None, 0

    def judge(self, trial):
        """`Passed` or `Failed`."""
        if not self._left:
            self.close()
            self._pool, self._left = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start), _TRIALS_EACH
        self._left -= 1
        try:
            return self._pool.submit(_verdict, trial).result()
        except BrokenProcessPool:
            self._left = 0
            return Failed("crash", f"the process crashed, or took more than {_SECONDS_EACH} s: see its output")

    def close(self):
        if self._pool:
            self._pool.shutdown()


def _start():
    threading.Thread(target=_end_with_parent, daemon=True).start()
    faulthandler.enable()
    gc.freeze()
    gc.set_threshold(200_000, 20, 100)


def _end_with_parent():
    """A parent that a signal ends closes no pool."""
    multiprocessing.parent_process().join()
    os._exit(1)


def _verdict(trial):
    faulthandler.dump_traceback_later(_SECONDS_EACH, exit=True)
    try:
        return judge(trial)
    except Exception as error:
        return Failed(type(error).__name__, "".join(traceback.format_exception(error, limit=-8)))
    finally:
        faulthandler.cancel_dump_traceback_later()
