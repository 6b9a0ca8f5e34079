"""The machine's subset of Python means in LLVM what it means in Python."""

import ctypes

import pytest

from soac.runtime.native.code import Effort, HostCode, object_code
from soac.runtime.native.subset import compile_routines

LIMIT = 5


def collatz(n: int) -> int:
    steps = 0
    while n > 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


def tangle(n: int) -> int:
    total = last = 0
    for i in range(n):
        if i == LIMIT * 4:
            break
        if not i & 3 or (last := collatz(i)) < LIMIT:
            continue
        total = (total << 1 ^ ~last >> 1) + ((i % 3 and last) or LIMIT)
    return total


def unsupported(n: int) -> int:
    return n / 2


def test_control_flow_and_operators_agree_with_python():
    code = HostCode(object_code(compile_routines([tangle]), Effort.LIGHT))
    native = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(code.address("tangle"))
    assert [native(n) for n in range(-2, 30)] == [tangle(n) for n in range(-2, 30)]


def test_what_is_outside_the_subset_is_refused():
    with pytest.raises(NotImplementedError, match="n / 2"):
        compile_routines([unsupported])
