"""The disk cache: plain data under a key, one file to an entry.

Nothing here takes a lock. An entry appears whole, by a rename, and any trouble with the disk is only a miss.
"""

import functools
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from soac.ir.frozen import frozen
from soac.runtime import identity
from soac.runtime.settings import byte_size

T = TypeVar("T")

DEFAULT_LIMIT = 1 << 30

_FORMAT = b"soac cache 1\n"
_ENTRY = r"[0-9a-f]{64}(\.[0-9a-f]{16})?\.soac-entry"
"""The second part marks one that is being written. If its writer dies, it grows old and is evicted like any other."""

_TALLY, _TALLY_UNIT = "soac-tally", 1024
"""A file with a byte for each unit that the entries take. Processes can append to it at once, and read it by `tell`."""


@frozen
class Entry:
    used: float
    size: int
    path: str


def cached(key: Sequence[str], build: Callable[[], T]) -> T:
    """The value stored under a key, or else `build()`, which is then stored.

    The key need not name soac, Python or NumPy, but must name every other tool that `build` uses.
    """
    if not (most := limit()) or (home := folder()) is None:
        return build()
    name = identity.digest(ascii([*_versions(), *key]).encode()).hex()
    path = home / f"{name}.soac-entry"
    if (payload := _read(path)) is not None:
        return cast(T, pickle.loads(payload))
    value = build()
    if not identity.edited_since_import():
        with suppress(OSError, RecursionError):
            _write(path, pickle.dumps(value), most)
    return value


def folder() -> Path | None:
    """Where the entries lie, once the first is written. A user with no home, as in some containers, has none."""
    if chosen := os.environ.get("SOAC_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    import platformdirs

    with suppress(RuntimeError):
        if (default := platformdirs.user_cache_path("soac", appauthor=False)).is_absolute():
            return default
    return None


def limit() -> int:
    """The most bytes that the entries may take."""
    return byte_size("SOAC_CACHE_SIZE", DEFAULT_LIMIT)


def entries(folder: Path) -> list[Entry]:
    """The entries in a folder, the least recently used first. No other file is among them."""
    return sorted(_scan(folder), key=lambda entry: entry.used) if folder.exists() else []


def trim(folder: Path, most: int) -> None:
    """Remove the least recently used entries until the rest take at most so many bytes."""
    found = entries(folder)
    total = sum(entry.size for entry in found)
    for entry in found:
        if total > most or not most:
            Path(entry.path).unlink(missing_ok=True)
            total -= entry.size
    with suppress(FileNotFoundError):
        os.truncate(folder / _TALLY, _units(total))


@functools.cache
def _versions() -> tuple[str, ...]:
    return identity.fingerprint(), sys.version, np.__version__


def _header(path: Path, payload: bytes) -> bytes:
    """The checksum covers the name too, so that one entry's contents cannot pass for another's."""
    return _FORMAT + identity.digest(path.name.encode(), payload)


def _read(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            # An entry is code. In a shared folder, another user could have put anything under this name.
            if sys.platform != "win32" and os.fstat(file.fileno()).st_uid not in (os.geteuid(), 0):
                return None
            header, payload = file.read(len(_header(path, b""))), file.read()
    except OSError:
        return None
    if header != _header(path, payload):
        return None
    with suppress(OSError):
        os.utime(path)
    return payload


def _write(path: Path, payload: bytes, most: int) -> None:
    data = _header(path, payload) + payload
    if len(data) > most:
        return
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with open(path.with_name(_TALLY), "ab", buffering=0, opener=_private) as tally:
        _put(path, data)
        added = tally.write(bytes(_units(len(data))))
        total = tally.tell()
    # Only past the limit is the folder scanned, and then room is made for many more.
    if total * _TALLY_UNIT > most:
        trim(path.parent, max(most * 3 // 4, len(data)))
    elif total == added:  # A new tally knows nothing of the entries that were there before it.
        trim(path.parent, most)


def _put(path: Path, data: bytes) -> None:
    partial = path.with_suffix(f".{os.urandom(8).hex()}{path.suffix}")
    try:
        with open(partial, "xb", opener=_private) as file:
            file.write(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _scan(folder: Path) -> Iterator[Entry]:
    with os.scandir(folder) as files:
        for file in files:
            if re.fullmatch(_ENTRY, file.name) and file.is_file(follow_symlinks=False):
                with suppress(FileNotFoundError):
                    status = file.stat()
                    yield Entry(status.st_mtime, status.st_size, file.path)


def _units(size: int) -> int:
    return -(-size // _TALLY_UNIT)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), 0o600)
