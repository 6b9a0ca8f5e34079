import dataclasses
import functools

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.__main__ import main
from benchmarks.measure import Row, Timing, measure
from benchmarks.report import Setting, render
from benchmarks.workloads import WORKLOADS, Problem, compose_by_halving, then
from soac.runtime import open_device
from soac.runtime.virtual import FACTS

BY_NAME = {workload.name: workload for workload in WORKLOADS}
REAL = dataclasses.replace(FACTS, model="test GPU", virtual=False)


class OnHost:
    version, stream = "1", None

    def __init__(self, **forms):
        self.forms = lambda problem: forms
        self.put = self.get = self.wait = np.asarray


def judge(name, facts=REAL, size=2**28, errors=(), **microseconds):
    """The verdicts on a workload that must move 1,000 bytes, where a copy moves them in 9 us."""
    best = {library: Timing("form", time / 1e6, 0) for library, time in microseconds.items()}
    row = Row(BY_NAME[name], 1000, 1000 / 9e-6, best, {library: ["broken"] for library in errors})
    targets = render(Setting(facts, size, {"soac": "1", "cub": "1"}, {}), [row]).split("## ")[1]
    return [line.split("|")[-2].strip(" *") for line in targets.splitlines() if line.startswith(f"| {name}")]


def test_each_target_is_met_or_missed_at_its_threshold():
    assert judge("sum", soac=9.9, cub=9.9) == ["met", "met"]
    assert judge("sum", soac=10.1, cub=9.9) == ["missed", "missed"]
    assert judge("saxpy", soac=9.9, cub=1) == ["met"]
    assert judge("bytes-skewed", soac=100, cub=101) == ["met"]
    assert judge("warm-call", soac=9.9) + judge("warm-call", soac=10.1) == ["met", "missed"]


def test_no_target_is_met_without_the_figures_for_it():
    assert judge("sum", soac=1) == ["met", "not measured"]
    assert judge("sum", errors=["soac"], cub=1) == ["missed", "missed"]
    assert judge("saxpy", facts=FACTS, soac=1) == ["not judged: no GPU"]
    assert judge("saxpy", size=2**20, soac=1) == ["not judged: other size"]


@pytest.mark.parametrize("name", BY_NAME)
def test_the_check_finds_one_wrong_element(name):
    problem = Problem.draw(BY_NAME[name], 2048)
    result = problem.answer.astype(problem.workload.dtype)
    problem.check(result)
    result.reshape(-1)[-1] += 1
    with pytest.raises(ValueError, match="wrong result"):
        problem.check(result)


def test_the_ordered_reduction_notices_swapped_operands():
    problem = Problem.draw(BY_NAME["compose"], 1024)
    a, b = problem.inputs
    with np.errstate(over="ignore"):
        assert functools.reduce(then, zip(a, b, strict=True))[1] == compose_by_halving(a, b) == problem.answer
    assert compose_by_halving(a[::-1], b[::-1]) != problem.answer


def test_a_wrong_or_broken_form_is_reported_and_never_timed():
    peers = {
        "torch": OnHost(nan=lambda x: np.float32("nan"), right=np.sum),
        "jax": OnHost(broken=lambda x: 1 // 0),
        "cub": OnHost(),
    }
    row = measure(open_device("vgpu"), Problem.draw(BY_NAME["sum"], 1024), peers, 3)
    report = render(Setting(FACTS, 1024, dict.fromkeys(peers, "1"), {"cupy": "not installed"}), [row])
    cells = next(line for line in report.splitlines() if line.startswith("| sum")).split(" | ")
    assert (cells[1], cells[2], cells[3][-7:], cells[4]) == ("no such call", "absent", "(right)", "failed")
    assert "sum, torch, nan: ValueError: wrong result" in report
    assert "sum, JAX, broken: ZeroDivisionError" in report


def test_a_rehearsal_checks_soac_and_is_labelled_as_no_gpu_figure(tmp_path):
    options = "--rehearse --size 12 -w dot -w recurrence -w bytes-skewed -x cub -x cupy -x torch -x jax"
    run = CliRunner().invoke(main, options, env={"OUT": str(tmp_path)})
    assert run.exit_code == 0, run.output
    report = (tmp_path / "rehearsal.md").read_text(encoding="utf-8")
    assert "no figure here is a GPU's" in report
    assert "| met |" not in report
