import functools
import statistics

import numpy as np
import pytest

from benchmarks.peers import NUMBA_SERIAL, NUMPY, SOAC, Roll
from benchmarks.problem import Problem
from benchmarks.workloads import WORKLOADS
from benchmarks.workloads.argmax import Argmax
from benchmarks.workloads.argmin_per_bin import BINS, NOWHERE, ArgminPerBin
from benchmarks.workloads.base import parts_of
from benchmarks.workloads.black_scholes import BlackScholes
from benchmarks.workloads.recurrence import Compose, compose_by_halving, then
from benchmarks.workloads.variance import MeanVariance

ON_CPU = [workload for workload in WORKLOADS if "cpu" in workload.devices and workload.kind != "call"]


def name(workload):
    return workload.name


@pytest.mark.parametrize("workload", WORKLOADS, ids=name)
def test_the_check_finds_one_wrong_element_in_any_result(workload):
    problem = Problem.draw(workload, 2048, seed=1)
    for wrong in range(len(problem.answers)):
        results = [answer.astype(workload.dtype) for answer in problem.answers]
        problem.check(results)
        results[wrong].reshape(-1)[-1] -= 20
        with pytest.raises(ValueError, match="wrong result: element"):
            problem.check(results)
    with pytest.raises(ValueError, match="wrong result: shapes"):
        problem.check(problem.answers[1:])


def test_the_forms_of_soac_numpy_and_serial_numba_are_right_at_odd_lengths():
    """Numba's parallel loops take too long to compile here. The harness checks them whenever it runs."""
    roll = Roll.call([SOAC, NUMPY, NUMBA_SERIAL], None)
    assert not roll.absent
    for problem in (Problem.draw(workload, n, seed=n) for workload in ON_CPU for n in (37, 70_003)):
        for column, peer in roll.present.items():
            forms = peer.forms(problem)
            assert forms
            for form_name, form in forms.items():
                print(problem.workload.name, problem.size, column.title, form_name)
                problem.check([peer.get(part) for part in parts_of(form(*problem.inputs))])


def test_a_plain_sum_of_squares_fails_the_variance_check():
    problem = Problem.draw(MeanVariance(), 4096, seed=1)
    (x,) = problem.inputs
    problem.check([x.mean(), x.var()])
    with pytest.raises(ValueError, match="wrong result"):
        problem.check([x.mean(), (x * x).mean() - x.mean() ** 2])


def test_the_data_for_argmax_has_ties():
    (x,) = Problem.draw(Argmax(), 10_000, seed=1).inputs
    assert (x == x.max()).sum() > 1


def test_the_answer_per_bin_is_the_first_of_the_ties():
    problem = Problem.draw(ArgminPerBin(), 5000, seed=1)
    index, x = problem.inputs
    members = [np.flatnonzero(index == b) for b in range(BINS)]
    assert problem.answers[0].tolist() == [m[x[m].argmin()] if len(m) else NOWHERE for m in members]
    assert any((x[m] == x[m].min()).sum() > 1 for m in members if len(m))


def test_the_answer_to_black_scholes_is_the_closed_form():
    normal = np.vectorize(statistics.NormalDist().cdf)
    problem = Problem.draw(BlackScholes(), 100, seed=1)
    s, k, t = (x.astype(np.float64) for x in problem.inputs)
    d1 = (np.log(s / k) + (0.02 + 0.3**2 / 2) * t) / (0.3 * np.sqrt(t))
    d2, paid = d1 - 0.3 * np.sqrt(t), k * np.exp(-0.02 * t)
    problem.check([s * normal(d1) - paid * normal(d2), paid * normal(-d2) - s * normal(-d1)])


def test_the_ordered_reduction_notices_swapped_operands():
    problem = Problem.draw(Compose(), 1024)
    (a, b), (answer,) = problem.inputs, problem.answers
    with np.errstate(over="ignore"):
        assert functools.reduce(then, zip(a, b, strict=True))[1] == compose_by_halving(a, b) == answer
    assert compose_by_halving(a[::-1], b[::-1]) != answer
