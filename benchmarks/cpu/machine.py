"""Which processor this is, and how much of it others take. Only Linux tells."""

import os
import platform
import re
import time
from pathlib import Path


def processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"^model name\s*: (.+)", info.read_text(), re.MULTILINE) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def _foreign_seconds() -> float:
    """Per CPU that this process may use: its time at work since the boot, but not for this process or its children."""
    ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    busy = 0
    for name, *counts in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in ours:
            user, nice, system, _idle, _waiting, hard, soft, stolen = map(int, counts[:8])
            busy += user + nice + system + hard + soft + stolen
    return (busy / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])) / len(ours)


class Interference:
    """Other work slows the libraries unequally, so a report must say how much of it there was."""

    def __init__(self) -> None:
        self._start = (time.monotonic(), _foreign_seconds()) if platform.system() == "Linux" else None

    def share(self) -> float | None:
        """How much of the CPUs' time has gone to other work since this was made."""
        if self._start is None:
            return None
        began, foreign = self._start
        return max(0.0, (_foreign_seconds() - foreign) / (time.monotonic() - began))
