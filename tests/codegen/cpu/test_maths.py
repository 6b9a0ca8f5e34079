"""The `cpu` device's elementary functions, against NumPy's in a wider type."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import soac
from soac.runtime.native.code import Processor

ULPS = {
    **dict.fromkeys([np.exp, np.exp2, np.cbrt, np.hypot], 1.5),
    **dict.fromkeys([np.log, np.log1p, np.sin, np.cos, np.cosh, np.power], 2),
    **dict.fromkeys([np.expm1, np.log2, np.log10, np.sinh, np.tanh, np.arcsinh, np.arccosh, np.arctanh], 3),
    **dict.fromkeys([np.arcsin, np.arccos, np.arctan, np.arctan2], 3),
    np.tan: 4,
}
EXACT = [np.fmod, np.nextafter]
WIDER = {np.float32: np.float64, np.float64: np.longdouble}

each_function = pytest.mark.parametrize("function", ULPS, ids=lambda function: function.__name__)
each_type = pytest.mark.parametrize("type", WIDER)


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@cache
def compiled(function, processor=None):
    unary = getattr(function, "nin", 1) == 1
    traceable = (lambda x: function(x)) if unary else (lambda x, y: function(x, y))
    return soac.jit(traceable, device="cpu", processor=processor)


def lesser_processor():
    """One with narrower vectors than AVX-512, and no instruction for float16."""
    if not (Processor.host().has("avx2") and Processor.host().has("fma")):
        pytest.skip("this machine has no AVX2")
    return replace(Processor.host(), model="x86-64", features="+avx2,+fma")


@pytest.fixture(params=["hardware", "software"])
def converter(request):
    return lesser_processor() if request.param == "software" else None


def reference(function, *args):
    type = args[0].dtype.type
    if np.finfo(WIDER[type]).eps == np.finfo(type).eps:
        pytest.skip("this machine has no type wider than float64")
    return function(*(x.astype(WIDER[type]) for x in args))


def ulps(got, exact):
    """The error of each element. It is infinite for a wrong sign of zero, infinity or NaN."""
    rounded = exact.astype(got.dtype)
    unit = np.spacing(np.minimum(abs(rounded), np.finfo(got.dtype).max * 0.75))
    error = np.nan_to_num(abs(got - exact) / unit, nan=np.inf)
    return np.where(np.isfinite(rounded) & (exact != 0), error, np.where(identical(got, rounded), 0, np.inf))


def identical(got, want):
    return ((got == want) & (np.signbit(got) == np.signbit(want))) | (np.isnan(got) & np.isnan(want))


def assert_identical(got, want):
    assert got.dtype == want.dtype
    wrong = ~identical(got, want)
    assert not wrong.any(), (np.flatnonzero(wrong), got[wrong], want[wrong])


def around(points, type, reach):
    """Each point and its neighbours, with both signs."""
    integer = f"i{np.dtype(type).itemsize}"
    bits = np.asarray(points, type).view(integer)[:, None] + np.arange(-reach, reach + 1, dtype=integer)
    return np.concatenate([bits.view(type).ravel(), -bits.view(type).ravel()])


def specials(type):
    f = np.finfo(type)
    sizes = [0, f.smallest_subnormal, f.tiny, 0.5, 1, 2, 3, 1 / f.eps + 1, 2 / f.eps, f.max, np.inf, np.nan]
    return around(sizes, type, 0)


def any_bits(type, rng, count):
    xs = np.frombuffer(rng.bytes(count * np.dtype(type).itemsize), type)
    return np.where(np.isnan(xs), type(np.nan), xs)  # C treats a signalling NaN apart, and NumPy does not.


def values(type, rng, count):
    f = np.finfo(type)
    ends = np.array([f.max, f.tiny, f.smallest_subnormal], np.float64)
    thresholds = [*np.log(ends), *np.log2(ends), *np.sqrt(ends), np.log(ends[0]) + np.log(2), 80, 2**17, 2**40, 2**60]
    turns = np.concatenate([np.arange(1, 200), np.rint(2 ** rng.uniform(8, 42, count // 8))])
    parts = [
        specials(type),
        any_bits(type, rng, count),
        *(rng.uniform(-size, size, count) for size in (1, 4, 40, -1.1 * np.log(ends[2]))),
        rng.choice([-1, 1], count) * 2 ** rng.uniform(-30, 45, count),
        rng.choice([-1, 1], count) + rng.normal(size=count) * 2 ** rng.uniform(-f.nmant, 0, count),
        rng.uniform(-1, 1, count // 8) * float(f.tiny),
        around([*thresholds, f.tiny, 0.5, 0.5**0.5, 1, 2**0.5, np.log(2) / 2], type, 20),
        around(turns * (np.pi / 2), type, 1),
    ]
    return np.concatenate([part.astype(type) for part in parts])


def operands(function, type, rng, count=4000):
    xs = values(type, rng, count)
    if function.nin == 1:
        return [xs]
    edges = [grid.ravel() for grid in np.meshgrid(specials(type), specials(type))]
    pairs = [edges, (xs, rng.permutation(xs)), (xs, xs * rng.normal(0, 3, len(xs)))]
    if function is np.power:  # Results over the whole range, where an error in the logarithm counts most.
        logs = rng.uniform(-1.1, 1.1, len(xs)) * np.log(np.finfo(type).max)
        pairs += [(abs(xs), logs / np.log(abs(xs))), (xs, np.rint(logs / np.log(abs(xs))))]
    return [np.concatenate(side).astype(type) for side in zip(*pairs, strict=True)]


@each_function
@each_type
def test_error_is_within_its_bound(function, type, rng):
    args = operands(function, type, rng)
    errors = ulps(compiled(function)(*args), reference(function, *args))
    worst = errors.argmax()
    assert errors[worst] <= ULPS[function], [x[worst] for x in args]


@each_function
@each_type
def test_zeros_infinities_and_nans_give_numpys_results(function, type):
    args = [grid.ravel() for grid in np.meshgrid(*[specials(type)] * function.nin)]
    special = np.any([(x == 0) | ~np.isfinite(x) for x in args], axis=0)
    assert_identical(compiled(function)(*args)[special], reference(function, *args).astype(type)[special])


@each_function
@each_type
def test_a_result_does_not_depend_on_its_position_or_neighbours(function, type, rng):
    args = operands(function, type, rng, count=400)
    together = compiled(function)(*args)
    order = rng.permutation(len(together))
    for chosen in (order, order[:1], order[:7], order[:67]):
        assert_identical(compiled(function)(*(x[chosen] for x in args)), together[chosen])


@pytest.mark.parametrize("function", [np.exp, np.log, np.sin, np.tanh, np.power, np.cbrt, np.arctan2])
@each_type
def test_a_result_does_not_depend_on_the_processor(function, type, rng):
    args = operands(function, type, rng, count=400)
    assert_identical(compiled(function, lesser_processor())(*args), compiled(function)(*args))


@pytest.mark.parametrize("function", EXACT)
@each_type
def test_exact_functions_match_numpy_to_the_bit(function, type, rng):
    args = operands(function, type, rng)
    assert_identical(compiled(function)(*args), function(*args))


@each_type
def test_ldexp_rounds_once(type, rng):
    xs = values(type, rng, 4000)
    reach = np.finfo(type).maxexp
    ns = rng.integers(-2.5 * reach, 2.5 * reach, len(xs), np.int32)
    ns[::50] = rng.choice([0, 2**31 - 1, -(2**31), 2**22, -(2**23)], len(ns[::50]))
    assert_identical(compiled(np.ldexp)(xs, ns), np.ldexp(xs, ns))


@each_type
def test_frexp_matches_numpy(type, rng):
    xs = values(type, rng, 4000)
    xs = xs[np.isfinite(xs)]
    for got, want in zip(compiled(np.frexp)(xs), np.frexp(xs), strict=True):
        assert_identical(got, want)


@pytest.mark.parametrize("function", [np.sin, np.cos, np.tanh])
@each_type
def test_bounded_functions_stay_within_one(function, type, rng):
    assert np.nanmax(abs(compiled(function)(values(type, rng, 4000)))) == 1


@each_type
def test_powers_of_two_and_their_logarithms_are_exact(type):
    f = np.finfo(type)
    ns = np.arange(f.minexp - f.nmant, f.maxexp)
    powers = np.ldexp(type(1), ns)
    assert_identical(compiled(np.exp2)(ns.astype(type)), powers)
    assert_identical(compiled(np.power)(np.full(len(ns), 2, type), ns.astype(type)), powers)
    assert_identical(compiled(np.log2)(powers), ns.astype(type))


@each_type
def test_log10_of_a_power_of_ten_is_whole(type):
    reach = int(-np.log10(np.finfo(type).tiny))
    ns = np.arange(-reach, reach + 1)
    assert_identical(compiled(np.log10)(np.array([f"1e{n}" for n in ns], type)), ns.astype(type))


@each_type
def test_powers_and_roots_that_are_floats_are_exact(type, rng):
    limit = 2 ** (np.finfo(type).nmant + 1)
    cases = [(x, n, x**n) for x in range(-300, 4097) for n in range(54) if abs(x) ** n <= limit]
    bases, exponents, powers = np.array(cases, type).T.copy()
    assert_identical(compiled(np.power)(bases, exponents), powers)
    squares, cubes = exponents == 2, exponents == 3
    assert_identical(compiled(np.power)(powers[squares], exponents[squares] / 4), abs(bases[squares]))
    assert_identical(compiled(np.cbrt)(powers[cubes]), bases[cubes])
    xs = values(type, rng, 4000)
    assert_identical(compiled(np.power)(xs, np.ones_like(xs)), xs)


@each_type
def test_familiar_values_are_the_nearest_floats(type):
    points = {np.exp: [1], np.log: [1, 2], np.sin: [np.pi / 2], np.cos: [np.pi, 2 * np.pi], np.arctan: [1, -1]}
    for function, xs in {**points, np.arcsin: [1, -1], np.arccos: [1, -1], np.arccosh: [1]}.items():
        xs = np.array(xs, type)
        assert_identical(compiled(function)(xs), reference(function, xs).astype(type))


def to_half(xs):
    return xs.astype(np.float16)


def from_half(xs):
    return xs.astype(np.float32)


@each_type
def test_conversion_to_half_rounds_once(type, converter, rng):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(type)
    ties = np.append((halves[:-1] + halves[1:]) / 2, 65520)
    xs = np.concatenate([halves, around(ties, type, 1), values(type, rng, 400)])
    assert_identical(compiled(to_half, converter)(xs), to_half(xs))


def test_conversion_from_half_is_exact(converter):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    assert_identical(compiled(from_half, converter)(halves), from_half(halves))
