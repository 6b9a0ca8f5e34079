"""Rounding, flushing and saturation, which arithmetic, conversions and atomics share."""

from soac.runtime.vgpu.machine.halves import Rounding, narrow, widen
from soac.runtime.vgpu.ptx import BF16, F16, F32, F64, U64, Type
from soac.runtime.vgpu.translate.values import Value, call_native, llvm_type

ROUNDINGS = tuple(Rounding.__members__)
FRACTION_BITS = {F16: 10, BF16: 7, F32: 23, F64: 52}


def directed(name: str, rounding: str, type: Type, *arguments: Value) -> Value:
    """LLVM's operation `name`, rounded as asked.

    It sits in a function of its own, since LLVM moves ordinary float instructions across a change of mode.
    """
    code, source, result = arguments[0].code, arguments[0].type, llvm_type(type)
    overloads = dict.fromkeys(f"{'f' if t.is_float else 'i'}{t.bits}" for t in (type, source))
    intrinsic = f"{result} @llvm.experimental.constrained.{name}.{'.'.join(overloads)}"
    helper = f"{result} @{name}.{rounding}.{type}.{source}"
    parameters = ", ".join(f"{llvm_type(source)} %a{position}" for position in range(len(arguments)))
    code.declarations["set.rounding"] = "declare void @llvm.set.rounding(i32)"
    code.declarations[intrinsic] = f"declare {intrinsic}({parameters}, metadata, metadata)"
    code.declarations[helper] = f"""define internal {helper}({parameters}) noinline strictfp {{
        call void @llvm.set.rounding(i32 {Rounding[rounding]:d}) strictfp
        %r = call {intrinsic}({parameters}, metadata !"round.dynamic", metadata !"fpexcept.strict") strictfp
        call void @llvm.set.rounding(i32 {Rounding.rn:d}) strictfp
        ret {result} %r
    }}"""
    return arguments[0].emit(f"call {helper}({', '.join(map(str, arguments))})", type)


def flushed(value: Value) -> Value:
    """A subnormal as the zero of its sign."""
    sign = 1 << value.type.bits - 1
    exponent = sign - (1 << FRACTION_BITS[value.type])
    bits = value.bits
    return (bits & exponent).eq(0).select(bits & sign, bits).view(value.type)


def saturated(value: Value) -> Value:
    """Clamped to [0, 1], with NaN as 0."""
    return value.max(0.0).min(1.0)


def computable(value: Value) -> Value:
    """A 16-bit float as a float64, which is so much wider that rounding a result twice does no harm."""
    if value.type.bits > 16:
        return value
    return call_native(value.code, widen, value.to(U64), FRACTION_BITS[value.type]).view(F64)


def to_half(double: Value, type: Type, rounding: str = "rn") -> Value:
    return call_native(double.code, narrow, double.bits, FRACTION_BITS[type], Rounding[rounding]).to(type)
