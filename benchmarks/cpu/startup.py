"""How long a fresh process takes to import a library, run saxpy on a small array, and exit."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

_SOAC = """
import numpy as np
import soac

@soac.jit(device="cpu")
def saxpy(x, y):
    return 2.5 * x + y

x = np.ones(1000, np.float32)
assert saxpy(x, x)[-1] == 3.5
"""

_NUMBA = """
import numba
import numpy as np

@numba.njit(parallel=True, fastmath=True)
def saxpy(x, y):
    z = np.empty_like(x)
    for i in numba.prange(len(x)):
        z[i] = np.float32(2.5) * x[i] + y[i]
    return z

x = np.ones(1000, np.float32)
assert saxpy(x, x)[-1] == 3.5
"""

_COLD_ROUNDS = 3


@dataclass(frozen=True, slots=True)
class Startup:
    """Median seconds. The cold ones compile, and the cached one finds its function on disk."""

    import_numpy: float
    cached_soac: float
    cold_soac: float
    cold_numba: float


def measure(rounds: int) -> Startup:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as folder:
        with_soac, with_numba = Path(folder, "with_soac.py"), Path(folder, "with_numba.py")
        with_soac.write_text(_SOAC)
        with_numba.write_text(_NUMBA)

        def run(*arguments: str | Path, cache: str = "warm") -> float:
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, *arguments], env=environment | {"SOAC_CACHE_DIR": f"{folder}/{cache}"}, check=True
            )
            return time.perf_counter() - start

        # These fill the caches of bytecode, of files, and soac's own.
        for script in (with_numba, with_soac, with_soac):
            run(script)
        warm = [(run("-c", "import numpy"), run(with_soac)) for _ in range(rounds)]
        cold = [(run(with_soac, cache=f"cold-{i}"), run(with_numba)) for i in range(_COLD_ROUNDS)]
    return Startup(*map(statistics.median, (*zip(*warm, strict=True), *zip(*cold, strict=True))))
