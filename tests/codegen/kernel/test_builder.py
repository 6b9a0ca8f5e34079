"""Kernels written by hand from the builder's operations, and run through a host plan."""

import numpy as np
import pytest
from compare import same

from soac.codegen import (
    Generated,
    HostEnv,
    KernelAttrs,
    Size,
    Stored,
    Target,
    Team,
    group_cover_space,
    group_loop,
    iota,
    is_active,
    kernel,
    kernel_alloc,
    replicate,
    thread_kernel,
    virtualise_groups,
    write_thread_result,
    zeroes,
)
from soac.codegen.imp import lit
from soac.ir.types import I32, I64, const
from soac.runtime import open_device, plan
from soac.runtime.launcher import build_launcher

N = Size("n")


@pytest.fixture
def host():
    return HostEnv("test", Target.of("sm_90"))


def function(host, buffers, count):
    """The plan as a function of `n`, which gives `count` elements of each buffer."""
    code = Generated(host, [plan.Parameter("n", I64, None)], [plan.Result(x, I64, (count.term,)) for x in buffers])
    launcher = build_launcher(open_device("vgpu"), code.program, code.fetch)
    return lambda n: [np.asarray(x) for x in launcher(n)]


def test_bulk_operations_fill_fresh_buffers(host):
    f = function(host, [zeroes(host, N, I64), replicate(host, N, lit(7)), iota(host, N)], N)
    for n in 0, 1, 20_001:
        same(f(n), [np.zeros(n, int), np.full(n, 7), np.arange(n)])


def test_few_groups_stand_for_many_with_shared_memory_of_a_run_time_size(host):
    out, attrs = host.allocate(N * N * 8, "out"), KernelAttrs.for_level(N, Size(1), 64)
    with kernel(host, "reverse", attrs, "A test.") as k, virtualise_groups(k, N) as row:
        n, (first, second) = k.size(N, "n"), (k.alloc_local(type, N, "row") for type in (I32, I64))
        with group_loop(k, n) as i:
            k.set_all((first[i], second[i]), (i.to(I32), row * n))
        k.barrier()
        with group_loop(k, n) as i:
            k.set(k.buffer(out, I64)[row * n + i], first[n - 1 - i] + second[n - 1 - i])
        k.barrier()
    f = function(host, [out], N * N)
    for n in 1, 3, 301:
        same(f(n), [np.arange(n * n).reshape(n, n)[:, ::-1].ravel()])


def test_a_group_covers_a_tile_and_writes_where_it_is_active(host):
    out = Stored(host.allocate(Size(5 * 7 * 8), "out"), I64, (const(5), const(7)))
    with (
        kernel(host, "cover", KernelAttrs(Size(1), 32), "A test.") as k,
        group_cover_space(k, 80, N) as (_, row, column),
        k.when(is_active((row, column), (lit(5), lit(7)))),
    ):
        write_thread_result(k, [out], (row, column), ((row * 7 + column).to(I64),))
    f = function(host, [out.buffer], Size(35))
    for width in 8, 16:
        same(f(width), [np.arange(35)])


def test_each_thread_has_an_array_of_its_own(host):
    out = host.allocate(N * 8, "out")
    with thread_kernel(host, "own", N, "A test.") as (k, i):
        n, own = k.size(N, "n"), kernel_alloc(k, I64, N, "own")
        with k.count(0, n) as j:
            k.set_all(own[j], [i * j])
        k.set(k.buffer(out, I64)[i], own[n - 1 - i][0])
    same(function(host, [out], N)(300), [np.arange(300) * np.arange(300)[::-1]])


def test_one_kernel_serves_teams_of_every_size(host):
    out = host.allocate(Size(64 * 8), "out")
    with kernel(host, "teams", KernelAttrs(Size(1), 64), "A test.") as k:
        team, thread = Team.within_wave(k, N), k.constants.local_id.to(I64)
        with k.when((team.seat % 2).eq(0)):
            k.set(k.buffer(out, I64)[thread], team.reduce(lambda a, b: (a[0] + b[0],), (thread,), team.size)[0])
        with k.otherwise():
            k.set(k.buffer(out, I64)[thread], team.broadcast((thread,))[0])
    f = function(host, [out], Size(64))
    for members in 1, 2, 8, 32:
        teams = np.arange(64).reshape(-1, members)
        same(f(members), [np.where(np.arange(len(teams)) % 2, teams[:, 0], teams.sum(1)).repeat(members)])
