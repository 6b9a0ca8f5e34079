"""The special registers."""

from collections.abc import Callable

from soac.runtime.native.words import Record
from soac.runtime.vgpu.errors import UnsupportedPtx
from soac.runtime.vgpu.machine.state import ALL_LANES, LANES, Group, Launch, Thread
from soac.runtime.vgpu.translate.frame import Frame
from soac.runtime.vgpu.translate.values import Value

_FIELDS: dict[str, tuple[type[Record], str]] = {
    **{f"%tid.{axis}": (Thread, axis) for axis in "xyz"},
    **{f"%ctaid.{axis}": (Group, axis) for axis in "xyz"},
    **{f"%ntid.{axis}": (Launch, f"block_{axis}") for axis in "xyz"},
    **{f"%nctaid.{axis}": (Launch, f"grid_{axis}") for axis in "xyz"},
    "%laneid": (Thread, "lane"),
    "%dynamic_smem_size": (Launch, "dynamic_size"),
    "%clock": (Launch, "clock"),
    "%clock64": (Launch, "clock"),
    "%globaltimer": (Launch, "clock"),
}
_LANE_MASKS: dict[str, Callable[[Value], Value]] = {
    "%lanemask_eq": lambda bit: bit,
    "%lanemask_lt": lambda bit: bit - 1,
    "%lanemask_le": lambda bit: bit + bit - 1,
    "%lanemask_gt": lambda bit: -(bit + bit) & ALL_LANES,
    "%lanemask_ge": lambda bit: -bit & ALL_LANES,
}


def special_register(frame: Frame, name: str) -> Value:
    if name in _FIELDS:
        return frame.field(*_FIELDS[name])
    if name in _LANE_MASKS:
        lane = frame.field(Thread, "lane")
        return _LANE_MASKS[name](lane.like(1) << lane)
    if name == "%warpid":
        x, y, z = (frame.field(Thread, axis) for axis in "xyz")
        return ((z * frame.field(Launch, "block_y") + y) * frame.field(Launch, "block_x") + x) / LANES
    raise UnsupportedPtx(f"{name} is neither a declared register nor a supported special one")
