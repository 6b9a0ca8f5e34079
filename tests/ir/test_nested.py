import numpy as np
import pytest
from compare import same

from soac import CompileError, ir

SHRINKING = """soac 1
program shrink[n](xs: i64[n]) {
  m: i64, rest: i64[m], rounds: i64 = loop (step < 100) with (k: i64, ys: i64[k], done: i64) from (n, xs, 0) {
    kept: i64, filter: i64[kept] = filter (i < k) {
      y = ys[i]
      keep = less(step, y)
      return keep, y
    }
    more = less(2, kept)
    next = add(done, 1)
    return more, kept, filter, next
  }
  sort = sort reverse (j < m) {
    z = rest[j]
    return z
  }
  return sort, rounds
}
"""

ROWS = """soac 1
program rows[n, m](a: i64[n, m], bins: i64[3]) {
  b: i64[n, m] = map (i < n) {
    row = map (j < m) {
      x = a[i, j]
      return x
    }
    changed = update row[0] with i
    return changed
  }
  counts = accumulate (p < n) {
    loop (q < m) with () from () {
      y = b[p, q]
      update [y] with (1)
      return true
    }
    return
  } into (bins) from (0) with (l: i64, r: i64) {
    s = add(l, r)
    return s
  }
  return b, counts
}
"""

CHOICE = """soac 1
program choice[n, m](c: bool, xs: i64[n], ys: i64[m]) {
  k: i64, zs: i64[k] = if c { return n, xs } else { return m, ys }
  return zs
}
"""


@pytest.mark.parametrize("text", [SHRINKING, ROWS, CHOICE])
def test_text_parses_back(text):
    program = ir.parse(text)
    assert ir.parse(str(program)) == program


def test_a_loop_changes_the_size_of_its_state_and_ends_early():
    same(ir.interpret(ir.parse(SHRINKING), np.array([5, 1, 9, 3, 0])), (np.array([9, 5]), np.int64(4)))


def test_rows_are_updated_and_accumulated():
    rows, counts = ir.interpret(ir.parse(ROWS), np.array([[7, 2], [7, 5]]), np.array([10, 20, 30]))
    same((rows, counts), (np.array([[0, 2], [1, 5]]), np.array([11, 21, 31])))


def test_an_empty_map_knows_the_shape_of_its_rows():
    assert ir.interpret(ir.parse(ROWS), np.zeros((0, 4), int), np.zeros(3, int))[0].shape == (0, 4)


def test_a_branch_gives_its_own_size():
    same(ir.interpret(ir.parse(CHOICE), False, np.arange(2), np.arange(3)), np.arange(3))


@pytest.mark.parametrize(
    ("text", "right", "wrong", "message"),
    [
        (SHRINKING, "return more, kept,", "return more, k,", "but becomes"),
        (SHRINKING, "from (n, xs, 0)", "from (3, xs, 0)", "but starts as"),
        (SHRINKING, "return more, kept,", "return next, kept,", "first result of a loop's body"),
        (SHRINKING, "return keep, y", "return y, y", "first result"),
        (SHRINKING, "= sort reverse", "= shuffle", "not a combinator"),
        (ROWS, "changed = update row[0] with i", "changed = update row[0] with 1.0f32", "the value"),
        (ROWS, "x = a[i, j]", "x = a[i, j] update [0] with (1)", "must stand in an accumulate"),
        (ROWS, "b: i64[n, m] = map (i < n) {\n    row = map (j < m)", "b = map (i < n) {row = map (j < i)", "outside"),
        (CHOICE, "return m, ys", "return n, ys", "one branch gives"),
    ],
)
def test_a_broken_rule_is_named(text, right, wrong, message):
    with pytest.raises(CompileError, match=message):
        ir.parse(text.replace(right, wrong))
