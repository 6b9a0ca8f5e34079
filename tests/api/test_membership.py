"""`in` on a run-time value, against Python."""

import numpy as np
import pytest
from compare import same
from oracle import DTYPES, agrees, awkward, refused

import soac

KEYS = {200, 3, -1, 0.5, 0.1, 7.0, 1j, 2**64 - 1, 2**70, np.inf, np.nan, np.uint8(40), "a", None}
TABLE = {1: 10, 2.5: 20}


@pytest.mark.usefixtures("interp")
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_container_keeps_its_own_equality(dtype):
    @soac.jit
    def function(c):
        hashed = c in KEYS, c in {2, 0}, c not in TABLE, c in TABLE.keys()  # noqa: SIM118
        return hashed, c in (0.1, 7), c in [c], c in TABLE.values(), c in range(1, 8), c in np.array([2, 40])

    for c in (*awkward(dtype), dtype.type(0.1), 0.1, 3, True):
        agrees(function, c)


@pytest.mark.usefixtures("interp")
@pytest.mark.parametrize("dtype", ["i1", "u1", "i8", "u8"])
def test_a_range_of_any_length_and_step(dtype):
    ranges = [range(0), range(-7, 300, 7), range(40, -300, -3), range(-(2**70), 2**70), range(1, 2**70, 2**63 - 1)]
    function = soac.jit(lambda c: [c in numbers for numbers in ranges])
    for c in awkward(np.dtype(dtype)):
        assert function(c) == [int(c) in numbers for numbers in ranges]


def test_bytes_are_classified_in_one_kernel(device):
    def kinds(c):
        return c in b" \x01\x02", c in {200, 3}, c in range(48, 58), c in TABLE, c in tuple(range(0, 256, 3))

    text = np.arange(256, dtype=np.uint8)
    same(soac.map(kinds, text), tuple(map(np.array, zip(*map(kinds, text), strict=True))))


@pytest.mark.usefixtures("interp")
def test_what_python_rejects_is_rejected():
    agrees(lambda c: c in b"ab", 256)
    agrees(lambda c: c in "ab", 97)
    agrees(lambda c: c in {1}, np.array(1))


@pytest.mark.parametrize("function", [lambda c: TABLE[c], lambda c: TABLE.get(c, 0), lambda c: c in set(range(5000))])
def test_a_look_up_that_cannot_be_compiled_advises_a_table(function):
    assert "table array" in refused(function, 1, match="key of a dict|unrolled").help


@pytest.mark.parametrize("container", ["b'ab'", "{1, 2}"])
def test_without_source_a_file_is_advised(container):
    assert "in a file" in refused(eval(f"lambda c: c in {container}"), 1, match="run.time").help
