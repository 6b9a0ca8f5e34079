import numpy as np
import plans

from soac.ir.types import I64
from soac.runtime import profile
from soac.runtime.plan import Allocate, Release, Result


def test_only_kernel_launches_inside_the_block_count(dev):
    launcher = plans.gather(dev)
    launcher(x := dev.send(np.arange(100)), x)
    with profile() as p:
        launcher(x, dev.send(np.arange(70)))[0].to_numpy()
    launcher(x, x)
    (launch,) = p.launches
    assert (launch.kernel, launch.kind, launch.grid, launch.block) == ("gather", "map", 3, 32)
    assert launch.seconds > 0
    if dev.facts.virtual:
        assert (launch.counters.bytes_read, launch.counters.bytes_written) == (2 * 8 * 70, 8 * 70)
    else:
        assert launch.counters is None


def test_the_peak_counts_what_is_held_at_once(dev):
    steps = Allocate("a", 1000), Allocate("b", 200), Release("a"), Allocate("out", 80)
    launcher = plans.load(dev, (), steps, [Result("out", I64, (10,))])
    with profile() as p:
        dev.send(np.zeros(5000))
        launcher(), launcher()
    assert p.peak_bytes == 80 + 1200


def test_an_outer_profile_sees_the_inner_ones_launches_in_order(dev):
    scale, x = plans.scale(dev), dev.send(np.arange(100))
    with profile() as outer:
        scale(x[:1], 1)
        with profile() as inner:
            scale(x[:64], 1)
        scale(x[:65], 1)
    assert [[launch.grid for launch in p.launches] for p in (outer, inner)] == [[1, 2, 3], [2]]


def test_a_profile_prints_as_a_table(dev):
    with profile() as p:
        plans.scale(dev)(dev.send(np.arange(1000)), 1)
    header, row, total = str(p).splitlines()
    assert header.split()[:4] == ["kernel", "kind", "grid", "block"]
    assert row.split()[:4] == ["scale", "map", "32", "32"]
    assert len(header) == len(row)
    assert total.startswith("1 launch in")
    assert total.endswith("8,000 bytes held")
