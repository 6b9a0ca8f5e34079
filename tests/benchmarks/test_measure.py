import numpy as np

from benchmarks.measure import measure
from benchmarks.peers import JAX, NUMEXPR, NUMPY, SOAC, TORCH_EAGER, Column, Peer, Roll
from benchmarks.problem import Problem
from benchmarks.report import failures, why_no_time
from benchmarks.workloads.base import Staged, compiled
from benchmarks.workloads.sums import Dot


class Given(Peer):
    version = "1"

    def __init__(self, **forms):
        self.given = forms

    def forms(self, problem):
        return self.given


class Scripted:
    """A clock that gives each form a set time, and notes the order of the samples."""

    def __init__(self, **seconds):
        self.seconds, self.order = seconds, []

    def sample(self, entrant, problem):
        self.order.append(entrant.form)
        return self.seconds[entrant.form]

    def copies(self, problem):
        return 0, ()


def test_a_wrong_or_broken_form_is_reported_and_never_timed():
    peers = {
        NUMPY: Given(nan=lambda x, y: np.float32("nan"), slow=np.dot, quick=np.dot),
        JAX: Given(broken=lambda x, y: 1 // 0),
        NUMEXPR: Given(),
    }
    roll, clock = Roll((*peers, TORCH_EAGER), peers, {TORCH_EAGER: "not installed"}), Scripted(slow=2e-3, quick=1e-3)
    row = measure(Problem.draw(Dot(), 1024), peers, clock, 3)
    assert clock.order == ["slow", "quick"] * 3
    assert row.best(NUMPY).form == "quick"
    assert [why_no_time(row, column, roll) for column in roll.columns[1:]] == ["failed", "no form", "absent"]
    _, listed = failures(roll, [row], "Failures")
    assert "dot at 2^10, NumPy, nan: ValueError: wrong result" in listed
    assert "dot at 2^10, JAX, broken: ZeroDivisionError" in listed
    assert "torch eager is absent: not installed" in listed


def test_only_a_peer_far_behind_the_best_gets_fewer_samples():
    peers = {SOAC: Given(ours=np.dot), NUMPY: Given(best=np.dot, near=np.dot, far=np.dot)}
    clock = Scripted(ours=9, best=1, near=1.4, far=2)
    measure(Problem.draw(Dot(), 100), peers, clock, 7)
    assert [clock.order.count(form) for form in clock.seconds] == [7, 7, 7, 3]


def test_a_staged_form_is_prepared_once_and_only_its_kernel_is_compiled():
    events = []

    def noting(event, function):
        return lambda *arguments: events.append(event) or function(*arguments)

    staged = Staged(np.multiply, noting("prepare", lambda x, y: (-x, -y)), lambda kernel, x, y: kernel(x, y).sum())
    forms = compiled({"staged": staged}, lambda kernel: noting("compiled", kernel))
    row = measure(Problem.draw(Dot(), 100), {NUMPY: Given(**forms)}, Scripted(staged=1), 3)
    assert not row.errors
    assert events == ["prepare", "compiled", "compiled"]


def test_a_library_that_does_not_import_is_absent():
    roll = Roll.call([NUMPY, missing := Column("Missing", "missing")], None)
    assert list(roll.present) == [NUMPY]
    assert roll.absent[missing].startswith("ModuleNotFoundError")
