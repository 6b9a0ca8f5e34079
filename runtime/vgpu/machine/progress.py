"""Telling work from spinning.

Progress is a changed byte, a poll that sees something new, a read of a new global address, a thread's exit, or a
loop that does not poll and whose registers change. A launch that goes long without any is deadlocked.
"""

from typing import cast

from soac.runtime.native.words import Array
from soac.runtime.vgpu.machine.state import MIX, POLLS, Launch, Thread

FUEL = 128
IDLE_POLLS = 2**22
IDLE_TURNS_PER_WARP = 128


def progress(launch: Launch) -> None:
    launch.idle_polls = launch.idle_turns = 0


def is_hopeless(launch: Launch) -> bool:
    """Whether threads have polled in vain for long, and every warp has had many chances to help them."""
    return launch.idle_polls > IDLE_POLLS and launch.idle_turns > IDLE_TURNS_PER_WARP * launch.warps * launch.resident


def digest(host: int, size: int) -> int:
    """A word that changes when these aligned bytes do."""
    words = cast(Array[int], host & ~7)
    if size < 8:
        return words[0] >> (host & 7) * 8 & (1 << size * 8) - 1
    total = 0
    for i in range(size >> 3):
        total = total * MIX + words[i]
    return total


def watch_write(launch: Launch, host: int, size: int) -> None:
    """The kernel does the write itself, so whether it changed anything is seen only later."""
    review_write(launch)
    if launch.idle_polls:
        launch.written = host
        launch.written_size = size
        launch.overwritten = digest(host, size)


def review_write(launch: Launch) -> None:
    if launch.written and digest(launch.written, launch.written_size) != launch.overwritten:
        progress(launch)
    launch.written = 0


def watch_read(thread: Thread, host: int) -> None:
    if host != thread.last_read:
        thread.last_read = host
        progress(thread.launch)


def is_news(thread: Thread, host: int, size: int) -> bool:
    """Whether a poll sees anything but what this thread last saw there."""
    value = digest(host, size)
    known = thread.poll_count if thread.poll_count < POLLS else POLLS
    slot = 0
    while slot < known and thread.polled[slot] != host:
        slot += 1
    if slot == known:
        slot = thread.poll_count % POLLS
        thread.poll_count += 1
        thread.polled[slot] = host
    elif thread.seen[slot] == value:
        thread.has_spun = True
        thread.launch.idle_polls += 1
        return False
    thread.seen[slot] = value
    progress(thread.launch)
    return True


def refuel(thread: Thread) -> None:
    launch = thread.launch
    frame = digest(cast(int, thread.frame), 8 * launch.frame_words)
    if frame == thread.last_frame:
        launch.idle_polls += FUEL
    elif not thread.has_spun:
        progress(launch)
    thread.last_frame = frame
    thread.has_spun = False
    thread.fuel = FUEL
