"""The programs as a user of soac writes them."""

from typing import Any

import numpy as np

import soac
from benchmarks.peers import Forms
from benchmarks.workloads import ALPHA, Problem, Values, then
from soac.runtime import Device, DeviceArray


class Peer:
    def __init__(self, device: Device) -> None:
        self._device, self.version = device, "this checkout"
        self.stream: int | None = int(device.lane.stream)

    def put(self, values: Values) -> DeviceArray:
        return self._device.send(values)

    def forms(self, problem: Problem) -> Forms:
        bins = problem.workload.bins
        programs: Forms = {
            "saxpy": lambda x, y: ALPHA * x + y,
            "sum": lambda x: soac.reduce(np.add, 0, x),
            "dot": lambda x, y: soac.reduce(np.add, 0, x * y),
            "compose": lambda a, b: soac.reduce(then, (1, 0), (a, b))[1],
            "cumsum": lambda x: soac.scan(np.add, 0, x),
            "recurrence": lambda a, b: soac.scan(then, (1, 0), (a, b))[1],
            "histogram": lambda i: soac.hist(np.add, 0, bins, i, np.int32(1)),
        }
        return {"jit": soac.jit(programs[problem.workload.program])}

    def wait(self, result: Any) -> None:
        soac.synchronize()

    def get(self, result: DeviceArray) -> Values:
        return result.to_numpy()
