"""JAX: each program under `jax.jit`."""

import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.peers import Forms
from benchmarks.workloads import ALPHA, Problem, Values, compose_by_halving, then
from soac.runtime import Device


class Peer:
    def __init__(self, device: Device) -> None:
        # Or it takes three quarters of the GPU's memory from the others.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        self._device = jax.devices("cpu" if device.facts.virtual else "cuda")[0]
        self.version = str(jax.__version__)
        self.stream: int | None = None

    def put(self, values: Values) -> Any:
        return jax.device_put(values, self._device)

    def forms(self, problem: Problem) -> Forms:
        bins = problem.workload.bins

        def histogram(i: Any) -> Any:
            return jnp.zeros(bins, jnp.int32).at[i.astype(jnp.uint32)].add(1, mode="promise_in_bounds")

        programs: dict[str, Forms] = {
            "saxpy": {"jit": lambda x, y: ALPHA * x + y},
            "sum": {"jit": jnp.sum},
            "dot": {"sum": lambda x, y: jnp.sum(x * y), "dot": lambda x, y: jnp.dot(x, y, precision="highest")},
            "compose": {"halving": compose_by_halving},
            "cumsum": {"jit": jnp.cumsum},
            "recurrence": {"associative_scan": lambda a, b: jax.lax.associative_scan(then, (a, b))[1]},
            "histogram": {"scatter-add": histogram},
        }
        return {name: jax.jit(form) for name, form in programs[problem.workload.program].items()}

    def wait(self, result: Any) -> None:
        result.block_until_ready()

    def get(self, result: Any) -> Values:
        return np.asarray(result)
