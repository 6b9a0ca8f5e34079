"""How much of the machine this process may use: its affinity, its container's limits, and the user's word."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from soac.ir.errors import DeviceError
from soac.runtime.cpu.state import MOST_THREADS
from soac.runtime.settings import byte_size

_ROOT = Path("/")
_USUAL_CACHE = 16 << 20


def thread_count(root: Path = _ROOT) -> int:
    """Threads beyond a container's quota would use it up early in each period, and then all be stopped."""
    if text := os.environ.get("SOAC_NUM_THREADS", "").strip():
        if not (text.isascii() and text.isdecimal() and 1 <= int(text) <= MOST_THREADS):
            raise DeviceError(f"SOAC_NUM_THREADS must be a whole number from 1 to {MOST_THREADS}, not {text!r}")
        return int(text)
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MOST_THREADS]
    for group in _control_groups(root, "cpu"):
        match _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us") + _numbers(
            group / "cpu.cfs_period_us"
        ):
            case [quota, period] if quota > 0 and period > 0:
                counts.append(math.ceil(quota / period))
    return min(counts)


def pool_bytes(root: Path = _ROOT) -> int:
    """The most freed memory to keep for reuse: by default, an eighth of what the process may have."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _control_groups(root, "memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return byte_size("SOAC_POOL_SIZE", min(limits) // 8)


def cache_bytes(root: Path = _ROOT) -> int:
    """The size of the last level of cache."""
    for level in "32":
        with suppress(OSError, ValueError):
            return int((root / f"sys/devices/system/cpu/cpu0/cache/index{level}/size").read_text().rstrip("K\n")) << 10
    return _USUAL_CACHE


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's groups and of all above them, in either version of Linux's interface.

    A container often sees its own group as the top one, under whatever name the host knows it by.
    """
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                yield from (root / "sys/fs/cgroup" / controllers / level for level in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """Nothing if the file is missing, or says `max`."""
    try:
        return [int(word) for word in path.read_text().split()]
    except (OSError, ValueError):
        return []
