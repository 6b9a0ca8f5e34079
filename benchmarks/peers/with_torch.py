"""torch: each program under `torch.compile` for its one size, and eager too where that is one library call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks.peers import Forms
from benchmarks.workloads import ALPHA, Problem, Values, compose_by_halving, then
from soac.runtime import Device


class Peer:
    def __init__(self, device: Device) -> None:
        self._on_gpu, self.version = not device.facts.virtual, str(torch.__version__)
        self.stream: int | None = torch.cuda.current_stream().cuda_stream if self._on_gpu else None

    def put(self, values: Values) -> Any:
        return torch.from_numpy(values).to("cuda" if self._on_gpu else "cpu")

    def forms(self, problem: Problem) -> Forms:
        bins, program = problem.workload.bins, problem.workload.program

        def recurrence(a: Any, b: Any) -> Any:
            mode = "pointwise" if self._on_gpu else "generic"
            return torch._higher_order_ops.associative_scan(then, (a, b), 0, combine_mode=mode)[1]

        def histogram(i: Any) -> Any:
            counts = torch.zeros(bins, dtype=torch.int32, device=i.device)
            return counts.index_add(0, i.long(), torch.ones_like(i, dtype=torch.int32))

        compiled: dict[str, Callable[..., Any]] = {
            "saxpy": lambda x, y: ALPHA * x + y,
            "sum": lambda x: x.sum(),
            "dot": lambda x, y: (x * y).sum(),
            "compose": compose_by_halving,
            "cumsum": lambda x: x.cumsum(0, dtype=x.dtype),
            "recurrence": recurrence,
            "histogram": histogram,
        }
        eager: dict[str, Callable[..., Any]] = {
            "saxpy": lambda x, y: torch.add(y, x, alpha=ALPHA),
            "sum": torch.sum,
            "dot": torch.dot,
            "cumsum": compiled["cumsum"],
            "histogram": lambda i: torch.bincount(i, minlength=bins),
        }
        forms = {"compile": torch.compile(compiled[program], fullgraph=True, dynamic=False)}
        return forms | ({"eager": eager[program]} if program in eager else {})

    def wait(self, result: Any) -> None:
        if self._on_gpu:
            torch.cuda.synchronize()

    def get(self, result: Any) -> Values:
        return np.asarray(result.cpu().numpy())
