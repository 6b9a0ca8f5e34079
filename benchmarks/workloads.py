"""What is measured: the inputs, the right answer, and the fewest bytes that any program could move."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

import numba
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Values: TypeAlias = NDArray[Any]
Program: TypeAlias = Literal["saxpy", "sum", "dot", "compose", "cumsum", "recurrence", "histogram"]
Kind: TypeAlias = Literal["map", "reduce", "scan", "histogram", "call"]
Number = TypeVar("Number", bound=Any)

ALPHA = 2.5
"""The factor in saxpy."""

_CHUNK = 1 << 18
_THREADS = 16


@dataclass(frozen=True, slots=True)
class Workload:
    """A program and its data. The largest error may be `tolerance` times the largest right value."""

    name: str
    kind: Kind
    program: Program
    inputs: Callable[[Generator, int], tuple[Values, ...]]
    reference: Callable[..., Any]
    dtype: type[np.generic]
    tolerance: float = 0.0
    bins: int = 0


@dataclass(frozen=True, slots=True)
class Problem:
    """A workload at one size."""

    workload: Workload
    inputs: tuple[Values, ...]
    answer: Values

    @staticmethod
    def draw(workload: Workload, n: int) -> "Problem":
        """Fresh inputs of `n` elements, or of 1,024 where the cost of a call is the point."""
        share = (1024 if workload.kind == "call" else n) // _THREADS
        with ThreadPoolExecutor(_THREADS) as pool:
            parts = pool.map(workload.inputs, np.random.default_rng().spawn(_THREADS), [share] * _THREADS)
            inputs = tuple(pool.map(np.concatenate, zip(*parts, strict=True)))
        return Problem(workload, inputs, np.asarray(workload.reference(*inputs)))

    @property
    def result_bytes(self) -> int:
        return self.answer.size * np.dtype(self.workload.dtype).itemsize

    @property
    def least_bytes(self) -> int:
        """Each input read once, and the result written once."""
        return sum(values.nbytes for values in self.inputs) + self.result_bytes

    def check(self, result: Values) -> None:
        """Raise `ValueError` unless every element is right."""
        if result.shape != self.answer.shape:
            raise ValueError(f"wrong result: shape {result.shape}, not {self.answer.shape}")
        got, want = result.reshape(-1), self.answer.reshape(-1)
        allowed = self.workload.tolerance * max(float(want.max()), -float(want.min()))

        def check_chunk(start: int) -> None:
            part = slice(start, start + _CHUNK)
            close = np.abs(got[part].astype(np.float64) - want[part]) <= allowed
            if not close.all():
                i = start + int(close.argmin())
                raise ValueError(f"wrong result: element {i} is {got[i]}, not {want[i]}")

        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(check_chunk, range(0, want.size, _CHUNK)))


def then(f: tuple[Number, Number], g: tuple[Number, Number]) -> tuple[Number, Number]:
    """Compose two maps `h -> a * h + b`, each given as `(a, b)`. The order matters."""
    return f[0] * g[0], f[1] * g[0] + g[1]


def compose_by_halving(a: Any, b: Any) -> Any:
    """An ordered reduction for libraries that have none. The length must be a power of two."""
    while len(a) > 1:
        a, b = then((a[0::2], b[0::2]), (a[1::2], b[1::2]))
    return b[0]


def _step_through(a: Values, b: Values, h: Values) -> None:
    for i in range(len(a)):
        h[i + 1] = a[i] * h[i] + b[i]


def _recurrence(a: Values, b: Values) -> Values:
    """`h[i] = a[i] * h[i - 1] + b[i]`, one step at a time: floats in double precision, integers wrapping round."""
    h = np.zeros(len(a) + 1, np.float64 if a.dtype.kind == "f" else a.dtype)
    numba.njit(_step_through)(a, b, h)
    return h[1:]


def _floats(count: int, low: float = 0.0) -> Callable[[Generator, int], tuple[Values, ...]]:
    return lambda rng, n: tuple(rng.random(n, np.float32) + np.float32(low) for _ in range(count))


def _integers(rng: Generator, n: int) -> Values:
    return rng.integers(-(2**31), 2**31, n, np.int32)


def _slow_decay(rng: Generator, n: int) -> tuple[Values, ...]:
    """Each value lingers over several tiles, so a wrong carry shows."""
    return 1 - rng.random(n, np.float32) / 8192, rng.random(n, np.float32) - 0.5


def _histogram(name: str, bins: int, dtype: type[np.uint8 | np.int32], skewed: bool) -> Workload:
    def inputs(rng: Generator, n: int) -> tuple[Values, ...]:
        """Skewed indices are log-uniform, so that bin `i` has a share near `1 / (i + 1)`, as words do."""
        if skewed:
            return (np.minimum(np.float32(bins + 1) ** rng.random(n, np.float32) - 1, bins - 1).astype(dtype),)
        return (rng.integers(0, bins, n, dtype),)

    return Workload(name, "histogram", "histogram", inputs, lambda i: np.bincount(i, minlength=bins), np.int32, 0, bins)


def _saxpy(name: str, kind: Kind) -> Workload:
    return Workload(name, kind, "saxpy", _floats(2), lambda x, y: ALPHA * x + y, np.float32, 1e-6)


WORKLOADS = (
    _saxpy("warm-call", "call"),
    _saxpy("saxpy", "map"),
    Workload("sum", "reduce", "sum", _floats(1), lambda x: x.sum(dtype=np.float64), np.float32, 2e-5),
    Workload("dot", "reduce", "dot", _floats(2), lambda x, y: (x * y).sum(dtype=np.float64), np.float32, 2e-5),
    Workload(
        "compose",
        "reduce",
        "compose",
        # Odd factors lose no bits, so every element and its place count.
        lambda rng, n: (_integers(rng, n) | 1, _integers(rng, n)),
        lambda a, b: _recurrence(a, b)[-1],
        np.int32,
    ),
    Workload("cumsum-f32", "scan", "cumsum", _floats(1, -0.5), lambda x: x.cumsum(dtype=np.float64), np.float32, 1e-4),
    Workload(
        "cumsum-i32", "scan", "cumsum", lambda rng, n: (_integers(rng, n),), lambda x: x.cumsum(dtype=x.dtype), np.int32
    ),
    Workload("recurrence", "scan", "recurrence", _slow_decay, _recurrence, np.float32, 1e-3),
    _histogram("bytes-uniform", 256, np.uint8, skewed=False),
    _histogram("bytes-skewed", 256, np.uint8, skewed=True),
    _histogram("million-uniform", 1 << 20, np.int32, skewed=False),
    _histogram("million-skewed", 1 << 20, np.int32, skewed=True),
)
