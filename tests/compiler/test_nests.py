"""The form in which nests reach the back ends. That they compute the same is a property test."""

import numpy as np
import pytest
from outlines import optimised, outline

import soac
from soac.ir.nodes import Apply, Assert
from soac.ir.traverse import contains, walk
from soac.ir.types import shape_of

MATRIX, TWO_MATRICES, RAGGED = "f32[n,m]", "f32[n,m], f32[p,k]", "i64[n], f32[m], f32[m]"


def total(xs):
    return soac.reduce(np.add, 0, xs)


def softmax(r):
    e = np.exp(r - soac.reduce(max, -np.inf, r))
    return e / total(e)


def product(a, b):
    return soac.map(lambda r: soac.map(lambda c: total(r * c), b.T), a)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda a: soac.map(lambda r: total(np.exp(r) * r), a), "map(reduce)"),
        (lambda a: soac.map(total, np.exp(a)), "map(reduce)"),
        (lambda a: np.sqrt(soac.map(total, a.T)), "map(reduce)"),
        (lambda a: soac.map(lambda r: np.exp(r) + 1, a), "map2"),
        (lambda a: soac.map(lambda r: r * r[0], a), "map2"),
        (lambda a: soac.map(lambda r: a[0], a), "map2"),
        (lambda a: soac.map(lambda r: r * np.exp(r[0]), a), "map(map)"),
        (lambda a: soac.map(lambda r: soac.scan(np.add, 0, np.exp(r)) * r, a), "map(scan)"),
        (lambda a: soac.map(softmax, a), "map(reduce reduce map)"),
        (lambda a: soac.map(softmax, np.exp(a)) * 2, "map(reduce reduce map)"),
        (lambda a: soac.map(total, soac.map(softmax, a)), "map(reduce reduce reduce)"),
        (lambda a: a / soac.map(total, a)[:, None], "map(reduce map)"),
        (lambda a: (soac.map(total, a), soac.map(lambda r: soac.reduce(max, -np.inf, r), a)), "map(reduce)"),
        (lambda a: total(soac.map(total, a)), "map(reduce) reduce"),
        (lambda a: soac.scan(np.add, 0, soac.map(total, a)), "map(reduce) scan"),
        (lambda a: soac.filter(lambda s: s > 0, soac.map(total, a)), "map(reduce) filter"),
    ],
)
def test_rows_fuse(f, expected):
    assert outline(f, MATRIX) == expected


def test_softmax_takes_each_exponential_once():
    stms = optimised(lambda a: soac.map(softmax, a), MATRIX).body.stms
    assert sum(isinstance(stm.exp, Apply) and stm.exp.op == "exp" for stm in walk(stms)) == 1


def test_a_product_is_a_reduction_for_each_pair_with_no_check_inside():
    assert outline(product, TWO_MATRICES) == "map2(reduce)"
    assert not contains(optimised(product, TWO_MATRICES).body.stms[-1:], Assert)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda a, b: np.maximum(product(a, b), 0), "map2(reduce)"),
        (lambda a, b: product(np.exp(a), b), "map2 map2(reduce)"),
        (lambda a, b: soac.map(softmax, product(a, b)), "map2(reduce) map(reduce reduce map)"),
    ],
)
def test_a_product_takes_in_only_what_keeps_its_form(f, expected):
    assert outline(f, TWO_MATRICES) == expected


def test_the_sums_of_a_force_are_one_reduction():
    def forces(x, y):
        def on(p, q):
            strength = 1 / np.sqrt((x - p) ** 2 + (y - q) ** 2)
            return total((x - p) * strength), total((y - q) * strength)

        return soac.map(on, x, y)

    assert outline(forces, "f32[n], f32[m]") == "map(reduce)"


def test_the_nearest_centre_is_found_without_an_array():
    def label(point, centres):
        distances = soac.map(lambda centre: total((point - centre) ** 2), centres)
        return soac.reduce(lambda a, b: b if b[0] < a[0] else a, (np.inf, 0), (distances, soac.iota(len(centres))))[1]

    nest = optimised(lambda a, b: soac.map(lambda r: label(r, b), a), TWO_MATRICES).body.stms[-1]
    assert not any(shape_of(x) for stm in walk(nest.exp.body.body.stms) for x in stm.targets)


def test_segments_take_in_cheap_work_only():
    assert outline(lambda at, x, y: soac.segmented_reduce(np.add, 0, at, x * y), RAGGED) == "map(reduce)"
    assert outline(lambda at, x, y: soac.segmented_reduce(np.add, 0, at, np.exp(x)), RAGGED) == "map map(reduce)"


def test_windows_do_not_repeat_dear_work():
    def windows(x):
        e = np.exp(x)
        return soac.tabulate(len(x), lambda i: total(e[i : i + 9]))

    assert outline(windows, "f32[n]") == "map map(reduce)"


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: soac.filter(lambda v: v > 2, np.exp(x) * x), "filter"),
        (lambda x: np.exp(soac.filter(lambda v: v > 2, x)), "filter map"),
        (lambda x: len(soac.filter(lambda v: v > 2, x)), "reduce"),
        (lambda x: soac.sort(np.exp(x), key=np.sin), "sort"),
        (lambda x: soac.accumulate(x, np.add, 0, lambda acc, v: acc.update(0, v), np.exp(x)), "accumulate"),
    ],
)
def test_maps_fuse_into_irregular_combinators(f, expected):
    assert outline(f, "f32[n]") == expected


def test_a_key_that_is_also_a_value_is_sorted_once():
    sort = optimised(lambda x, y: soac.sort((x, y), key=lambda p: p[0]), "f32[n], f32[n]").body.stms[-1]
    assert len(sort.targets) == 2


def test_a_scan_stores_only_the_bytes_that_are_read():
    def f(x):
        return soac.filter(lambda v: v > 0, soac.scan(np.add, 0, x).astype(np.uint8))

    assert optimised(f, "i64[n]").body.stms[0].targets[0].type.element.size == 1


def test_equal_combinators_are_computed_once_but_equal_results_stay_apart(machine):
    def f(x):
        return soac.sort(x), soac.sort(x), x.copy()

    assert outline(f, "i32[n]").count("sort") == 1
    first, second, third = soac.jit(f)(x := np.arange(3, dtype=np.int32))
    assert not np.shares_memory(first, second)
    assert not np.shares_memory(third, x)
