import numpy as np


def awkward_keys(rng, dtype, count):
    """Half are any bits at all. The others come from a few values: the extremes, both zeros, and NaNs that differ."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    bits = np.dtype(f"u{dtype.itemsize}")
    top = int(np.iinfo(bits).max)
    few = np.array([0, 1, top, top - 1, top // 2, top // 2 + 1], bits)
    if dtype.kind == "f":
        few = np.append(few, np.array([np.inf, -np.inf, np.nan, -np.nan], dtype).view(bits))
    keys = np.where(rng.random(count) < 0.5, rng.integers(0, top, count, bits), rng.choice(few, count))
    return keys.view(dtype)


def stable_order(keys, descending=False):
    if descending:
        return len(keys) - 1 - stable_order(keys[::-1])[::-1]
    return np.argsort(keys, kind="stable")


def same_bits(got, want):
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            same_bits(*pair)
        return
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_array_equal(got.view(np.uint8), want.view(np.uint8))
