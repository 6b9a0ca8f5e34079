"""soac: each form under `soac.jit`, with no option but the device."""

import numpy as np

import soac
from benchmarks.peers import Peer
from benchmarks.problem import Problem
from benchmarks.workloads.base import Array, Forms, Values, compiled
from soac.runtime import Device


class Library(Peer):
    version = f"soac {soac.__version__}"

    def __init__(self, gpu: Device | None) -> None:
        super().__init__(gpu)
        if gpu:
            self.stream = int(gpu.lane.stream)
        else:
            soac.jit(lambda x: soac.reduce(np.add, 0, -x), device="cpu")(np.ones(9))

    def put(self, values: Values) -> Array:
        return self.gpu.send(values) if self.gpu else values

    def forms(self, problem: Problem) -> Forms:
        device = None if self.gpu else "cpu"
        return compiled(problem.workload.soac(), lambda form: soac.jit(form, device=device))

    def wait(self, result: Array) -> None:
        if self.gpu:
            soac.synchronize()
