import operator

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from soac.testing import check_monoid

F32 = np.float32
LAWS = ("associative", "neutral", "commutative")


def compose(f, g):
    return f[0] * g[0], f[1] * g[0] + g[1]


def merge(x, y):
    """Welford's count, mean and sum of squares."""
    n, gap = x[0] + y[0], y[1] - x[1]
    return n, x[1] + gap * y[0] / n, x[2] + y[2] + gap * gap * x[0] * y[0] / n


def compensated(a, b):
    """A sum, and what rounding has taken from it."""
    total = a[0] + b[0]
    share = total - a[0]
    return total, a[1] + b[1] + ((a[0] - (total - share)) + (b[0] - share))


def saturating(a, b):
    return max(min(int(a) + int(b), 127), -128)


def first_largest(a, b):
    return a if a[0] >= b[0] else b


HONEST = {
    "sum": (np.add, 0, F32, True),
    "float16": (np.add, 0, np.float16, True),
    "product": (operator.mul, 1, F32, True),
    "complex": (np.multiply, 1, np.complex64, True),
    "max": (max, -np.inf, F32, True),
    "logaddexp": (np.logaddexp, -np.inf, F32, True),
    "either": (lambda a, b: 1 - (1 - a) * (1 - b), 0, F32, True),
    "affine": (compose, (1, 0), (F32, F32), False),
    "compensated": (compensated, (0, 0), (F32, F32), True),
    "matrices": (np.matmul, np.eye(2), hnp.arrays(F32, (2, 2)), False),
    "welford": (merge, (0, 0, 0), st.tuples(st.integers(1, 1000), st.floats(-1e30, 1e30), st.floats(0, 1e30)), True),
}

BROKEN = {
    "difference": (operator.sub, 0, F32, "associative"),
    "mean": (lambda a, b: (a + b) / 2, 0, np.float16, "associative"),
    "saturating": (saturating, 0, np.int8, "associative"),
    "max from 0": (max, 0, F32, "neutral"),
    "biased": (lambda a, b: a + b + 1e-3, 0, F32, "neutral"),
    "tie": (first_largest, (-np.inf, 0), st.tuples(st.floats(-5, 5), st.floats(0, 9)), "commutative"),
    "affine": (compose, (1, 0), (F32, F32), "commutative"),
}


@pytest.mark.long
@pytest.mark.parametrize("name", HONEST)
def test_an_honest_operator_passes(name):
    op, ne, elements, commutative = HONEST[name]
    check_monoid(op, ne, elements, commutative=commutative, examples=500)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("sum", [F32(1e30), F32(-1e30), F32(1)]),
        ("sum", [F32(3e38), F32(-3e38)]),
        ("compensated", [(F32(x), F32(0)) for x in (-68.45813, -61.882698, -66.89176)]),
        ("compensated", [(F32(x), F32(0)) for x in (129, 0.001)]),
        ("product", [F32(1e-30), F32(1e30)]),
        ("max", [F32("nan"), F32(1)]),
        ("either", [F32(1e-10), F32(0.3)]),
        ("affine", [(F32(1e6), F32(0.1)), (F32(3e7), F32(-1e5)), (F32("inf"), F32(1))]),
    ],
)
def test_cancellation_and_overflow_break_no_law(name, values):
    op, ne, _, commutative = HONEST[name]
    check_monoid(op, ne, st.sampled_from(values), commutative=commutative, examples=15)


@pytest.mark.parametrize("name", [pytest.param(x, marks=[pytest.mark.long] * (x != "difference")) for x in BROKEN])
def test_only_the_broken_law_is_named_and_the_pasted_test_fails(name, pasted):
    op, ne, elements, law = BROKEN[name]
    with pytest.raises(AssertionError) as failure:
        check_monoid(op, ne, elements, commutative=True)
    assert [word for word in LAWS if word in str(failure.value)] == [law]
    with pytest.raises(AssertionError, match=law):
        pasted(failure.value)()


def test_the_witness_is_the_smallest_and_shows_its_values():
    with pytest.raises(AssertionError) as failure:
        check_monoid(max, 0, np.int32, examples=15)
    assert str(failure.value).startswith("ne is not neutral\n    ne = 0\n    a = -1\n    op(ne, a) = 0\n")


def test_an_operator_that_always_overflows_does_not_pass():
    with pytest.raises(AssertionError, match="nothing was checked"):
        check_monoid(lambda a, b: int(a) + int(b), 0, st.just(np.int8(100)))


def test_elements_must_be_dtypes_or_a_strategy():
    with pytest.raises(TypeError, match="elements must be a dtype"):
        check_monoid(np.add, 0, "whole numbers")


@pytest.mark.parametrize(("op", "ne"), [(np.add, 1e-8), (max, np.finfo(F32).tiny)])
def test_a_tiny_ne_does_not_pass_for_zero(op, ne):
    with pytest.raises(AssertionError, match="not neutral"):
        check_monoid(op, ne, st.just(F32(0)))


def test_integers_that_no_array_holds_are_passed_over():
    check_monoid(operator.xor, 0, st.sampled_from([5, 2**63, -(2**70)]))
    with pytest.raises(AssertionError, match="nothing was checked"):
        check_monoid(operator.xor, 0, st.just(2**63))


def test_a_sum_from_nan_may_round():
    def add_present(a, b):
        return b if np.isnan(a) else a if np.isnan(b) else a + b

    check_monoid(add_present, np.nan, st.sampled_from([0.1, 0.2, 0.3]), examples=27)
