import numpy as np


def same(got, want, rtol=0.0, atol=0.0):
    """Assert the same nesting, dtypes and shapes, and the same values: exactly, unless a tolerance is given."""
    if isinstance(want, tuple | list):
        assert isinstance(got, tuple | list)
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            same(*pair, rtol, atol)
        return
    got, want = np.asarray(got), np.asarray(want)
    assert got.dtype.name == want.dtype.name
    assert got.shape == want.shape
    if want.dtype.kind in "fc" and (rtol or atol):
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol)
    else:
        np.testing.assert_array_equal(got, want)
