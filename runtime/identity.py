"""Which soac and which CUDA tools these are, for the keys of the disk cache. Nothing is imported to find out."""

import functools
import importlib.util
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

try:  # The same function as hashlib's, which takes longer to load OpenSSL than all our hashing does.
    from _blake2 import blake2b
except ImportError:
    from hashlib import blake2b

_IMPORTED = time.time()

_PACKAGES = ("soac", "soac.ir", "soac.compiler", "soac.codegen", "soac.runtime")
"""An installed soac has these in one folder, and a checkout in five."""

_CUDA_TOOLS = ("numba", "llvmlite", "nvvm", "nvjitlink", "cuda_core", "cuda_bindings")


def digest(*parts: bytes) -> bytes:
    """32 bytes that stand for the parts, joined."""
    return blake2b(b"".join(parts), digest_size=32).digest()


def fingerprint() -> str:
    """The version of soac and a digest of its source, which is edited far more often than the version."""
    contents = blake2b()
    for path in _sources():
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            contents.update(file.read() + b"\0")
    return f"{sys.modules['soac'].__version__} {contents.hexdigest()}"


def edited_since_import() -> bool:
    """Whether this process may be running other code than `fingerprint` saw, so that its work must not be stored."""
    try:
        return any(_IMPORTED < os.stat(path).st_mtime <= time.time() for path in _sources())
    except OSError:
        return True


@functools.cache
def cuda_tools() -> tuple[str, ...]:
    """The versions of all that turns a kernel's source into a cubin, and the settings that steer Numba.

    Installers put the version in the name of a package's record, and `importlib.metadata` is slow to import.
    """
    records = [name for folder in (*sys.path, f"{sys.prefix}/conda-meta") for name in _names(folder)]
    found = [x for x in records if x.endswith(("-info", ".json")) and any(tool in x for tool in _CUDA_TOOLS)]
    toolkit = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    with suppress(OSError):
        found.append(Path(toolkit, "version.json").read_text("latin-1"))
    settings = sorted(f"{name}={value}" for name, value in os.environ.items() if name.startswith("NUMBA_"))
    return *found, os.path.realpath(toolkit), *settings


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


@functools.cache
def _sources() -> tuple[str, ...]:
    specs = filter(None, map(importlib.util.find_spec, _PACKAGES))
    folders = [folder for spec in specs for folder in spec.submodule_search_locations or ()]
    return tuple(path for folder in folders if os.path.dirname(folder) not in folders for path in _below(folder))


def _below(folder: str) -> Iterator[str]:
    for name in _names(folder):
        if name.endswith((".py", ".lark", ".ll")) and not name.startswith("."):
            yield f"{folder}/{name}"
        elif name.isidentifier() and name != "__pycache__":
            yield from _below(f"{folder}/{name}")
