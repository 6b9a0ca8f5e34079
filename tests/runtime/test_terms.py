import itertools

import numpy as np
import pytest
from compare import same

from soac.ir.ops import OPS, apply_cast, apply_op
from soac.ir.types import BOOL, F64, I64, Scalar
from soac.runtime.plan import Call, Compute
from soac.runtime.terms import Terms, variable


def function(term, count):
    terms = Terms()
    return eval(f"lambda {', '.join(variable(f'x{i}') for i in range(count))}: {terms.write(term)}", terms.namespace)


def edges(type):
    if type is BOOL:
        return [False, True]
    if type.kind in "iu":
        low, high = np.iinfo(type.dtype).min, np.iinfo(type.dtype).max
        near = (-7, -1, 0, 1, 2, 7, 8, 31, 32, 63, 64, 2**53 + 2**29 + 1, low, low + 1, high - 1, high)
        return sorted({value for value in near if low <= value <= high})
    with np.errstate(over="ignore"):
        return np.array([-2.5, -0.0, 0.1, 1e10, 1e300, np.inf, np.nan]).astype(type.dtype).tolist()


def agrees(term, reference):
    compiled = function(term, len(term.types))
    cases = list(itertools.product(*map(edges, term.types)))
    got = [compiled(*case) for case in cases]
    want = reference(*(np.array(column, t.dtype) for column, t in zip(zip(*cases), term.types)))  # noqa: B905
    assert {type(value) for value in got} == {type(want[0].item())}
    np.testing.assert_equal(got, want.tolist())


@pytest.mark.parametrize("name", OPS)
def test_an_operation_means_what_the_ir_says(name):
    op = OPS[name]
    for type in Scalar if name != "select" else (I64, F64):
        types = tuple(fixed or type for fixed in op.operands)
        if (result := op.result_type(types)) and (type.kind in "biu" or type is F64):
            args = tuple(f"x{i}" for i in range(len(types)))
            agrees(Compute(name, args, types, result), lambda *columns: apply_op(name, *columns))


@pytest.mark.parametrize("to", Scalar)
def test_a_cast_means_what_the_ir_says(to):
    for source in Scalar:
        agrees(Compute("cast", ("x0",), (source,), to), lambda column: apply_cast(column, to))


def test_nested_operations_wrap_at_each_step():
    def compute(op, *args):
        return Compute(op, args, (I64,) * len(args), I64)

    square = compute("multiply", "x0", "x0")
    term = compute("floor_divide", compute("maximum", square, -5), compute("subtract", square, compute("negative", -3)))
    x = np.array([2**32, 3037000500, -7])
    same(np.array([function(term, 1)(int(value)) for value in x]), np.maximum(x * x, -5) // (x * x - 3))


@pytest.mark.parametrize(
    ("term", "value"),
    [
        (Call("*", (2**62, "x0", 4)), 5 * 2**64),
        (Call("-", (1, Call("-", ("x0", -2)))), -6),
        (Call("min", (9, Call("+", ("x0", 1)), 7)), 6),
        (Call("max", (Call("//", (-7, 2)), Call("<<", (1, "x0")))), 32),
        (Call("bit_length", (255,)), 8),
        (Call("or", (Call("==", ("x0", 5)), Call("//", (1, 0)))), True),
        (Call("and", (True, Call("<=", ("x0", 4)))), False),
    ],
)
def test_host_arithmetic_is_pythons(term, value):
    assert function(term, 1)(5) == value
