"""CuPy: its library calls, which use CUB and cuBLAS, and its own kernel templates. It has no ordered reduction."""

from typing import Any

import cupy
import numpy as np

from benchmarks.peers import Forms
from benchmarks.workloads import ALPHA, Problem, Values, compose_by_halving
from soac.runtime import Device


class Peer:
    def __init__(self, device: Device) -> None:
        if device.facts.virtual:
            raise RuntimeError("it runs only on a real GPU")
        self.version = cupy.__version__
        self.stream: int | None = cupy.cuda.get_current_stream().ptr

    def put(self, values: Values) -> Any:
        return cupy.asarray(values)

    def forms(self, problem: Problem) -> Forms:
        bins = problem.workload.bins
        saxpy = cupy.ElementwiseKernel("float32 x, float32 y", "float32 z", f"z = {ALPHA}f * x + y", "saxpy")
        count = cupy.ElementwiseKernel("T bin", "raw int32 counts", "atomicAdd(&counts[(int)bin], 1)", "count")
        programs: dict[str, Forms] = {
            "saxpy": {"ElementwiseKernel": saxpy},
            "sum": {"sum": cupy.sum},
            "dot": {"dot": cupy.dot},
            "compose": {"halving": compose_by_halving},
            "cumsum": {"cumsum": lambda x: cupy.cumsum(x, dtype=x.dtype)},
            "recurrence": {},
            "histogram": {
                "bincount": lambda i: cupy.bincount(i, minlength=bins),
                "atomicAdd": lambda i: count(i, cupy.zeros(bins, np.int32)),
            },
        }
        return programs[problem.workload.program]

    def wait(self, result: Any) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def get(self, result: Any) -> Values:
        return np.asarray(cupy.asnumpy(result))
