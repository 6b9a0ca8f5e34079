import numpy as np
import pytest
from compare import same

from soac import ir

# Affine maps x -> a*x + b under composition: associative, and not commutative.
COMPOSE = """from (1, 0) with (a: i64, b: i64, c: i64, d: i64) {
    slope = multiply(a, c) moved = multiply(b, c) offset = add(moved, d) return slope, offset }"""
ADD = "from (0.0f32) with commutative (a: f32, b: f32) { sum = add(a, b) return sum }"


def run(text, *args):
    return ir.interpret(ir.parse(f"soac 1\nprogram f{text}", "f.soac"), *args)


def composed(xs):
    slope, offset = 1, 0
    for x in xs:
        slope, offset = slope * 2, offset * 2 + x
    return offset


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (3, 7)])
def test_reduce_folds_in_row_major_order_and_keeps_other_results(shape, rng):
    xs = rng.integers(0, 9, shape)
    body = f"s, t, u = reduce (i < n, j < m) {{ x = xs[i, j] return 2, x, j }} {COMPOSE} return t, u"
    same(run(f"[n, m](xs: i64[n, m]) {{ {body} }}", xs), (composed(xs.flat), np.indices(shape)[1]))


def test_reduce_puts_the_neutral_element_on_the_left_once():
    same(run(f"() {{ s, t = reduce (i < 3) {{ return 2, i }} {COMPOSE.replace('(1, 0)', '(1, 5)')} return t }}"), 44)


def test_a_float32_sum_stays_accurate():
    same(run(f"() {{ s = reduce (i < 20000) {{ return 0.1f32 }} {ADD} return s }}"), np.float32(2000), rtol=3e-7)


@pytest.mark.parametrize("n", [0, 6])
@pytest.mark.parametrize(
    ("flags", "window"),
    [
        ("", lambda i: slice(i + 1)),
        ("exclusive", lambda i: slice(i)),
        ("reverse", lambda i: slice(i, None)),
        ("exclusive reverse", lambda i: slice(i + 1, None)),
    ],
)
def test_scan_gives_post_the_fold_of_each_window(flags, window, n, rng):
    xs = rng.integers(1, 9, n)
    post = "then (k: i64, p: i64, q: i64, own: i64) { return q, k, own }"
    body = f"r, s, t = scan {flags} (i < n) {{ x = xs[i] return 2, x, x }} {COMPOSE} {post} return r, s, t"
    folds = np.int64([composed(xs[window(i)]) for i in range(n)])
    same(run(f"[n](xs: i64[n]) {{ {body} }}", xs), (folds, np.arange(n), xs))


@pytest.mark.parametrize(("kind", "op", "want"), [("hist", ADD, [5, 1, 3]), ("scatter", "", [2, 1, 2])])
def test_updates_copy_the_destination_and_ignore_outside_indices(kind, op, want):
    dest, at = np.ones(3, np.float32), np.int64([0, -1, 2, 3, 0])
    body = f"r = {kind} (i < n) {{ k = at[i] return k, 2.0f32 }} into (dest) {op} return r"
    same(run(f"[m, n](dest: f32[m], at: i64[n]) {{ {body} }}", dest, at), np.float32(want))
    same(dest, np.ones(3, np.float32))


@pytest.mark.parametrize("i", [-1, 2])
def test_an_index_out_of_bounds_is_an_error_and_never_wraps(i):
    with pytest.raises(IndexError, match=rf"f.soac:2: index \[{i}\] is out of bounds"):
        run("[n](xs: u8[n], i: i64) { x = xs[i] return x }", np.uint8([1, 2]), i)


def test_an_assertion_fails_only_in_the_branch_taken():
    text = '(c: bool, x: f32) { if c { assert false else KeyError("bad {}", x) return } else { return } return }'
    assert run(text, False, 1.5) == ()
    with pytest.raises(KeyError, match=r"f.soac:2: bad 1.5"):
        run(text, True, 1.5)


def test_arithmetic_neither_warns_nor_traps():
    with np.errstate(all="raise"):
        got = run("(x: i8) { y = add(x, 1i8) z = floor_divide(x, 0i8) w = f32.nan as i32 return y, z, w }", 127)
    same(got, (np.int8(-128), np.int8(0), np.int32(0)))


PAIR = "[n](xs: f32[n], ys: f32[n, 2], k: u8) { return xs, k }"
XS, YS = np.ones(3, np.float32), np.ones((3, 2), np.float32)


def test_arguments_may_be_big_endian_or_python_scalars():
    same(run(PAIR, XS.astype(">f4"), YS, 7), (XS, np.uint8(7)))


@pytest.mark.parametrize(
    ("args", "error", "cause"),
    [
        ((XS, YS), TypeError, "takes 3 arguments, not 2"),
        ((XS.astype(float), YS, 1), TypeError, "xs of f must be f32.n., but has dtype float64"),
        ((YS, YS, 1), TypeError, r"shape \(3, 2\)"),
        ((XS[:2], YS, 1), ValueError, "where n is 2"),
        ((XS, YS[:, :1], 1), ValueError, r"f32\[n, 2\]"),
        ((XS, YS, 1.5), TypeError, "must be u8"),
        ((XS, YS, np.int64(1)), TypeError, "must be u8"),
        ((XS, YS, 256), OverflowError, "256"),
    ],
)
def test_a_wrong_argument_is_named(args, error, cause):
    with pytest.raises(error, match=cause):
        run(PAIR, *args)
