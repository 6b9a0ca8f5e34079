"""The libraries that are compared. Each has a module here with a class `Peer`, imported only when it is wanted."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeAlias

from benchmarks.workloads import Problem, Values

NAMES = {"soac": "soac", "cub": "CUB", "cupy": "CuPy", "torch": "torch", "jax": "JAX"}

Forms: TypeAlias = Mapping[str, Callable[..., Any]]
"""Ways to write one program, by name. Each takes the inputs, enqueues its work, and returns the result."""


class Contender(Protocol):
    """A library, set up on one device."""

    version: str
    stream: int | None
    """Where its work goes, if it can tell."""

    def put(self, values: Values) -> Any:
        """A copy on the device."""

    def forms(self, problem: Problem) -> Forms:
        """Every good way that it has to solve a problem. The quickest counts."""

    def wait(self, result: Any) -> None:
        """Wait until a result is ready."""

    def get(self, result: Any) -> Values:
        """A copy on the host."""
