import numpy as np
import pytest

import soac
from soac.ir.nodes import Apply, Assert, If, Index, Reduce
from soac.ir.traverse import contains, walk


def statements(f, signature):
    return soac.jit(f).lower(signature=signature).optimised.body.stms


def operations(f, signature):
    return [stm.exp.op for stm in walk(statements(f, signature)) if isinstance(stm.exp, Apply)]


def test_identities_and_repeats_vanish():
    assert operations(lambda x: (x + 0) * 1 + np.abs(x) * np.abs(x), "i32[n]") == ["absolute", "multiply", "add"]


def test_adding_zero_to_a_float_stays_since_it_changes_minus_zero():
    assert operations(lambda x: x + 0, "f32[n]") == ["add"]


@pytest.mark.parametrize(
    "read",
    [
        lambda xs, i: xs[i],
        lambda xs, i: xs[i + 1] if i + 1 < len(xs) else xs[i],
        lambda xs, i: xs[i - 1] if i > 0 else xs[i],
    ],
)
def test_checks_that_must_hold_vanish(read):
    assert not contains(statements(lambda xs: soac.tabulate(len(xs), lambda i: read(xs, i)), "f32[n]"), Assert)


def test_a_byte_needs_no_check_to_index_256_entries():
    assert not contains(statements(lambda table, text: table[text], "f32[256], u8[n]"), Assert)
    assert contains(statements(lambda table, text: table[text], "f32[255], u8[n]"), Assert)


def test_a_check_that_can_fail_stays():
    assert contains(statements(lambda xs: soac.tabulate(len(xs), lambda i: xs[i + 1]), "f32[n]"), Assert)


def test_a_cheap_branch_becomes_a_select():
    assert not contains(statements(lambda xs: soac.map(lambda x: x * 2 if x > 0 else -x, xs), "f32[n]"), If)


def test_a_read_never_leaves_its_branch():
    (loop,) = statements(lambda xs, ys: soac.tabulate(len(xs), lambda i: ys[i] if i < len(ys) else 0), "f32[n], f32[m]")
    assert [type(stm.exp) for stm in loop.exp.body.body.stms if contains([stm], Index)] == [If]


@pytest.mark.parametrize(
    ("op", "commutative"),
    [
        (lambda a, b: a + b, True),
        (lambda a, b: a if a > b else b, True),
        (lambda a, b: a + b + a * b, True),
        (lambda a, b: b if b != 0 else a, False),
        (lambda a, b: a, False),
    ],
)
def test_only_what_is_proved_is_commutative(op, commutative):
    (loop,) = statements(lambda xs: soac.reduce(op, 0, xs), "i32[n]")
    assert loop.exp.op.commutative == commutative


def test_unused_fields_of_an_operator_go_and_needed_ones_stay():
    def f(xs):
        return soac.reduce(lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1], f[2] + g[2]), (1, 0, 0), (xs, xs, xs))[1]

    (loop,) = statements(f, "i32[n]")
    assert isinstance(loop.exp, Reduce)
    assert [x.value for x in loop.exp.op.neutral] == [1, 0]
