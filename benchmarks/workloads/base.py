"""What a workload must say about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Values: TypeAlias = NDArray[Any]
Kind: TypeAlias = Literal["map", "reduce", "scan", "histogram", "call"]
Array: TypeAlias = Any
"""An array or a scalar of whichever library runs the form."""

Forms: TypeAlias = Mapping[str, Callable[..., Any]]
"""Ways to write one program, by name. Each takes the inputs and returns a new result, or a tuple of them."""


class Workload(ABC):
    """A job, its data, and each library's ways to do it. A library with no form sits the workload out.

    The forms for soac, JAX and `torch.compile` are plain functions, which the peer compiles. A method imports its
    library itself, since any may be absent.
    """

    name: str
    kind: Kind
    devices: tuple[Literal["cpu", "gpu"], ...] = ("cpu", "gpu")
    dtype: type[np.generic] = np.float32
    """Of the results."""
    tolerance = 0.0
    """The largest error in a result may be this much of its largest right value."""
    memory_bound = False
    """Whether it computes so little that a CPU should run it at the speed of a copy."""
    grown = False
    """Whether soac also runs it on ten times the data, on a CPU."""
    cub: tuple[str, ...] = ()
    """The entry points in peers/cub.cu."""

    @property
    def program(self) -> str:
        """Workloads that differ only in their data share this name, and are compiled once."""
        return self.name

    def sizes(self, asked: tuple[int, ...]) -> tuple[int, ...]:
        return asked

    @abstractmethod
    def draw(self, rng: Generator, n: int) -> tuple[Values, ...]:
        """One of the sixteen stretches that make up the inputs."""

    @abstractmethod
    def reference(self, *inputs: Values) -> object:
        """The right result: exact, or in double precision."""

    @abstractmethod
    def soac(self) -> Forms: ...

    def numpy(self) -> Forms:
        return {}

    def numexpr(self) -> Forms:
        return {}

    def numba_serial(self) -> Forms:
        return {}

    def numba_parallel(self) -> Forms:
        return {}

    def cupy(self) -> Forms:
        return {}

    def jax(self) -> Forms:
        return {}

    def torch_eager(self) -> Forms:
        return {}

    def torch_compile(self) -> Forms:
        return {}

    def jax_on_gpu(self) -> Forms:
        """It differs where `jax` has a loop over the elements, which would launch a kernel for each."""
        return self.jax()

    def torch_compile_on_gpu(self) -> Forms:
        return self.torch_compile()


def parts_of(result: object) -> tuple[Array, ...]:
    """One result or several, as a tuple."""
    return result if isinstance(result, tuple) else (result,)


def sixteenths(rng: Generator, n: int) -> Values:
    """Floats around zero whose sums, and sums of products, are exact in any grouping.

    No library then fails for the order of its additions, and a single lost element shows.
    """
    return rng.integers(-8, 9, n, np.int8).astype(np.float32) / 16


def any_int32(rng: Generator, n: int) -> Values:
    return rng.integers(-(2**31), 2**31, n, np.int32)
