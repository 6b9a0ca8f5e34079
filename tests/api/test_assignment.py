"""Arrays that the function makes can be changed in place, and every alias sees what it would in NumPy."""

import itertools

import numpy as np
import pytest
from compare import same
from oracle import DTYPES, agrees, refused

import soac
from soac.ir.nodes import Put, Scatter

M = np.arange(12).reshape(3, 4) * 7 % 10


def written(tmp_path, text):
    """A function of `x` and `k` that runs some lines, in which `a` and `b` are arrays of its own."""
    lines = ["a, b = x.copy(), x * 2", *text.split("\n")]
    (path := tmp_path / "program.py").write_text("def f(x, k):\n" + "".join(f"    {line}\n" for line in lines))
    exec(compile(path.read_text(), path, "exec"), namespace := {"np": np, "soac": soac, "M": M, "__name__": "program"})
    return namespace["f"]


@pytest.mark.usefixtures("interp")
@pytest.mark.parametrize(
    "change",
    [
        *("a[k, 1] = 77", "a[k][-1] += 5", "a[k] = b[0]", "a[:, k] = 0", "a[k:] = b[0]", "a[...] = k", "a[k] = b[:1]"),
        *("a[1:] += a[:-1]", "a[:] = a[::-1]", "a[::-1, ::2] *= a[:, 1::2]", "a.T[k] = a[0, :3]", "a[:k] = b[:2]"),
        *("a[0], a[k] = a[k], a[0]", "a[0, 0], a[k, 1] = a[k, 1], a[0, 0]", "a[None, k, ...] -= 1", "a[k] = a"),
        *("v = a[k]; v += 1; a[k, 0] = v[1]", "v = a[k, 0, ...]; v *= 3", "a[0] = [1, 2, 3, 4]", "a[0, 0] = b[0]"),
        *("a[0] /= 2", "a[k, 0] /= 2", "a[0, 0][k] = 1", "a[:] = b; b[0, 0] = 50", "a[:, :] += b; b = a; b[k] = 1"),
        *("a = np.arange(5); a[k] = 9", "a = np.eye(3).copy(); a[k] = 9", "a = np.zeros_like([1, 2]); a[k] = 9"),
        "if k: a[0] = 1\nelse: b[1, 1] = 2",
        "if k > 0: a += 1\nif k > 1: a = a * 2\na[0] = 5",
        "for row in a: row[k] = row[0] + 1",
        "for row, other in zip(a, a[::-1]): row += other",
        "for i in range(k):\n    for j in range(4):\n        if a[i, j] > 7: break\n        a[i, j] += a[i - 1, j]",
        "for _ in range(k):\n    b[1:] = a[:-1] + 1\n    a, b = b, a",
        "for _ in range(k):\n    a[0] += 1\n    a = a * 2",
        "while a[0, 0] < k:\n    a += 1\n    if a[1, 1] > 6: return b, a",
        "for i in range(k):\n    a[i] += 1\n    if a[i, 1] > 5: return a[::-1], b[:i]",
        "if k:\n    if k > 2: return a[1:], b\na[0] = 1\nif k:\n    if k > 1: return b, a",
        "held = {0: a, 1: [b]}\nfor i in range(k):\n    held[0] += 1\n    held[1][0] *= a",
        "def bump(v):\n  for i in range(k):\n    v[i] += 1\n    if v[i] > 7: return\nbump(a[0]); bump(b.T[1])",
    ],
)
def test_a_change_agrees_with_numpy(tmp_path, change):
    function = soac.jit(written(tmp_path, f"{change}\nreturn a, b"))
    for k in range(-1, 5):
        agrees(function, M, k)


@pytest.mark.usefixtures("interp")
@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize("dtype", [x for x in DTYPES if x.name in ("bool", "int8", "uint8", "int64", "float32")])
def test_a_stored_value_is_converted_as_numpy_does(dtype):
    @soac.jit
    def function(value):
        a = np.zeros(3, dtype)
        a[0] = a[1:] = value
        return a

    numbers = (True, -1, 300, 2.7, -300.5, float("nan"), 1j)
    for value in (*numbers, np.int64(300), np.int8(-1), np.uint64(2**63), np.float32(2.7), np.complex64(3 + 1j)):
        agrees(function, value)
    agrees(function, np.array(300))

    def listed(k):
        a = np.zeros(2, dtype)
        a[k:] = [1.5, 300]
        return a

    agrees(listed, 0)


def test_each_row_may_have_arrays_of_its_own(device):
    def insertion_sort(row):
        row, moves = row.copy(), np.zeros(len(row), np.int32)
        for i in range(1, len(row)):
            while i > 0 and row[i - 1] > row[i]:
                row[i - 1], row[i] = row[i], row[i - 1]
                i -= 1
                moves[i] += 1
        moves[1:] += moves[:-1]
        return row, moves

    same(soac.map(insertion_sort, M), [np.array(x) for x in zip(*map(insertion_sort, M), strict=True)])


def test_two_buffers_may_change_places(device):
    @soac.jit
    def diffuse(x, steps):
        a, b = x.copy(), x.copy()
        for _ in range(steps):
            b[1:-1] = a[:-2] + a[2:]
            a, b = b, a
        a[0] = b[1]
        return a

    for steps in range(4):
        agrees(diffuse, np.arange(7), steps)


@pytest.mark.parametrize(("change", "kinds"), [("a[k, 0] += 1", [Put]), ("a[k] += 1", [Scatter]), ("a[:] += b", [])])
def test_a_change_is_one_statement_of_the_cheapest_kind(tmp_path, change, kinds):
    stms = soac.jit(written(tmp_path, f"{change}; return a")).lower(M, 1).traced.body.stms
    assert [type(stm.exp) for stm in stms if isinstance(stm.exp, Put | Scatter)] == kinds


@pytest.mark.usefixtures("interp")
def test_without_source_a_change_before_a_branch_happens_once():
    exec("def bump(a):\n    a += 1\n    if a[0] > 1:\n        a[1] = 0", namespace := {})

    def function(x):
        a = x.copy()
        namespace["bump"](a)
        return a

    for first in (0, 5):
        agrees(function, np.array([first, 3]))


@pytest.mark.parametrize(
    "text",
    [
        "if k: b = a\nb[0] = 1\nreturn a",
        "if k: b = a\na[0] = 1\nreturn b",
        "c = a[0] if k else b[0]\nc += 1\nreturn a",
        "c, d = (a, a) if k else (a + 1, b + 1)\nc += 1\nreturn d",
        "for _ in range(k): b = a\nb[0] = 1\nreturn a",
        "c = a\nfor _ in range(k): a = a + 1\nc[0] = 1\nreturn a",
        "for _ in range(k):\n    k += a[0, 0]\n    b[0] += 1\n    b = a\nreturn k",
        "for _ in range(k):\n    a[0] += 1\n    k += b[0, 0]\n    a = b = a + 1\nreturn k",
    ],
)
def test_an_alias_that_depends_on_the_path_is_not_read_after_a_change(tmp_path, text):
    assert ".copy()" in refused(written(tmp_path, text), M, 1, match="may share memory").help


@pytest.mark.parametrize(
    "text",
    [
        *("x[0] = 1", "x += 1", "x.T[1:][0, 0] -= 1", "M[0, 0] = k", "(a if k else x)[0] = 1", "np.eye(2)[0] = k"),
        "for _ in range(k): x = x + 1\nx[0] = 1",
        "for _ in range(k):\n    a[0] = 1\n    a = x",
        "def f(row): row[0] = 1; return row\nsoac.map(f, a)",
        "def f(row): b[0] = row; return row\nsoac.map(f, a)",
    ],
)
def test_an_array_that_others_can_see_is_not_changed(tmp_path, text):
    assert ".copy()" in refused(written(tmp_path, text), M, 1, match="cannot be changed in place").help


@pytest.mark.parametrize("text", ["a[a > 0] = 1", "a[x[0]] += 1", "a[[0, 1]] = 1", "a[0, b[0]] = 1"])
def test_masks_and_arrays_of_indices_are_not_assigned_through(tmp_path, text):
    assert refused(written(tmp_path, text), M, 1, match="mask|array of indices").help


def test_an_attribute_of_an_array_is_not_set(tmp_path):
    refused(written(tmp_path, "a.real = 0"), M, 1, match="attribute")


def test_a_negative_size_is_an_error_only_where_it_is_used(compiled):
    @soac.jit
    def function(xs, k):
        return soac.map(lambda x: np.full(k, x), xs)

    for n, k in itertools.product((0, 2), (0, 3)):
        same(function(np.arange(n), k), np.arange(n)[:, None].repeat(k, 1))
    assert function(np.arange(0), -1).size == 0
    with pytest.raises(ValueError, match=r"test_assignment.py:\d+: a size cannot be negative, but is -1"):
        function(np.arange(2), -1)


def test_a_slice_may_have_a_run_time_step(device):
    def f(x, start, stop, step):
        y = x.copy()
        y[start::step] = -x[start::step]
        return y, x[start:stop:step], x[::step]

    compiled, x = soac.jit(f), np.arange(1, 12)
    for args in itertools.product((-20, -3, 0, 4, 20), (-20, -2, 7, 20), (-(2**63), -3, -1, 1, 2, 2**63 - 1)):
        same(compiled(x, *args), f(x, *args))
    with pytest.raises(ValueError, match="slice step cannot be zero"):
        compiled(x, 0, 5, 0)
