import numpy as np
import pytest
from hypothesis import find, given, settings

import soac
from soac.signatures import Signature
from soac.testing import inputs
from soac.testing.arguments import noisy_inputs

SEARCH = settings(max_examples=2000, derandomize=True, database=None)


@settings(max_examples=20)
@given(inputs("f16[n], u8[n,m], c64[m,3], i64, bool[n,n]"))
def test_arguments_have_the_signatures_types_and_share_its_sizes(args):
    a, b, c, k, d = args
    assert [x.dtype.name for x in args] == ["float16", "uint8", "complex64", "int64", "bool"]
    assert (b.shape, c.shape[1], d.shape) == ((len(a), len(c)), 3, (len(a), len(a)))
    assert isinstance(k, np.int64)


@pytest.mark.long
def test_a_value_shrinks_to_the_smallest_array_that_holds_it():
    (x,) = find(inputs("i32[n]"), lambda args: (args[0] < -5).any(), settings=SEARCH)
    assert x.tolist() == [-6]


@pytest.mark.long
def test_a_size_shrinks_to_the_smallest_between_two_edges():
    (x,) = find(inputs("f32[n]"), lambda args: len(args[0]) > 1000 and args[0][-1] > 2, settings=SEARCH)
    assert len(x) == 1001


@pytest.mark.long
def test_awkward_values_and_sizes_are_drawn():
    drawn = []
    settings(max_examples=1000)(given(inputs("f32[n], i8[n]"))(lambda args: drawn.append(args)))()
    floats, integers = (np.concatenate(column) for column in zip(*drawn, strict=True))
    sizes = {len(x) for x, _ in drawn}
    assert {0, 1} < sizes
    assert {size % 32 for size in sizes if size > 1000} >= {31, 0, 1}
    assert np.isnan(floats).any()
    assert np.isinf(floats).any()
    assert np.signbit(floats[floats == 0]).any()
    assert (integers.min(), integers.max()) == (-128, 127)


def test_each_named_size_is_long_in_signed_noise_and_in_good_indices():
    found = noisy_inputs(Signature.parse("i32[n,m], c64[m]"))
    assert [x.shape for x, _ in found] == [(9217, 2), (9217, 2), (2, 9217), (2, 9217)]
    assert [set(x.flat) == {0, 1} for x, _ in found] == [False, True] * 2
    assert all(x.min() < 0 < x.max() for x, _ in found[::2])


def test_a_bad_signature_is_refused_at_once():
    with pytest.raises(soac.CompileError, match="bad signature"):
        inputs("float[n]")


@given(inputs("u64[40]"))
def test_the_widest_unsigned_type_can_be_filled_with_noise(args):
    assert args[0].dtype == np.uint64
