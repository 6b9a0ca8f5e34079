import numpy as np
import plans
import pytest
from compare import same

from soac.ir.errors import DeviceError
from soac.ir.types import I64, U32
from soac.runtime import Device, cuda_available, open_device
from soac.runtime.plan import Allocate, Copy, Launch, Parameter, Result
from soac.runtime.vgpu import OutOfBounds
from soac.runtime.virtual import VirtualDriver

TICKETS = plans.kernel(
    "tickets",
    (None,),
    """ld.param.u64 %d0, [p0]; atom.global.add.u32 %r3, [%d0], 1;
    mad.lo.s64 %d1, %i, 4, %d0; st.global.u32 [%d1+4], %r3;""",
)


def test_a_name_gives_one_device():
    assert open_device("vgpu") is open_device("vgpu:0") is not open_device("vgpu:1")
    assert (open_device("vgpu").name, open_device("vgpu").arch) == ("vgpu:0", "sm_90")


@pytest.mark.parametrize(("name", "cause"), [("vgpu:2", "there are 2"), ("tpu", "not a GPU"), ("vgpu:-1", "not a GPU")])
def test_a_missing_device_is_named(name, cause):
    with pytest.raises(DeviceError, match=cause):
        open_device(name)


def test_without_a_gpu_cuda_says_what_is_missing():
    if cuda_available():
        pytest.skip("there is a GPU")
    with pytest.raises(DeviceError, match="cannot open cuda:0: the NVIDIA driver"):
        open_device("cuda")


def test_bounds_are_exact_to_the_byte_and_the_next_call_is_right():
    device = open_device("vgpu")
    params = Parameter("x", I64, (4,)), Parameter("nbytes", I64, None)
    steps = Allocate("out", "nbytes"), Launch(0, 1, ("out", "x", 4, 1, 2))
    launcher, x = plans.load(device, params, steps, [Result("out", I64, (4,))], [plans.SCALE]), device.send([1] * 4)
    launcher(x, 32)
    with pytest.raises(OutOfBounds):
        launcher(x, 31)
    same(launcher(x, 32), (np.full(4, 2),))


def test_new_memory_does_not_hold_the_last_results():
    device = open_device("vgpu")
    unwritten = plans.load(device, (), [Allocate("out", 800)], [Result("out", I64, (100,))])
    device.send(np.arange(100))
    assert not np.any(unwritten()[0].to_numpy() == np.arange(100))


def test_schedules_vary_by_launch_and_repeat_by_seed(monkeypatch):
    def orders(seed):
        monkeypatch.setenv("SOAC_VGPU_SEED", seed)
        device = Device("vgpu", 0, VirtualDriver())
        steps = Allocate("out", 4 * 513), Copy("out", "zeros", 4), Launch(0, 16, ("out",))
        launcher = plans.load(device, (), steps, [Result("out", U32, (513,))], [TICKETS])
        return [launcher()[0].to_numpy().tobytes() for _ in range(3)]

    assert orders("5") == orders("5") != orders("600")
    assert len(set(orders("5"))) == 3
    with pytest.raises(DeviceError, match="SOAC_VGPU_SEED"):
        orders("soon")


def test_too_large_a_group_is_refused():
    kernel = plans.kernel("wide", (None,), "", group_size=1025)
    with pytest.raises(DeviceError, match="wide asks for 1025 threads"):
        plans.load(open_device("vgpu"), (), [Launch(0, 1, ("zeros",))], (), [kernel])()
