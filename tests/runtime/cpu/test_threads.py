"""Many callers, the GIL, signals, forks and exits."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compare import same

import soac

work = soac.jit(
    lambda x: (soac.scan(np.add, 0, x), soac.reduce(np.add, 0, x), soac.hist(np.add, 0, 9, x, 1)), device="cpu"
)


def checks_out(seed):
    x = np.random.default_rng(seed).integers(0, 9, 100_003 + seed)
    same(work(x), (x.cumsum(), x.sum(), np.bincount(x)))
    return True


def test_many_threads_call_at_once(threads):
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(checks_out, range(100)))


def test_a_failure_in_any_task_ends_the_call_and_no_other(threads):
    f = soac.jit(lambda x, i: (soac.scan(np.add, 0, x[i]), soac.hist(np.add, 0, 5, x[i[::-1]], 1)))
    x, i = np.arange(5), np.arange(400_000) % 5
    for position in (0, 200_000, 399_999):
        with pytest.raises(IndexError, match="77"):
            f(x, np.where(np.arange(400_000) == position, 77, i))
        same(f(x, i), (i.cumsum(), np.bincount(i)))


ENDLESS = {
    "reduce": soac.jit(lambda n: soac.reduce(np.add, 0, np.sin(soac.iota(n // 2**8)))),
    "hist": soac.jit(lambda n: soac.hist(np.add, 0, 9, soac.iota(n) % 9, 1)),
    "scatter": soac.jit(lambda n: soac.scatter((np.zeros(9), np.zeros(9)), soac.iota(n) % 9, (1.0, 2.0))),
}


class Stop(Exception):
    pass


@pytest.mark.parametrize("kind", ENDLESS)
def test_other_threads_run_during_a_call_and_a_signal_ends_it(threads, kind):
    """The timer can fire only if the GIL is free, and the call would otherwise take hours."""

    def handler(number, frame):
        assert checks_out(1)
        raise Stop

    ENDLESS[kind](9)
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGUSR1)).start()
        with pytest.raises(Stop):
            ENDLESS[kind](2**46)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert checks_out(2)


def workers_after_a_call(seed):
    return checks_out(seed) and len(os.listdir("/proc/self/task"))


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_starts_workers_of_its_own_even_while_the_parent_is_busy(threads):
    done = threading.Event()

    def keep_busy():
        while not done.is_set():
            checks_out(0)

    checks_out(0)
    (busy := threading.Thread(target=keep_busy)).start()
    try:
        with multiprocessing.get_context("fork").Pool(2) as pool:
            counts = pool.map_async(workers_after_a_call, [400_000] * 4).get(120)
    finally:
        done.set()
        busy.join()
    assert min(counts) >= threads


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_by_a_signal_handler_is_told_that_it_cannot_finish_the_call(threads):
    children = []

    def handler(number, frame):
        children.append(os.fork())
        if children[0]:
            raise Stop

    ENDLESS["reduce"](9)
    before = signal.signal(signal.SIGUSR1, handler)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGUSR1)).start()
    status = 1
    try:
        ENDLESS["reduce"](2**46)
    except Stop:
        assert os.waitpid(children[0], 0)[1] == 0
    except soac.DeviceError:
        status = int(not checks_out(400_000))
    finally:
        if children == [0]:
            os._exit(status)
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("bins", [8, 9])
def test_indices_that_change_during_a_histogram_reach_no_other_memory(cpu, bins):
    f, index = soac.jit(lambda index: soac.hist(np.add, 0, bins, index, 1)), np.zeros(2**17, int)
    done = threading.Event()

    def meddle():
        while not done.is_set():
            index.fill(2**40)
            index.fill(0)

    f(index)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(meddle)
        totals = [f(index).sum() for _ in range(200)]
        done.set()
    assert max(totals) <= len(index)


def compiles(k):
    return soac.jit(lambda x: np.tanh(x * k), device="cpu")(np.zeros(3)).tolist()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_another_thread_compiles_can_compile():
    with ThreadPoolExecutor(1) as parent:
        parent.map(compiles, range(2, 12))
        for k in range(12, 16):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                assert pool.apply_async(compiles, [k]).get(60) == [0, 0, 0]


SCRIPT = """
import os, signal, threading, numpy as np, soac
f = soac.jit(lambda n: soac.hist(np.add, 0, 9, soac.iota(n) % 9, 1))
with soac.profile() as profile:
    kept = f(10**6), soac.jit(lambda x: x + 1)(np.zeros(10**6))
print(profile.launches[1].grid)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=f, args=(2**46,), daemon=True).start()
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    f(2**46)
except KeyboardInterrupt:
    print("interrupted")
"""


def test_ctrl_c_works_and_the_process_exits_cleanly_with_a_call_still_running():
    environment = os.environ | {"SOAC_NUM_THREADS": "3", "SOAC_DEVICE": "cpu"}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["3", "interrupted"], "")
