"""Integer arithmetic."""

from soac.runtime.vgpu.ptx import PRED, S32, S64, U32, Type
from soac.runtime.vgpu.translate.operation import Operation, Rule
from soac.runtime.vgpu.translate.values import Value

SIGNED = ("s16", "s32", "s64")
INTEGERS = (*SIGNED, "u16", "u32", "u64")


def add(op: Operation) -> None:
    """add, sub, addc and subc."""
    type = op.type(INTEGERS)
    a, b = op.sources(type, type)
    op.result(_sum(op, a, b, subtract=op.opcode.startswith("sub")))


def multiply(op: Operation) -> None:
    type = op.type(INTEGERS)
    op.result(_product(op.require("lo", "hi", "wide"), *op.sources(type, type)))


def multiply_add(op: Operation) -> None:
    """mad and madc."""
    type, part = op.type(INTEGERS), op.require("lo", "hi", "wide")
    a, b, c = op.sources(type, type, _doubled(type) if part == "wide" else type)
    op.result(_sum(op, _product(part, a, b), c))


def multiply_24(op: Operation) -> None:
    """mul24 and mad24."""
    type = op.type(("u32", "s32"))
    a, b, *addend = op.sources(*[type] * (3 if op.opcode == "mad24" else 2))
    product = (a << 8 >> 8).to(S64) * (b << 8 >> 8).to(S64)
    part = (product >> 16 if op.require("lo", "hi") == "hi" else product).to(type)
    op.result(_sum(op, part, addend[0]) if addend else part)


def divide(op: Operation) -> None:
    """div and rem. PTX leaves division by zero unspecified; here it gives all ones."""
    type = op.type(INTEGERS)
    a, b = op.sources(type, type)
    by_zero = b.eq(0)
    overflows = a.eq(1 << type.bits - 1) & b.eq(-1) if type.kind == "s" else by_zero
    divisor = (by_zero | overflows).select(1, b)
    op.result(by_zero.select(-1, a / divisor if op.opcode == "div" else a % divisor))


def extremum(op: Operation) -> None:
    type = op.type(INTEGERS)
    a, b = op.sources(type, type)
    result = a.min(b) if op.opcode == "min" else a.max(b)
    op.result(result.max(0) if type == S32 and op.take("relu") else result)


def sign(op: Operation) -> None:
    """neg and abs."""
    (a,) = op.sources(op.type(SIGNED))
    op.result(-a if op.opcode == "neg" else a.max(-a))


def absolute_difference(op: Operation) -> None:
    a, b, c = op.sources(*[op.type(INTEGERS)] * 3)
    op.result(a.max(b) - a.min(b) + c)


def dot_product(op: Operation) -> None:
    left, right = op.type(("u32", "s32")), op.type(("u32", "s32"))
    a, b, total = op.sources(left, right, U32)
    for shift in (24, 16, 8, 0):
        total += (a << shift >> 24) * (b << shift >> 24)
    op.result(total)


def dot_product_of_pairs(op: Operation) -> None:
    """Two 16-bit numbers with the low or the high two of four bytes."""
    upper = 8 if op.require("lo", "hi") == "hi" else 24
    left, right = op.type(("u32", "s32")), op.type(("u32", "s32"))
    a, b, total = op.sources(left, right, U32)
    op.result(total + (a << 16 >> 16) * (b << upper >> 24) + (a >> 16) * (b << upper - 8 >> 24))


def _doubled(type: Type) -> Type:
    return Type(type.kind, 2 * type.bits)


def _product(part: str, a: Value, b: Value) -> Value:
    if part == "lo":
        return a * b
    whole = a.to(_doubled(a.type)) * b.to(_doubled(a.type))
    return whole if part == "wide" else (whole >> a.type.bits).to(a.type)


def _sum(op: Operation, a: Value, b: Value, *, subtract: bool = False) -> Value:
    """With `.sat`, `.cc`, and the carry that an opcode ending in `c` takes in."""
    combine = Value.__sub__ if subtract else Value.__add__
    if a.type == S32 and op.take("sat"):
        return combine(a.to(S64), b.to(S64)).max(-(2**31)).min(2**31 - 1).to(S32)
    carries_in, carries_out = op.opcode.endswith("c"), op.take("cc")
    if not carries_in and not carries_out:
        return combine(a, b)
    wide = Type("u", 2 * a.type.bits)
    total = combine(a.bits.to(wide), b.bits.to(wide))
    if carries_in:
        total = combine(total, op.frame.get(op.context.carry).to(wide))
    if carries_out:
        op.frame.set(op.context.carry, (total >> a.type.bits).to(PRED))
    return total.to(a.type)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("add", "sub", "addc", "subc"), add),
    **dict.fromkeys(("mad", "madc"), multiply_add),
    **dict.fromkeys(("mul24", "mad24"), multiply_24),
    **dict.fromkeys(("div", "rem"), divide),
    **dict.fromkeys(("min", "max"), extremum),
    **dict.fromkeys(("neg", "abs"), sign),
    "mul": multiply,
    "sad": absolute_difference,
    "dp2a": dot_product_of_pairs,
    "dp4a": dot_product,
}
