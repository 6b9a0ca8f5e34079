import operator
import re
from collections import namedtuple
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import strategies as st

import soac
from soac import ir
from soac.compiler import PIPELINE
from soac.runtime import vgpu
from soac.testing import check

RNG = np.random.default_rng(5)
NOISE = RNG.standard_normal(300).astype(np.float32)
CANCELLING = RNG.permutation(np.concatenate([NOISE * 1e6, NOISE * -1e6, NOISE]))
X = np.array([3, -1, 4, 1, -5], np.int32)


def on(*args):
    return st.just(args)


def miscompiled(function, into):
    """A function for which the compiler gives the code of another."""

    def swap(program):
        signature = ", ".join(ir.printer.show_type(x.type) for x in program.params)
        return replace(soac.jit(into).lower(signature=signature).traced, name=program.name)

    return soac.jit(function, passes=(swap, *PIPELINE))


def total(xs):
    s = 0
    for x in xs:
        s += x
    return s


def bump(xs):
    xs += 1


def unused(xs):
    xs[99]
    return xs


def scattered(idx, vals):
    return soac.scatter(np.zeros(3, np.int32), idx, vals)


ALLOWED = {
    "cancellation": (lambda x: x.sum(), CANCELLING),
    "running sum": (lambda x: np.cumsum(x), CANCELLING),
    "loop": (total, CANCELLING),
    "overflow": (lambda x: x.sum(), np.tile(np.float32([3e38, -3e38]), 40)),
    "overflow before a zero": (lambda x: x.prod(), np.resize(np.complex64([2j, 0, 2j, 2j]), 257)),
    "product of an infinity": (lambda x: x.prod(), np.complex64([1 + 1j, complex(0, np.inf)])),
    "zero over zero": (lambda x: (x - x.mean()) / x.std(), np.full(65, 0.03, np.float32)),
    "fused overflow": (
        lambda x: np.convolve(x, np.float32([0, 3, 0, 0, 0, -9, 0])),
        np.resize(np.float32([-3, 3e38]), 7),
    ),
    "float16": (lambda x: np.cumsum(x), np.full(300, 0.1, np.float16)),
    "comparison with a sum": (lambda x: x[x > x.mean()], np.full(77, 0.1, np.float32)),
    "elementary": (lambda x: np.exp(x) - np.tanh(x), NOISE),
    "type of a branch not taken": (total, NOISE[:0]),
    "cast of NaN": (lambda x: x.astype(np.int32), np.float32([np.nan, 1e30])),
    "ties": (lambda x: np.argsort(x), RNG.integers(0, 3, 300)),
    "partition": (lambda x: np.partition(x, 3), NOISE),
}


@pytest.mark.parametrize("name", [pytest.param(x, marks=[pytest.mark.long] * (k > 0)) for k, x in enumerate(ALLOWED)])
def test_what_the_meaning_leaves_open_is_no_failure(name):
    function, x = ALLOWED[name]
    assert check(function, on(x), devices=["cpu", "interp"]).compared == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long
def test_generated_inputs_raise_no_false_alarm(seed):
    def f(x, idx):
        h = soac.scan(lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1]), (1, 0), (np.exp(-x), x))[1]
        return h, soac.hist(np.add, 0, 5, idx, x), soac.scatter(x, idx, x), (x - x.mean()) / x.std(), x.prod()

    report = check(f, "f32[n], i32[n]", devices="cpu", examples=100, seed=seed)
    assert (report.inputs, report.raised, len(report.operators)) == (100, 0, 2)
    assert report.compared > 80


def test_any_duplicate_may_win_a_scatter_but_no_other_place_may_differ():
    idx, vals = np.array([0] * 50 + [1]), np.int32([7] + [0] * 49 + [5])
    check(scattered, on(idx, vals), devices="interp", reference=lambda *_: np.int32([7, 5, 0]))
    with pytest.raises(AssertionError, match=r"the result differs at \[1\]"):
        check(scattered, on(idx, vals), devices="interp", reference=lambda *_: np.int32([7, 6, 0]))


WRONG = {
    "last of a sum": (lambda x: x.sum(), lambda x: x[:-1].sum(), NOISE, "the result differs"),
    "one ulp": (lambda x: x / 3, lambda x: x * (1 / 3), NOISE, "the result differs at"),
    "20 ulp": (lambda x: np.exp(x), lambda x: np.exp(x) * (1 + 2.4e-6), NOISE, "the result differs at"),
    "running sum": (lambda x: np.cumsum(x), lambda x: np.cumsum(x) * 1.0001, abs(NOISE), "the result differs at"),
    "NaN": (lambda x: np.max(x), lambda x: np.nanmax(x), np.float32([1, np.nan]), "the result differs"),
    "tie": (lambda x: x.argmax(), lambda x: 2 - x[::-1].argmax(), np.float32([1, 1, 0]), "the result differs"),
    "shape": (lambda x: x + 1, lambda x: x[1:] + 1, X, "the shape of the result differs"),
    "dtype": (lambda x: x + 1, lambda x: x + np.int64(1), X, "the dtype of the result differs"),
    "lost error": (lambda x: x[7], lambda x: x[0], X, "the errors differ"),
    "new error": (lambda x: x[0], lambda x: x[7], X, "the errors differ"),
}


@pytest.mark.parametrize("name", [pytest.param(x, marks=[pytest.mark.long] * (k > 0)) for k, x in enumerate(WRONG)])
def test_wrong_code_is_found(name):
    function, into, x, message = WRONG[name]
    with pytest.raises(AssertionError, match=message):
        check(miscompiled(function, into), on(x), devices="cpu")


@pytest.mark.long
def test_a_fault_that_needs_a_large_input_is_found_and_shrunk():
    with pytest.raises(AssertionError, match=r"of shape \(1025,\)"):
        check(miscompiled(lambda x: x.sum(), lambda x: x[:1024].sum()), "i32[n]", devices="cpu", examples=300)


def test_updates_to_arguments_are_compared():
    check(bump, on(X), devices="interp", reference=bump)
    with pytest.raises(AssertionError, match=r"xs after the call differs at \[0\], and in 4 more places"):
        check(bump, on(X), devices="interp", reference=lambda xs: None)
    assert X[0] == 3


@pytest.mark.long
def test_an_error_in_an_unused_value_may_go_unraised():
    assert check(unused, st.sampled_from([X, np.zeros(100, np.int32)]), devices="cpu").raised == 1


@pytest.mark.long
def test_a_report_of_the_virtual_gpu_is_a_failure(monkeypatch):
    def launch(*args, **kwargs):
        raise vgpu.Deadlock("no thread can go on")

    monkeypatch.setattr(vgpu.Module, "prepare", launch)
    with pytest.raises(AssertionError, match="vgpu:0: raises Deadlock"):
        check(lambda x: x + 1, on(X), devices="vgpu")


def add_each(acc, x):
    acc.update(0, x)


LAWLESS = {
    "neutral": lambda x: soac.reduce(max, 0, x),
    "associative": lambda x: soac.scan(operator.sub, 0, x),
    "commutative": lambda x: soac.hist(lambda a, b: b if b else a, 0, 1, x * 0, x),
    "neutral by index": lambda x: soac.reduce_by_index(x, min, 0, x * 0, x),
    "neutral in accumulate": lambda x: soac.accumulate(x, np.add, 1, add_each, x),
    "neutral in segments": lambda x: soac.segmented_scan(max, 0, x > 0, x),
    "associative in segments": lambda x: soac.segmented_reduce(operator.sub, 0, np.array([0, 4]), x),
    "neutral in a nest": lambda x: soac.map(lambda k: soac.reduce(lambda a, b: a + b + k, 0, x), x),
    "associative on rows": lambda x: soac.reduce(lambda a, b: a + b[::-1], 0, x[:, None] * x),
}


@pytest.mark.parametrize("name", LAWLESS)
def test_a_broken_law_names_its_line(name):
    line = LAWLESS[name].__code__.co_firstlineno
    with pytest.raises(AssertionError, match=rf"test_functions.py:{line}: .* not {name.split()[0]}"):
        check(LAWLESS[name], on(X), devices="interp")


def capped(a, b):
    return np.minimum(a + b, 1000)


SELDOM_LAWLESS = {
    "reduce": lambda x: soac.reduce(capped, 0, x),
    "a test of the result": lambda x: soac.reduce(capped, 0, x) > 0,
    "scan": lambda x: soac.scan(lambda a, b: np.clip(a + b, -1000, 1000), 0, x),
    "hist": lambda x: soac.hist(capped, 0, 2, (x > -99) * 1, x),
}


@pytest.mark.parametrize("name", SELDOM_LAWLESS)
def test_an_operator_that_is_not_associative_earns_no_slack(name):
    function, plain = (soac.jit(SELDOM_LAWLESS[name], device=device) for device in ("vgpu", "python"))
    walks = (np.random.default_rng(seed).integers(-128, 128, 900).astype(np.float32) for seed in range(99))
    wrong = (x for x in walks if np.any(function(x) != plain(x)))
    for _ in range(3):
        with pytest.raises(AssertionError, match="not associative"):
            check(function, on(next(wrong)))


def merge_moments(a, b):
    count, step = a[0] + b[0], b[1] - a[1]
    share = b[0] / np.maximum(count, 1)
    return count, a[1] + step * share, a[2] + b[2] + step * step * a[0] * share


ROUNDING = {
    "moments": lambda x: soac.reduce(merge_moments, (0, 0, 0), (x * 0 + 1, x, x * 0)),
    "affine": lambda x: soac.scan(lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1]), (1, 0), (np.cos(x), x)),
    "logaddexp": lambda x: soac.reduce(np.logaddexp, -np.inf, x),
}


@pytest.mark.parametrize("name", ROUNDING)
@pytest.mark.parametrize("x", [NOISE, CANCELLING], ids=["noise", "cancelling"])
def test_an_operator_that_only_rounds_keeps_its_slack(name, x):
    assert check(ROUNDING[name], on(x), devices="cpu").compared == 1


def test_laws_need_hold_only_for_values_that_meet():
    def f(x):
        return soac.reduce(max, 0, abs(x)), soac.hist(lambda a, b: a if a else b, 0, 9, abs(x), abs(x))

    assert len(check(f, on(X), devices="interp").operators) == 2


def test_the_operators_of_an_ir_program_are_checked(pasted):
    program = soac.jit(LAWLESS["neutral"]).lower(X).traced
    with pytest.raises(AssertionError, match="not neutral") as failure:
        check(program, devices="interp")
    with pytest.raises(AssertionError, match="not neutral"):
        pasted(failure.value)()


def test_a_failure_shows_the_smallest_input_and_a_test_that_fails(pasted):
    floor, weights = 0, np.int32([1, 2])

    def largest(a, b):
        return np.maximum(a, b)

    @soac.jit(deterministic=True)
    def f(x: np.ndarray, scale=weights):
        return soac.reduce(largest, floor, x * scale[0])

    with pytest.raises(AssertionError, match=r"input:\n    x = \[-1\] \(int32\)\n") as failure:
        check(f, "i32[n]", devices="interp")
    with pytest.raises(AssertionError, match="not neutral"):
        pasted(failure.value)()


def scaled(args):
    def f(x):
        return (lambda args=args: x * args)()

    return f


def wrapped(op):
    def wrapper(a, b):
        return op(a, b)

    return wrapper


def folding(sum):
    return lambda x: soac.reduce(sum, 0, x)


def limited(max):
    def f(x):
        def clip(x, max):
            return np.minimum(x, max)

        return clip(x, max=max)

    return f


@soac.jit
def halves(x):
    return x if x.ndim == 1 else halves(x[0])


def paired():
    Pair = namedtuple("Pair", "scale shift")
    pair = Pair(2, 1)
    return lambda x: x * pair.scale if isinstance(pair, Pair) else x


CLASHES = {
    "a keyword named as a variable": (limited(2), limited(3)),
    "a function and its decorated self": (halves, operator.neg),
    "a class and its instance": (paired(), operator.pos),
    "two closures of one function": (scaled(2), scaled(3)),
    "a wrapper of a wrapper": (folding(wrapped(wrapped(operator.sub))), None),
    "a lambda in a lambda": (folding(lambda a, b: a - b), None),
    "a variable named as a builtin": (folding(operator.mul), lambda x: sum(x)),
    "an import named as a variable": (
        folding(lambda a, b: operator.sub(a, b)),
        (lambda operator: lambda x: operator)(1),
    ),
}


@pytest.mark.parametrize("name", CLASHES)
def test_a_pasted_test_keeps_apart_what_shares_a_name(name, pasted):
    function, reference = CLASHES[name]
    with pytest.raises(AssertionError) as first:
        check(function, on(X), devices="interp", reference=reference)
    with pytest.raises(AssertionError) as second:
        pasted(first.value)()
    assert values_in(second.value) == values_in(first.value) != []


def values_in(failure):
    return re.findall(r"(?m)^    (?:.* = |interp:|reference:).*", str(failure).partition("The smallest")[0])


def test_a_pasted_test_keeps_the_reference_and_every_bit(pasted):
    args = np.float32([0.1, -np.inf, np.nan, -0.0]), np.resize(np.complex64([1j, 2]), (9, 2)), {"k": np.uint8(3)}
    with pytest.raises(AssertionError) as first:
        check(lambda x, z, d: x + d["k"], on(*args), devices="interp", reference=lambda x, z, d: x)
    with pytest.raises(AssertionError) as second:
        pasted(first.value)()
    assert str(second.value) == str(first.value)


def test_a_check_in_which_every_input_raises_does_not_pass():
    with pytest.raises(AssertionError, match=r"nothing was checked.*\n.*IndexError"):
        check(lambda x: x[7], on(X), devices="interp")


def test_an_endless_loop_or_an_unchecked_index_reaches_no_device():
    with pytest.raises(AssertionError, match=r"1 skipped \(too much work\)"):
        check(lambda n: total(range(n)), on(np.int64(2**60)), devices="interp")
    with pytest.raises(AssertionError, match=r"1 skipped \(out of bounds"):
        check(soac.jit(lambda x, i: x[i], bounds_check=False), on(X, 2**40), devices="interp")


def test_a_wrong_call_says_what_is_missing():
    with pytest.raises(TypeError, match="needs the types of the arguments"):
        check(bump)
    with pytest.raises(ValueError, match="no device to compare"):
        check(bump, "i32[n]", devices=["python"])
    with pytest.raises(soac.CompileError):
        check(lambda x: x + np.random.rand(), "f32[n]")


def test_numpy_is_not_given_the_count_that_corrupts_its_heap():
    inputs = on(np.array([1, 2])) | on(np.array([1, 2**63 - 1]))
    assert check(soac.jit(lambda x: np.bincount(x)), inputs).raised == 1


@pytest.mark.parametrize("odd", [np.isnan, np.isposinf, np.isneginf])
def test_no_seed_misses_a_value_that_is_not_finite(odd):
    for seed in range(8):
        with pytest.raises(AssertionError, match="smallest failing input"):
            check(
                lambda x: odd(x).any(),
                "f32[n]",
                reference=lambda x: np.False_,
                devices="interp",
                examples=40,
                seed=seed,
            )


def test_no_seed_misses_a_negative_number_in_a_long_array():
    with pytest.raises(AssertionError, match="smallest failing input"):
        check(
            lambda x: (x < 0).any(),
            "i32[n,m]",
            reference=lambda x: (x < 0).any() & (len(x) < 9000),
            devices="interp",
            examples=100,
            seconds=0,
        )


@pytest.mark.parametrize(("source", "want"), [("i32[n]", 1 + 8 + 1 + 1), (st.integers(0, 1000), 1)])
def test_with_no_time_each_round_tries_one_input_and_progress_hears_of_it(source, want):
    heard = []
    report = check(
        lambda x: x + 1, source, examples=100, seconds=0, progress=lambda so_far: heard.append(so_far.inputs)
    )
    assert (report.inputs, heard) == (want, list(range(1, want + 1)))
