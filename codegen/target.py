"""What a GPU can do. Generators ask this record, and never for a vendor's or a model's name."""

from __future__ import annotations

from dataclasses import dataclass

from soac.ir.errors import CompileError
from soac.ir.types import F32, F64, I32, I64, U32, U64, Scalar

_SHARED_KIB = {75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 103: 227, 110: 227, 120: 99, 121: 99}
_INTEGER_ATOMICS = ("add", "minimum", "maximum", "bitwise_and", "bitwise_or", "bitwise_xor")
_ATOMICS = frozenset({(op, t) for op in _INTEGER_ATOMICS for t in (I32, U32, I64, U64)} | {("add", F32), ("add", F64)})


@dataclass(frozen=True, slots=True)
class Target:
    """Take abilities away with `dataclasses.replace` to force the fallbacks."""

    arch: str
    shared_bytes: int
    """The most shared memory that one group can ask for at its launch."""
    atomics: frozenset[tuple[str, Scalar]]
    """The operations and types that have an atomic instruction."""
    cas_bits: frozenset[int]
    """The widths of data that compare-and-swap may update. A lock's own word is always possible."""
    static_shared_bytes: int = 48 * 1024
    wave_size: int = 32

    @staticmethod
    def of(arch: str) -> Target:
        """The NVIDIA architecture of a name such as `sm_90`."""
        version = next((version for version in _SHARED_KIB if arch == f"sm_{version}"), None)
        if version is None:
            known = ", ".join(f"sm_{version}" for version in _SHARED_KIB)
            raise CompileError(f"there is no architecture {arch!r}", help=f"use one of {known}")
        return Target(arch, _SHARED_KIB[version] * 1024, _ATOMICS, frozenset({32, 64, *[128] * (version >= 90)}))
