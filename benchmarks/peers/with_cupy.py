"""CuPy: its library calls, which use CUB and cuBLAS, and its own kernel templates."""

import cupy
import numpy as np

from benchmarks.peers import Peer
from benchmarks.problem import Problem
from benchmarks.workloads.base import Array, Forms, Values
from soac.runtime import Device


class Library(Peer):
    version = f"CuPy {cupy.__version__}"

    def __init__(self, gpu: Device) -> None:
        if gpu.facts.virtual:
            raise RuntimeError("it runs only on a real GPU")
        super().__init__(gpu)
        self.stream = cupy.cuda.get_current_stream().ptr

    def put(self, values: Values) -> Array:
        return cupy.asarray(values)

    def forms(self, problem: Problem) -> Forms:
        return problem.workload.cupy()

    def wait(self, result: Array) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def get(self, result: Array) -> Values:
        return np.asarray(cupy.asnumpy(result))
