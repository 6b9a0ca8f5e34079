import os

import pytest

import soac
from soac.runtime.cpu import limits


def system(root, files):
    for name, text in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    return root


@pytest.fixture(autouse=True)
def sixteen_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.delenv("SOAC_NUM_THREADS", raising=False)
    monkeypatch.delenv("SOAC_POOL_SIZE", raising=False)


V1 = "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_"


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({}, 16),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "max 100000"}, 16),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "250000 100000"}, 3),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "10000 100000"}, 1),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "6400000 100000"}, 16),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "2 1", "sys/fs/cgroup/a/b/cpu.max": "8 1"}, 2),
        ({"proc/self/cgroup": "4:cpu,cpuacct:/docker/x", V1 + "quota_us": "400000", V1 + "period_us": "100000"}, 4),
        ({"proc/self/cgroup": "4:cpu,cpuacct:/", V1 + "quota_us": "-1", V1 + "period_us": "100000"}, 16),
        ({"proc/self/cgroup": "nonsense"}, 16),
    ],
)
def test_threads_follow_the_affinity_and_the_quota(tmp_path, files, threads):
    assert limits.thread_count(system(tmp_path, files)) == threads


def test_the_users_number_of_threads_wins(tmp_path, monkeypatch):
    monkeypatch.setenv("SOAC_NUM_THREADS", "37")
    assert limits.thread_count(system(tmp_path, {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "1 1"})) == 37


@pytest.mark.parametrize("text", ["0", "-2", "two", "1.5", "99999"])
def test_a_bad_number_of_threads_is_an_error(monkeypatch, text):
    monkeypatch.setenv("SOAC_NUM_THREADS", text)
    with pytest.raises(soac.DeviceError, match=f"SOAC_NUM_THREADS .* not '{text}'"):
        limits.thread_count()


def test_the_pool_is_an_eighth_of_a_containers_memory_unless_it_is_set(tmp_path, monkeypatch):
    root = system(tmp_path, {"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": str(2**29)})
    assert limits.pool_bytes(root) == 2**26
    monkeypatch.setenv("SOAC_POOL_SIZE", "3MiB")
    assert limits.pool_bytes(root) == 3 * 2**20
