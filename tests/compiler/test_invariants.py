import numpy as np
import pytest
from compare import same
from outlines import optimised, outline

import soac
from soac import ir
from soac.compiler import optimise

VECTORS = "i64[n], i64[m], i64[k]"
NONE, TWO, THREE = np.arange(0), np.arange(2), np.arange(3)


def total(xs):
    return soac.reduce(np.add, 0, xs)


def in_a_loop(x, y, z):
    s = np.int64(0)
    for v in x:
        s = s * v + total(y * z)
    return s


def in_a_map(x, y, z):
    return soac.map(lambda v: v + total(y * z), x)


def behind_a_branch(x, y, z):
    return soac.map(lambda v: total(y * z) if v > 5 else v, x)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x, y, z: soac.map(lambda v: v / total(x), x), "reduce map"),
        (lambda x, y, z: soac.map(lambda v: v / total(y) if v > 0 else 0, x), "reduce map"),
        (lambda x, y, z: soac.map(lambda v: x[v] / total(y * z), x), "reduce map"),
        (lambda x, y, z: soac.map(lambda v: total(np.exp(y) * v), x), "map map(reduce)"),
        (lambda x, y, z: soac.tabulate((len(x), 9), lambda i, j: j * total(y ^ i)), "map(reduce map)"),
        (in_a_map, "reduce map"),
        (in_a_loop, "reduce loop"),
        (behind_a_branch, "map(reduce)"),
    ],
)
def test_invariant_work_leaves_a_body_unless_it_could_fail_in_a_branch(f, expected):
    assert outline(f, VECTORS) == expected


@pytest.mark.parametrize("f", [in_a_map, in_a_loop, lambda x, y, z: soac.map(lambda v: v * y + z, x)])
def test_a_check_that_has_left_fails_only_if_the_body_runs(f):
    program = optimised(f, VECTORS)
    assert not np.any(ir.interpret(program, NONE, TWO, THREE))
    with pytest.raises(ValueError, match="2 and 3"):
        ir.interpret(program, TWO, TWO, THREE)


def test_a_read_that_only_the_body_makes_safe_keeps_a_guard():
    program = optimised(lambda x: soac.map(lambda v: v + total(x * x[0]), x), "i64[n]")
    same(ir.interpret(program, NONE), NONE)


def test_a_read_stays_behind_the_check_that_alone_makes_it_safe():
    program = ir.parse("""soac 1
    program f[n, m](xs: i64[n], ys: i64[m]) {
      sums = map (i < n) {
        x = xs[i]
        square = multiply(x, x)
        ok = less(square, m)
        assert ok else ValueError("too short")
        sum = reduce (j < n) { y = ys[0] return y } from (0) with (a: i64, b: i64) { c = add(a, b) return c }
        return sum
      }
      return sums
    }""")
    with pytest.raises(ValueError, match="too short"):
        ir.interpret(optimise(program), TWO, NONE)


def test_rows_of_unequal_sizes_are_found_though_the_first_is_empty():
    with pytest.raises(ValueError, match="rows"):
        ir.interpret(optimised(lambda x: soac.map(soac.iota, x), "i64[n]"), THREE)
