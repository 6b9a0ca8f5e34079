"""torch: its library calls, and each form under `torch.compile` for its one size."""

import os

import numpy as np
import torch

from benchmarks.peers import Peer
from benchmarks.problem import Problem
from benchmarks.workloads.base import Array, Forms, Values, compiled
from benchmarks.workloads.loops import THREADS
from soac.runtime import Device


class Eager(Peer):
    version = f"torch {torch.__version__}"

    def __init__(self, gpu: Device | None) -> None:
        super().__init__(gpu)
        self._on_gpu = gpu is not None and not gpu.facts.virtual
        self.stream = torch.cuda.current_stream().cuda_stream if self._on_gpu else None
        torch.set_num_threads(THREADS)
        # Large results then lie in huge pages, as NumPy's do. It is read at the first allocation.
        os.environ["THP_MEM_ALLOC_ENABLE"] = "1"

    def put(self, values: Values) -> Array:
        return torch.from_numpy(values).to("cuda" if self._on_gpu else "cpu")

    def forms(self, problem: Problem) -> Forms:
        return problem.workload.torch_eager()

    def wait(self, result: Array) -> None:
        if self._on_gpu:
            torch.cuda.synchronize()

    def get(self, result: Array) -> Values:
        return np.asarray(result.cpu().numpy())


class Compiled(Eager):
    def __init__(self, gpu: Device | None) -> None:
        super().__init__(gpu)
        if not gpu:
            torch.compile(lambda x: (-x).sum())(torch.ones(9))

    def forms(self, problem: Problem) -> Forms:
        # Or each call would first try the guards of other sizes.
        torch.compiler.reset()
        forms = problem.workload.torch_compile_on_gpu() if self.gpu else problem.workload.torch_compile()
        return compiled(forms, lambda form: torch.compile(form, fullgraph=True, dynamic=False))
