import re

import pytest

from soac import ir
from soac.ir.errors import CompileError
from soac.ir.sizes import EqualSizes
from soac.ir.types import F32, I64, U8

HEAD = "soac 1\nprogram f[n, m, k](xs: f32[n], ys: f32[m], zs: f32[k], c: bool, z: c64) {\n"
FIRST = "from (0.0f32) with (a: f32, b: f32) { return a }"
N_IS_M = 'nm = equal(n, m) assert nm else ValueError("") '
M_IS_K = 'mk = equal(k, m) assert mk else ValueError("") '


def program(statements):
    return ir.parse(f"{HEAD}{statements}\nreturn }}")


@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        ("c = invert(c)", "c is bound twice"),
        ("r = map (i < n) { return i } s = map (i < n) { return i }", "i is bound twice"),
        ("r = map (i < n) { return i } s = add(i, i)", "i is not in scope"),
        ("r = add(xs, xs)", "must be scalars"),
        ("r = xs as f64", "must be scalars"),
        ("r = add(n)", "no operation add(i64)"),
        ("r = frobnicate(n)", "no operation frobnicate"),
        ("r, s = add(n, n)", "1 results, but 2 names"),
        ("r = c[0]", "not an array"),
        ("r = xs[0i32]", "must be (i64), not (i32)"),
        ('assert n else ValueError("")', "the condition must be (bool)"),
        ('assert c else print("")', "not a built-in exception"),
        ('assert c else SystemExit("")', "not a built-in exception"),
        ('assert c else UnicodeDecodeError("")', "with a message alone"),
        ('assert c else ValueError("{}")', "one plain {}"),
        ('assert c else ValueError("{0.real}", n)', "one plain {}"),
        ('assert c else ValueError("{:>9}", n)', "one plain {}"),
        ('assert c else ValueError("{")', "one plain {}"),
        ('assert c else ValueError("{}", z)', "real scalars"),
        ('assert c else ValueError("{}", xs)', "real scalars"),
        ("r = if n { return 1 } else { return 2 }", "the condition"),
        ("r = if c { return 1 } else { return 2i32 }", "one branch gives (i64) and the other (i32)"),
        ("r = if c { return 1 } else { return }", "one branch gives"),
        ("r = if c { return xs } else { return ys }", "(f32[n]) and the other (f32[m])"),
        (f"if c {{ {N_IS_M} return }} else {{ return }} r = if c {{ return xs }} else {{ return ys }}", "one branch"),
        ("nm = equal(n, m) r = if nm { return xs } else { return ys }", "one branch"),
        ("r = if c { s = add(n, 1) t = map (i < s) { return 0f32 } return t } else { return xs }", "bound outside"),
        ("r = sort (i < n) { return xs }", "must be scalars"),
        ("r = map () { return 1 }", "expected a name"),
        ("r = map (i < -1) { return 1 }", "negative"),
        ("r = map (i < c) { return 1 }", "the sizes must be (i64)"),
        (N_IS_M + "r: i64[m] = map (i < n) { return i }", "must be (i64[n]), not (i64[m])"),
        (f"r = reduce (i < n) {{ return i }} {FIRST}", "first results must be (f32)"),
        ("r = reduce (i < n) { return i } from (0) with (a: i64) { return a }", "parameters of the operator"),
        ("r = reduce (i < n) { return i } from (0) with (a: i64, b: i64) { return c }", "operator's results"),
        ("r = reduce (i < n) { return i } from () with () { return }", "at least one field"),
        ("r = reduce (i < n) { return i } from (0) with (a: i64, b: i64) { return i }", "i is not in scope"),
        (f"r = scan (i < n, j < n) {{ return 0f32 }} {FIRST} then (p: i64, q: f32) {{ return q }}", "one dimension"),
        (f"r = scan (i < n) {{ return 0f32, c }} {FIRST} then (p: i64, q: f32) {{ return q }}", "(i64, f32, bool)"),
        (f"r = hist (i < n) {{ return 0f32 }} into (xs) {FIRST}", "must be (i64, f32)"),
        ("r = hist (i < n) { return i, 0f32 } into (xs) from (0) with (a: i64, b: i64) { return a }", "neutral"),
        ("r, s = scatter (i < n) { return i, 0f32, 0f32 } into (xs, ys)", "one shape"),
        ("r = scatter (i < n) { return c } into (c)", "not an array"),
        ("scatter (i < n) { return i } into ()", "at least one destination"),
    ],
)
def test_a_broken_promise_is_refused_at_its_line(statements, cause):
    with pytest.raises(CompileError, match=re.escape(cause)) as caught:
        program(statements)
    assert caught.value.location.line == 3


@pytest.mark.parametrize(
    "statement",
    ["r = if c { return xs } else { return zs }", "r, s = scatter (i < n) { return i, 0f32, 0f32 } into (xs, zs)"],
)
def test_assertions_relate_sizes_transitively(statement):
    assert program(M_IS_K + N_IS_M + statement).body.stms[-1].targets[0].type.shape[0].name == "n"


@pytest.mark.parametrize(
    ("sizes", "params", "result", "cause"),
    [
        ((), (), ir.Const(0.1, F32), "not a value of type f32"),
        ((), (), ir.Const(256, U8), "not a value of type u8"),
        ((), (), ir.Const(True, I64), "not a value of type i64"),
        ((), (ir.Var("x", F32),), ir.Var("x", I64), "bound as f32 but used as i64"),
        ((), (ir.Var("é", F32),), ir.const(0), "ASCII identifier"),
        ((ir.Var("n", I64),), (), ir.const(0), "no parameter's shape gives the size n"),
        ((), (ir.Var("n", I64), ir.Var("x", ir.Array(F32, (ir.Var("n", I64),)))), ir.const(0), "program's sizes"),
    ],
)
def test_faults_that_only_hand_built_nodes_can_have_are_refused(sizes, params, result, cause):
    with pytest.raises(CompileError, match=cause):
        ir.typecheck(ir.Program("f", sizes, params, ir.Body((), (result,))))


def test_a_size_stands_for_its_constant_or_else_the_earliest_equal_variable():
    p = program(
        f's = add(n, 1) {M_IS_K} a = equal(s, k) assert a else KeyError("") b = equal(n, 4) assert b else OSError("")'
    )
    (n, m, k), s = p.sizes, p.body.stms[0].targets[0]
    sizes = EqualSizes(p.sizes)
    for stm in p.body.stms:
        sizes.learn(stm)
    assert [sizes.canonical(x) for x in (n, m, k, s)] == [ir.const(4), m, m, m]
    assert sizes.same((n, s), (ir.const(4), k))
    assert not sizes.same((n,), (m,))
