"""NumPy, which runs on one thread but for some calls to BLAS."""

import numpy as np

from benchmarks.peers import Peer
from benchmarks.problem import Problem
from benchmarks.workloads.base import Forms


class Library(Peer):
    version = f"NumPy {np.__version__}"

    def forms(self, problem: Problem) -> Forms:
        return problem.workload.numpy()
