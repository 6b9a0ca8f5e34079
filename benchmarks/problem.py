"""A workload at one size: the inputs, the right answer, and the fewest bytes that any program could move."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from benchmarks.workloads.base import Values, Workload, parts_of

_CHUNK = 1 << 18
_THREADS = 16


@dataclass(frozen=True, slots=True)
class Problem:
    workload: Workload
    inputs: tuple[Values, ...]
    answers: tuple[Values, ...]

    @staticmethod
    def draw(workload: Workload, n: int, seed: int | None = None) -> "Problem":
        """Fresh inputs of `n` elements each."""
        shares = [(n + i) // _THREADS for i in range(_THREADS)]
        with ThreadPoolExecutor(_THREADS) as pool:
            parts = pool.map(workload.draw, np.random.default_rng(seed).spawn(_THREADS), shares)
            inputs = tuple(pool.map(np.concatenate, zip(*parts, strict=True)))
        return Problem(workload, inputs, tuple(map(np.asarray, parts_of(workload.reference(*inputs)))))

    @property
    def size(self) -> int:
        return len(self.inputs[0])

    @property
    def result_bytes(self) -> int:
        return sum(answer.size for answer in self.answers) * np.dtype(self.workload.dtype).itemsize

    @property
    def least_bytes(self) -> int:
        """Each input read once, and each result written once."""
        return sum(values.nbytes for values in self.inputs) + self.result_bytes

    def check(self, results: Sequence[Values]) -> None:
        """Raise `ValueError` unless every element of every result is right."""
        got, want = [result.shape for result in results], [answer.shape for answer in self.answers]
        if got != want:
            raise ValueError(f"wrong result: shapes {got}, not {want}")
        for result, answer in zip(results, self.answers, strict=True):
            _compare(result.reshape(-1), answer.reshape(-1), self.workload.tolerance)


def _compare(got: Values, want: Values, tolerance: float) -> None:
    allowed = tolerance * max(float(want.max()), -float(want.min()))

    def compare_chunk(start: int) -> None:
        part = slice(start, start + _CHUNK)
        close = np.abs(got[part].astype(np.float64) - want[part]) <= allowed
        if not close.all():
            i = start + int(close.argmin())
            raise ValueError(f"wrong result: element {i} is {got[i]}, not {want[i]}")

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(compare_chunk, range(0, want.size, _CHUNK)))
