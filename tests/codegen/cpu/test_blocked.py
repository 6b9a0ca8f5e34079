"""Flat combinators on arrays whose layout does not suit a plain sweep."""

from dataclasses import replace

import numpy as np
import pytest
from compare import same

import soac
from soac import ir
from soac.runtime.native.code import Processor

SHAPES = [(0, 3), (3, 0), (1, 1), (2, 700), (700, 2), (5, 5), (1500, 3), (17, 33), (130, 259), (300, 128)]


def layouts(rng, shape, dtype):
    rows, columns = shape
    big = rng.integers(0, 99, (2 * rows + 1, 2 * columns + 1)).astype(dtype)
    yield big[1 : rows + 1, 1 : columns + 1]
    yield big[::-2, ::-2][:rows, :columns]
    yield np.asfortranarray(big)[1 : rows + 1, :columns]
    yield np.asfortranarray(big)[::2, ::-1][:rows, :columns]


def mixed(strided, turned, dense):
    numbered = soac.tabulate(dense.shape, lambda i, j: 1000 * i + j)
    return strided + turned.T + dense, numbered + turned.T[::-1].real.astype(np.int64)


@pytest.mark.parametrize("version", ["narrow", "crossed"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.complex128])
def test_blocks_are_right_at_every_shape_and_layout(cpu, rng, version, dtype):
    f = soac.jit(mixed, tuning={f"force_{version}": 1})
    for shape in SHAPES:
        dense, turned = (rng.integers(0, 50, x).astype(dtype) for x in (shape, shape[::-1]))
        numbered = np.add.outer(1000 * np.arange(shape[0]), np.arange(shape[1]))
        for strided in layouts(rng, shape, dtype):
            same(f(strided, turned, dense), (strided + turned.T + dense, numbered + turned.T[::-1].real.astype(int)))


@pytest.mark.parametrize("features", ["+avx2,+fma", "+sse2"])
def test_narrower_vectors_transpose_alike(cpu, rng, features):
    if not Processor.host().has("avx2"):
        pytest.skip("this machine has no AVX2")
    f = soac.jit(lambda a: a.T + 1, processor=replace(Processor.host(), model="x86-64", features=features))
    for shape in [*SHAPES, (3, 99), (99, 4), (7, 99)]:
        a = rng.random(shape, dtype=np.float32)
        same(f(a), a.T + 1)


increment = soac.jit(lambda x: x + 1)


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)])
def test_an_image_in_any_order_of_axes_and_cropped_on_any(threads, rng, axes):
    image = rng.integers(0, 999, (140, 270, 4), dtype=np.int16)
    for view in image[1:], image[3:-1, 5:-2], image[..., :3], image[..., ::-1], image[:, ::3]:
        same(increment(view.transpose(axes)), view.transpose(axes) + 1)


def test_the_pixels_of_a_cropped_image_make_one_row(cpu):
    with soac.profile() as profile:
        increment(np.zeros((99, 99, 3), np.int16)[1:, 1:])
        increment(np.zeros((9, 9, 999), np.int16)[..., 1:])
        increment(np.zeros((99, 99, 4), np.int16)[..., :3])
    cropped, wide, gapped = (launch.kernel for launch in profile.launches)
    assert cropped == wide != gapped


def test_a_checked_read_is_not_copied_ahead_of_its_check(cpu):
    def turn(m):
        return soac.tabulate((99, 99), lambda i, j: m[j, i + 1])

    with pytest.raises(IndexError):
        soac.jit(turn, tuning={"force_crossed": 1})(np.ones((99, 99)))


TOTAL = """soac 1
program total[n, m](a: i64[n, m]) {
  sum = reduce (i < n, j < m) {
    x = a[i, j]
    y = multiply(x, j)
    return y
  } from (7) with commutative (l: i64, r: i64) {
    s = add(l, r)
    return s
  }
  return sum
}
"""


def test_a_reduction_may_walk_its_axes_backwards(threads, rng):
    f = soac.jit(ir.parse(TOTAL))
    for shape in SHAPES:
        for a in layouts(rng, shape, np.int64):
            same(f(a), 7 + (a * np.arange(shape[1])).sum())
