"""numexpr, which has maps and plain sums."""

import numexpr

from benchmarks.peers import Peer
from benchmarks.problem import Problem
from benchmarks.workloads.base import Forms
from benchmarks.workloads.loops import THREADS
from soac.runtime import Device


class Library(Peer):
    version = f"numexpr {numexpr.__version__}"

    def __init__(self, gpu: Device | None) -> None:
        super().__init__(gpu)
        numexpr.set_num_threads(min(THREADS, numexpr.MAX_THREADS))

    def forms(self, problem: Problem) -> Forms:
        return problem.workload.numexpr()
