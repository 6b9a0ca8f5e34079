"""The fuzzer notices faults, shrinks them, and counts honestly."""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from zlib import crc32

import numpy as np
import pytest

from soac import ir
from tests.fuzz import trials
from tests.fuzz.campaign import Campaign
from tests.fuzz.cases import Case
from tests.fuzz.configurations import Configuration, tuning_keys
from tests.fuzz.trials import Passed, Trial, judge
from tests.fuzz.worker import Failed, Worker


def trial(expression, device="interp"):
    case = Case(f"def program(x):\n    return {expression}\n", ((np.arange(9),),))
    return Trial("flat", case, Configuration(device))


class Fussy:
    """Stands in for a worker whose device cannot scan."""

    def judge(self, trial):
        return (
            Failed("wrong", "it scans") if "soac.scan" in trial.case.text else Passed(crc32(trial.case.text.encode()))
        )


def test_a_failure_is_shrunk_and_stored_and_the_run_goes_on(tmp_path, capsys):
    campaign = Campaign(trials.trials("interp", ["flat"]), Fussy(), 1000, tmp_path, shrink_seconds=60)
    campaign.run(0, most_failures=2)
    assert len(campaign.failures) == 2
    for path in campaign.failures:
        assert pickle.loads(path.read_bytes()).case.text.partition("def program")[2].count("\n") <= 4
    assert capsys.readouterr().out.count("--replay") == 2


def test_a_pass_that_changes_the_meaning_is_named(monkeypatch):
    def careless(program):
        return ir.parse(str(program).replace("add(", "subtract("))

    monkeypatch.setattr(trials, "PIPELINE", (*trials.PIPELINE[:3], careless))
    with pytest.raises(AssertionError, match="in pass 3, careless"):
        judge(trial("x + 1"))


def test_a_wrong_kernel_is_noticed(monkeypatch):
    jit = Configuration.jit
    monkeypatch.setattr(Configuration, "jit", lambda self, _: jit(self, lambda x: x + 2))
    with pytest.raises(AssertionError, match="in cpu"):
        judge(trial("x + 1", "cpu"))


def test_a_program_counts_once_and_only_if_it_does_some_work():
    long = "np.cumsum((x * x - 3) ^ (x >> 1) // 5) + x"
    assert judge(trial("x + 1")).fingerprint is None
    assert judge(trial(long)).fingerprint == judge(trial(long.replace("3", "9"))).fingerprint is not None
    assert judge(trial(long)).fingerprint != judge(trial(long.replace("^", "|"))).fingerprint
    empty = replace(trial(long), case=replace(trial(long).case, inputs=((np.arange(0),),)))
    assert judge(empty).fingerprint is None


def test_each_kind_of_device_has_its_own_tuning_keys():
    assert {"group_size", "team_width", "force_team"} <= set(tuning_keys("gpu")) - set(tuning_keys("cpu"))
    assert {"task_cost", "few_rows", "force_quick"} <= set(tuning_keys("cpu")) - set(tuning_keys("gpu"))


@pytest.mark.long
def test_a_crash_is_a_failure_and_the_next_trial_runs():
    with closing(Worker()) as worker:
        assert worker.judge(trial("__import__('os')._exit(1)")).kind == "crash"
        assert worker.judge(trial("x + 1")) == Passed()


@pytest.mark.long
def test_the_worker_ends_with_a_run_that_is_terminated(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    script = (
        "import signal; from tests.fuzz.test_campaign import Worker, trial; "
        "worker = Worker(); print(worker.judge(trial('x + 1')), flush=True); signal.raise_signal(signal.SIGTERM)"
    )
    # The worker holds the pipe open for as long as it lives.
    run = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, timeout=120)
    assert (run.returncode, run.stdout) == (-signal.SIGTERM, f"{Passed()}\n")
