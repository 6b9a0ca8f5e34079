"""Every scalar operation on every type against NumPy, many to a kernel."""

import re
from functools import reduce

import numpy as np
import pytest

import soac
from soac import ir
from soac.codegen import imp
from soac.codegen.code import Code
from soac.codegen.cuda.source import module_source
from soac.codegen.cuda.toolchain import compile_kernel
from soac.codegen.scalars import lower_apply
from soac.ir.ops import OPS, apply_cast, apply_op
from soac.ir.types import BOOL, C64, C128, F16, F32, F64, I8, I32, I64, U16, U64, Scalar

ROUNDED = set(
    "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh "  # noqa: SIM905
    "cbrt arctan2 hypot power logaddexp logaddexp2".split()
)
ROUNDED_IF_COMPLEX = {"multiply", "divide", "reciprocal", "absolute", "sign", "sqrt"}
WIDER = {F16: np.float64, F32: np.float64, F64: np.longdouble, C64: np.complex128, C128: np.clongdouble}


def awkward(type):
    if type is BOOL:
        return np.array([False, True])
    if type.kind in "iu":
        limits, width = np.iinfo(type.dtype), type.size * 8
        sizes = [0, 1, 2, 3, 7, 12, 100, 2049, 65519, 65520, 2**24 + 1, 2**53 + 1, width - 1, width, width + 1]
        values = {*sizes, *(-x for x in sizes), limits.min, limits.min + 1, limits.max // 2 + 1, limits.max}
        return np.array(sorted(x for x in values if limits.min <= x <= limits.max), type.dtype)
    f = np.finfo(type.dtype)
    sizes = [0, f.smallest_subnormal, f.tiny, f.eps, 0.1, 0.5, 1 - f.epsneg, 1, 1 + f.eps, np.pi / 2, 2, 2.5, 3, 30]
    sizes += [np.log(float(f.max)) + 0.25, np.log(float(f.max)) * 2, np.sqrt(float(f.max)) * 2, f.max, np.inf, np.nan]
    if type.kind == "f":
        sizes += [127.5, 128, 256, 1 + 2**-11 + 2**-40, 65519.999, 2**31, 2**32, 2**63, 2**64]
    reals = np.array([sign * float(x) for x in sizes for sign in (1, -1)]).astype(type.component.dtype)
    reals[-1 if type.kind == "c" else 39] = -np.nan
    return reals if type.kind == "f" else pairs(reals).T.copy().view(type.dtype).ravel()


def pairs(values):
    return np.array(np.meshgrid(values, values)).reshape(2, -1)


def operands(type, rng, count=2000):
    """Two arrays: pairs of awkward values, then values from the whole range, then moderate ones."""
    values = awkward(type)
    edges = pairs(values) if type.kind != "c" else np.array([np.tile(values, 4), rng.choice(values, 4 * len(values))])
    if type is BOOL:
        return edges
    anywhere = rng.integers(0, 256, (2, count * type.size), np.uint8).view(type.dtype)
    moderate = rng.normal(0, 3, (2, count, 2)).view(complex)[..., 0] * (10 if type.kind in "iu" else 1)
    return np.hstack([edges, np.where(np.isnan(anywhere), 0, anywhere), apply_cast(moderate, type)]).astype(type.dtype)


def program_of(types, build):
    """A program that gives `build(builder, *elements)` at each index of arrays of these types."""
    b = ir.Builder()
    n = b.var("n", I64)
    params = tuple(b.var("xs", ir.Array(type, (n,))) for type in types)
    body = b.indexed(1, lambda i: build(b, *(b.index(xs, i) for xs in params)))
    return ir.Program("scalars", (n,), params, b.body(lambda: b.emit(ir.Map((n,), body))))


def mapped(build, *arrays):
    """Run it with no optimisation, which might replace the operations under test."""
    results = soac.jit(program_of([Scalar.of(xs.dtype) for xs in arrays], build), passes=())(*arrays)
    return results if isinstance(results, tuple) else (results,)


def identical(got, want, signed_zeros=True):
    if want.dtype.kind == "c":
        return identical(got.real, want.real, signed_zeros) & identical(got.imag, want.imag, signed_zeros)
    if want.dtype.kind != "f":
        return got == want
    return (got == want) & ((np.signbit(got) == np.signbit(want)) | (not signed_zeros)) | np.isnan(got) & np.isnan(want)


def close(got, want, scale, signed):
    """Within 4 ulp of `scale`, with the same infinities and NaNs; those and zeros have the same sign where `signed`."""
    if want.dtype.kind == "c":
        return close(got.real, want.real, scale, signed) & close(got.imag, want.imag, scale, signed)
    ulp = np.spacing(np.minimum(scale, np.finfo(want.dtype).max / 2).astype(want.dtype))
    special = identical(got, want) | (identical(abs(got), abs(want)) & ~signed)
    return special | ((abs(got - want) <= 4 * ulp) & (got != want)) | ((got == want) & (want != 0))


def agrees(name, type, args, got):
    """Where the result is exactly NumPy's or, if it is rounded, close to NumPy's in this type or in a wider one."""
    want = apply_op(name, *args)
    assert got.dtype == want.dtype
    if type.kind in "biu" or not (name in ROUNDED or (type.kind == "c" and name in ROUNDED_IF_COMPLEX)):
        # Which of 0.0 and -0.0 these give depends on NumPy's version and processor.
        return identical(got, want, signed_zeros=name not in ("fmax", "fmin", "maximum", "minimum"))
    wide = [x.astype(WIDER[type]) for x in args]
    exact = apply_op(name, *wide).astype(want.dtype)
    if type.kind == "c" and name == "log1p":  # NumPy rounds 1 + z, which loses a small z.
        (z,) = wide
        small = np.log1p(z.real * (2 + z.real) + z.imag**2) / 2
        exact.real = np.where(abs(z) < 0.5, small, exact.real)
    scale = np.hypot(*(np.where(np.isfinite(part), part, 0) for part in (exact.real, exact.imag)))
    signed = ~np.isnan(want) & ~np.isnan(args[0])  # C leaves the sign of one part open when another is NaN.
    undefined = False
    if name.startswith("logaddexp"):  # The last step is a sum, which may cancel.
        scale = np.fmax(scale, np.minimum(abs(np.maximum(*args)), 1))
    elif type.kind == "c" and name == "power":
        # The logarithm's error grows with the exponent, until it hides the phase, or whether the result overflows.
        growth = 1 + abs(wide[1]) * (1 + np.nan_to_num(abs(np.log(wide[0])), posinf=0))
        limits, size = np.finfo(want.dtype), abs(apply_op(name, *wide))
        undefined = np.isfinite(wide).all(axis=0) & ((growth * limits.eps > 0.01) | (size * growth > limits.max))
        scale, signed = scale * growth, np.zeros_like(signed)
    return close(got, want, scale, signed) | close(got, exact, scale, signed) | undefined


def check(type, cases, got):
    faults = []
    for (name, args), result in zip(cases, got, strict=True):
        fine, want = agrees(name, type, args, result), apply_op(name, *args)
        for i in np.flatnonzero(~fine)[:4]:
            call = f"{name}({', '.join(str(x[i]) for x in args)})"
            faults.append(f"{call} is {result[i]}, not {want[i]} ({np.sum(~fine)} are wrong)")
    assert not faults, "\n".join(faults)


@pytest.mark.long_on_vgpu
@pytest.mark.parametrize("type", [C64, C128])
def test_every_complex_operation_agrees_with_numpy(machine, type, rng):
    test_every_operation_agrees_with_numpy(machine, type, rng)


@pytest.mark.parametrize("type", [type for type in Scalar if type.kind != "c"])
def test_every_operation_agrees_with_numpy(machine, type, rng):
    ops = [op for op in OPS.values() if op.result_type([fixed or type for fixed in op.operands])]
    xs, ys = operands(type, rng)
    shifts = rng.choice(np.int32([0, 1, -1, 15, -24, 128, -149, 300, -1074, 2098, 2**31 - 1, -(2**31)]), len(xs))
    arrays = xs, ys, rng.random(len(xs)) < 0.5, shifts

    def arguments(op, x, y, condition, shift):
        free = iter((x, y))
        return [next(free) if fixed is None else condition if fixed is BOOL else shift for fixed in op.operands]

    got = mapped(lambda b, *row: [b.apply(op.name, *arguments(op, *row)) for op in ops], *arrays)
    check(type, [(op.name, arguments(op, *arrays)) for op in ops], got)


@pytest.mark.long_on_vgpu
@pytest.mark.parametrize(
    ("type", "names", "constants"),
    [
        (I8, "floor_divide remainder fmod left_shift right_shift power", [0, 1, -1, 3, 4, -4, 7, 8, 64, 127, -128]),
        (I64, "floor_divide remainder left_shift right_shift power", [0, -1, 4, 10, -3, 63, 64, 2**62, -(2**63)]),
        (U16, "floor_divide remainder left_shift right_shift power", [0, 1, 3, 16, 2**15, 2**16 - 1]),
        (U64, "floor_divide remainder right_shift", [0, 7, 2**63, 2**64 - 1]),
        (F16, "power maximum", [0, 2, 3, -1, np.nan]),
        (F32, "power maximum minimum floor_divide", [0, -0.0, 1, 2, 3, 4, -1, 2.5, np.inf, np.nan]),
        (C128, "power", [2, -2]),
    ],
    ids=["i8", "i64", "u16", "u64", "f16", "f32", "c128"],
)
def test_constant_operands_change_no_result(machine, type, names, constants, rng):
    xs = operands(type, rng)[0]
    cases = [(name, constant) for name in names.split() for constant in constants]
    got = mapped(lambda b, x: [b.apply(name, x, ir.const(constant, type)) for name, constant in cases], xs)
    check(type, [(name, (xs, np.full_like(xs, constant))) for name, constant in cases], got)


@pytest.mark.parametrize("source", Scalar)
def test_every_cast_agrees_with_the_specification(machine, source, rng):
    xs, others = operands(source, rng)[0], [to for to in Scalar if to is not source]
    results = mapped(lambda b, x: [b.cast(x, to) for to in others], xs)
    for to, got in zip(others, results, strict=True):
        wrong = ~identical(got, apply_cast(xs, to))
        assert not wrong.any(), f"{xs[wrong][0]} as {to} is {got[wrong][0]}"


def test_a_constant_power_of_one_half_is_the_square_root(machine):
    xs = awkward(F32)
    (got,) = mapped(lambda b, x: [b.apply("power", x, ir.const(0.5, F32))], xs)
    assert identical(got, xs**0.5).all()


def instructions(type, build):
    """The PTX instructions of a kernel that does nothing else, but for those that move values."""
    code = Code()
    memory = imp.Memory("xs", type, imp.Space.GLOBAL)
    x, y = code.lets((memory[0], memory[1]), "x")

    def apply(name, *args):
        (result,) = lower_apply(code, name, [type] * len(args), [(imp.as_exp(arg, type),) for arg in args])
        return code.let(result)

    code.set(memory[2], build(apply, x, y))
    ptx = compile_kernel(module_source([imp.Function("k", "", (memory,), 32, tuple(code.stms))]), "k", "sm_90")
    return re.findall(r"^\s+(?!ld\.|st\.|mov\.|cvta\.|ret)([a-z][\w.]*)\s", ptx, re.MULTILINE)


@pytest.mark.parametrize(
    ("type", "build", "most"),
    [
        (I32, lambda f, x, y: f("add", f("floor_divide", x, 4), f("remainder", y, 8)), 3),
        (I32, lambda f, x, y: f("maximum", f("left_shift", x, 3), f("absolute", y)), 3),
        (F32, lambda f, x, y: f("maximum", x, 0), 2),
        (F32, lambda f, x, y: f("maximum", x, y), 4),
        (F32, lambda f, x, y: f("power", x, 2), 1),
    ],
)
def test_common_operations_are_a_few_instructions(type, build, most):
    assert 0 < len(instructions(type, build)) <= most


@pytest.mark.parametrize(
    ("type", "names"),
    [
        (I32, "add multiply floor_divide remainder left_shift right_shift minimum power gcd"),
        (F32, "add multiply divide floor_divide remainder minimum power logaddexp hypot"),
    ],
)
def test_32_bit_operations_use_no_64_bit_arithmetic(type, names):
    found = instructions(type, lambda f, x, y: reduce(lambda total, name: f(name, total, y), names.split(), x))
    assert len(found) > 20
    assert not [instruction for instruction in found if "64" in instruction]


@pytest.mark.parametrize("type", [F32, F64], ids=str)
@pytest.mark.parametrize("numerator", [0, 1])
def test_a_constant_that_the_back_end_does_not_fold_is_still_nan_or_infinite(machine, type, numerator):
    """With no passes, the division by zero reaches NVVM, as it does where only unrolling makes it a constant."""
    results = {name: op.result_type([type] * len(op.operands)) for name, op in OPS.items()}
    unspecified = () if numerator else ("signbit", "reinterpret")  # A new NaN may have any sign and payload.
    results = {name: result for name, result in results.items() if result and name not in unspecified}
    lines = [f"r_{name}: {x} = {name}({', '.join('z' * len(OPS[name].operands))})" for name, x in results.items()]
    program = ir.parse(f"""soac 1
        program f[n](a: bool[n]) {{
          {", ".join(f"all_{name}: {x}[n]" for name, x in results.items())} = map (i < n) {{
            z: {type} = divide({numerator}.0{type}, 0.0{type})
            {chr(10).join(lines)}
            return {", ".join(f"r_{name}" for name in results)}
          }}
          return {", ".join(f"all_{name}" for name in results)}
        }}""")
    got, want = (soac.jit(program, passes=(), device=x)(np.ones(1, bool)) for x in (machine, "interp"))
    wrong = [name for name, a, b in zip(results, got, want, strict=True) if not np.allclose(a, b, equal_nan=True)]
    assert not wrong


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_literal_nan_of_either_sign_is_kept_or_dropped_as_in_numpy(machine, dtype):
    def extremes(x):
        pairs = [pair for nan in (np.nan, -np.nan) for pair in ((nan, x), (x, nan))]
        return tuple(f(*pair) for f in (np.minimum, np.maximum, np.fmin, np.fmax) for pair in pairs)

    x = np.array([1, -2, 0], dtype)
    np.testing.assert_array_equal(soac.jit(extremes, device=machine)(x), extremes(x))
