"""SciPy: its graphs, sparse matrices, special functions and LAPACK. It runs on one thread but for calls to BLAS."""

import scipy

from benchmarks.peers import Peer
from benchmarks.problem import Problem
from benchmarks.workloads.base import Forms


class Library(Peer):
    version = f"SciPy {scipy.__version__}"

    def forms(self, problem: Problem) -> Forms:
        return problem.workload.scipy()
