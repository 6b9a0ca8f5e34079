"""JAX: each form under `jax.jit`."""

import os
from collections.abc import Callable

import jax
import numpy as np

from benchmarks.peers import Peer
from benchmarks.problem import Problem
from benchmarks.workloads.base import Array, Forms, Values, compiled
from soac.runtime import Device


def _blocking(form: Callable[..., Array]) -> Callable[..., Array]:
    def call(*inputs: Array) -> Array:
        result = form(*inputs)
        (result[0] if type(result) is tuple else result).block_until_ready()
        return result

    return call


class Library(Peer):
    version = f"JAX {jax.__version__}"

    def __init__(self, gpu: Device | None) -> None:
        super().__init__(gpu)
        # Or it takes three quarters of the GPU's memory from the others.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        jax.config.update("jax_platforms", "cuda" if gpu and not gpu.facts.virtual else "cpu")
        # Every call on the CPU is waited for, so handing it to another thread would only cost time.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        jax.jit(lambda x: (-x).sum())(np.ones(9))

    def put(self, values: Values) -> Array:
        return jax.device_put(values)

    def forms(self, problem: Problem) -> Forms:
        if self.gpu:
            return compiled(problem.workload.jax_on_gpu(), jax.jit)
        return compiled(problem.workload.jax(), lambda form: _blocking(jax.jit(form)))

    def wait(self, result: Array) -> None:
        if self.gpu:
            jax.block_until_ready(result)
