import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plans
import pytest
from compare import same
from plans import SCALE, THROUGH_SHARED, load, words

from soac.ir.errors import DeviceError
from soac.ir.types import BOOL, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64
from soac.runtime import lane, open_device, profile
from soac.runtime.plan import (
    ZERO_WORDS,
    ZEROS,
    Allocate,
    Branch,
    CacheBytes,
    Call,
    Check,
    Copy,
    Launch,
    Let,
    Parameter,
    Read,
    Release,
    Resident,
    Result,
    Tags,
)


def value_of(dev, term, kernels=()):
    """What a term comes to, read off the shape of an empty result."""
    (result,) = load(dev, (), [Allocate("out", 0)], [Result("out", I64, (0, term))], kernels)()
    return result.shape[1]


@pytest.mark.parametrize("n", [0, 1, 31, 32, 33, 1000])
def test_a_launch_covers_every_element(dev, n):
    same(plans.scale(dev)(dev.send(np.arange(n)), -3), (np.arange(n) * -3,))


@pytest.mark.parametrize("key", [np.s_[::-1], np.s_[1:], np.s_[3::4], np.s_[70:2:-3], np.s_[5:5]])
def test_a_view_reaches_the_kernel_as_an_address_and_a_stride(dev, key):
    same(plans.scale(dev)(dev.send(np.arange(100))[key], 2), (np.arange(100)[key] * 2,))


SCALARS = {
    BOOL: True,
    I8: -128,
    I16: -2,
    I32: -(2**31),
    I64: -(2**63),
    U8: 255,
    U16: 65535,
    U32: 2**32 - 1,
    U64: 2**64 - 1,
    F16: -1.5,
    F32: float("-inf"),
    F64: float("nan"),
}


@pytest.mark.parametrize("as_constants", [False, True])
def test_scalars_of_every_type_keep_their_bits(dev, as_constants):
    body = "ld.param.u64 %d0, [p0];"
    for i, type in enumerate(SCALARS):
        register, bits = {8: "%d1", 4: "%r3"}.get(type.size, "%h0"), 8 * type.size
        body += f"ld.param.u{bits} {register}, [p{i + 1}]; st.global.u{bits} [%d0+{8 * i}], {register};"
    echo = plans.kernel("echo", (None, *SCALARS), body, group_size=1)
    params = [] if as_constants else [Parameter(type.value, type, None) for type in SCALARS]
    args = SCALARS.values() if as_constants else [param.name for param in params]
    steps = Allocate("out", 8 * len(SCALARS)), Launch(0, 1, ("out", *args))
    launcher = load(dev, params, steps, [Result("out", U8, (len(SCALARS), 8))], [echo])
    (rows,) = launcher(*([] if as_constants else SCALARS.values()))
    for row, (type, value) in zip(rows, SCALARS.items(), strict=True):
        assert row[: type.size].to_numpy().tobytes() == type.dtype.type(value).tobytes()


def test_a_kernel_is_fetched_once_and_only_when_it_runs(dev):
    fetched, x = [], dev.send(np.arange(4))
    sides = [(Launch(kernel, plans.groups("n"), ("out", "x", "n", 1, kernel + 2)),) for kernel in (0, 1)]
    params = Parameter("x", I64, ("n",)), Parameter("first", BOOL, None)
    steps = Allocate("out", words("n")), Branch("first", *sides)
    launcher = load(dev, params, steps, [Result("out", I64, ("n",))], [SCALE, SCALE], fetched=fetched)
    launcher(x[:0], True)
    assert fetched == []
    same([launcher(x, False), launcher(x, False)], [(np.arange(4) * 3,)] * 2)
    assert fetched == [1]
    same(launcher(x, True), (np.arange(4) * 2,))
    assert fetched == [1, 0]


def test_names_may_be_keywords_or_the_launchers_own(dev):
    params = Parameter("lambda", I64, ("groups",)), Parameter("device", I64, None)
    steps = Allocate("if", words("groups")), Launch(0, 1, ("if", "lambda", "groups", 1, "device"))
    launcher = load(dev, params, steps, [Result("if", I64, ("groups",))], [SCALE])
    same(launcher(dev.send(np.arange(3)), 5), (np.arange(3) * 5,))


def test_a_buffer_lives_until_its_last_name_goes(dev):
    steps = (
        Allocate("a", 24),
        Copy("a", "x", 24),
        Let("b", "a"),
        Release("a"),
        Allocate("c", 24),
        Copy("c", ZEROS, 24),
    )
    launcher = load(dev, [Parameter("x", I64, (3,))], steps, [Result("b", I64, (3,)), Result("c", I64, (3,))])
    same(launcher(dev.send([4, 5, 6])), (np.array([4, 5, 6]), np.zeros(3, np.int64)))


def test_a_scalar_read_from_the_device_sizes_a_result(dev):
    steps = Read("n", "size", I16), Allocate("out", Call("*", ("n", 4))), Copy("out", ZEROS, Call("*", ("n", 4)))
    launcher = load(dev, [Parameter("size", I16, ())], steps, [Result("out", U32, ("n",))])
    same(launcher(dev.send(np.int16(9))), (np.zeros(9, np.uint32),))


def test_a_host_check_raises_at_once_with_its_line_and_values(dev):
    step = Check(Call("<=", ("i", 4)), plans.OUT_OF_BOUNDS, ("i", 5))
    launcher = load(dev, [Parameter("i", I64, None)], [step])
    with pytest.raises(IndexError, match=r"user.py:7: index 9 is out of bounds for size 5"):
        launcher(9)
    assert launcher(4) == ()


def test_arguments_that_do_not_fit_are_refused_by_name(dev):
    launcher = load(dev, [Parameter("x", I64, ("n",)), Parameter("y", I64, ("n", 2))])
    x, y = dev.send(np.arange(4)), dev.send(np.zeros((4, 2), np.int64))
    with pytest.raises(ValueError, match=r"`y` has shape \(4, 2\).* axis 0 must have size 3, as axis 0 of `x`"):
        launcher(x[:3], y)
    with pytest.raises(ValueError, match=r"`y` has shape \(4, 3\).* axis 1 must have size 2"):
        launcher(x, dev.send(np.zeros((4, 3), np.int64)))
    with pytest.raises(ValueError, match="`x` is strided"):
        launcher(x[::-1], y)
    with pytest.raises(TypeError, match="`x` holds float64"):
        launcher(dev.send(np.zeros(4)), y)
    with pytest.raises(DeviceError, match="`x` is on vgpu:1"):
        launcher(open_device("vgpu:1").send(np.arange(4)), y)


def through_shared(dev):
    steps = Allocate("out", 8), Launch(0, "count", ("out", Call("-", ("bytes", 8)), 77), shared="bytes")
    params = Parameter("count", I64, None), Parameter("bytes", I64, None)
    return load(dev, params, steps, [Result("out", I64, ())], [THROUGH_SHARED])


def test_a_kernel_may_use_more_than_48_kb_of_shared_memory(dev):
    launcher = through_shared(dev)
    assert [int(launcher(1, nbytes)[0]) for nbytes in (8, 48 << 10, 60 << 10)] == [77] * 3


@pytest.mark.parametrize(("groups", "shared"), [(1, 228 << 10), (2**31, 8)])
def test_a_launch_beyond_the_hardware_is_refused_and_the_next_is_right(dev, groups, shared):
    launcher = through_shared(dev)
    with pytest.raises(DeviceError, match="through_shared"):
        launcher(groups, shared)
    assert int(launcher(1, 8)[0]) == 77


def test_fewer_groups_are_resident_as_they_take_more_shared_memory(dev):
    counts = [value_of(dev, Resident(0, shared), [THROUGH_SHARED]) for shared in (0, 60 << 10, 1 << 20)]
    assert counts[0] > counts[1] >= dev.facts.multiprocessors
    assert counts[2] == 1
    assert value_of(dev, CacheBytes()) == dev.facts.cache >= 1 << 20


def test_tags_never_hold_a_fresh_epoch_even_when_epochs_run_out(dev, monkeypatch):
    monkeypatch.setattr(lane, "EPOCHS", 4)
    stamp = Launch(0, 1, ("tags", "one", 1, 1, Call("<<", ("epoch", 33))))
    steps = Tags("tags", "epoch", "count"), Allocate("before", 8), Copy("before", "tags", 8), stamp
    params = Parameter("one", I64, (1,)), Parameter("count", I64, None)
    results = Result("before", I64, ()), Result("before", I64, (0, "epoch"))
    launcher, one = load(dev, params, steps, results, [SCALE]), dev.send([1])
    for count in (1, 1, 1, 1, 1, 5000, 1, 1, 1, 1):
        before, sized = launcher(one, count)
        assert int(before) >> 33 < sized.shape[1] < 4


def test_the_zeros_are_restored_after_a_call_that_raises(dev):
    steps = Copy(ZEROS, "x", 8), Check(False, plans.OUT_OF_BOUNDS, (0, 0))
    with pytest.raises(IndexError):
        load(dev, [Parameter("x", I64, (1,))], steps)(dev.send([-1]))
    assert not dev.lane.download(dev.lane.zeros.address, 4 * ZERO_WORDS).any()


def test_threads_share_a_launcher_from_its_first_call(dev):
    launcher, x, start = plans.scale(dev), dev.send(np.arange(50)), threading.Barrier(8)

    def work(k):
        start.wait()
        return [launcher(x, k)[0] for _ in range(20)]

    with ThreadPoolExecutor(8) as pool:
        for k, results in enumerate(pool.map(work, range(8))):
            same(results, [np.arange(50) * k] * 20)


def test_an_argument_may_be_dropped_while_its_kernel_runs(dev):
    launcher = plans.scale(dev)
    results = [launcher(dev.send(np.full(500, k)), 2)[0] for k in range(10)]
    same(results, [np.full(500, 2 * k) for k in range(10)])


def test_an_empty_grid_is_not_launched(dev):
    with profile() as p:
        plans.scale(dev)(dev.send(np.arange(0)), 1)
    assert p.launches == []
