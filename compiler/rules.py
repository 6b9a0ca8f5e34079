"""Algebraic rules. Each gives an atom or a simpler expression with exactly the same value, or `None`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from soac.compiler.ranges import Range, Ranges
from soac.ir.nodes import Apply, Cast, Exp
from soac.ir.ops import apply_cast, apply_op
from soac.ir.types import BOOL, FALSE, TRUE, Atom, Const, Scalar, const, element_of

Simpler: TypeAlias = Atom | Apply | Cast | None


@dataclass(frozen=True, slots=True)
class Facts:
    """What a rule may ask about its operands."""

    definitions: Mapping[Atom, Exp]
    ranges: Ranges


def fold_constants(exp: Apply | Cast, facts: Facts) -> Simpler:
    args = exp.args if isinstance(exp, Apply) else (exp.value,)
    values = [np.asarray(x.value, x.type.dtype) for x in args if isinstance(x, Const)]
    if len(values) < len(args):
        return None
    result = apply_op(exp.op, *values) if isinstance(exp, Apply) else apply_cast(values[0], exp.to)
    return const(result.item(), Scalar.of(result.dtype))


def integer_identities(exp: Apply | Cast, facts: Facts) -> Simpler:
    match exp:
        case Apply(op, (a, b)) if _is_integer(a):
            match op, a, b:
                case ("add" | "bitwise_or" | "bitwise_xor", Const(0), x) | ("multiply", Const(1), x):
                    return x
                case "add" | "subtract" | "bitwise_or" | "bitwise_xor" | "left_shift" | "right_shift", x, Const(0):
                    return x
                case "multiply" | "floor_divide", x, Const(1):
                    return x
                case ("multiply" | "bitwise_and", Const(0) as zero, _) | (
                    "multiply" | "bitwise_and",
                    _,
                    Const(0) as zero,
                ):
                    return zero
                case "subtract" | "bitwise_xor", _, _ if a == b:
                    return const(0, element_of(a))
    return None


def boolean_identities(exp: Apply | Cast, facts: Facts) -> Simpler:
    match exp:
        case Apply("bitwise_and" | "bitwise_or" as op, (a, b)) if a.type is BOOL:
            neutral = TRUE if op == "bitwise_and" else FALSE
            for x, other in ((a, b), (b, a)):
                if isinstance(x, Const) or a == b:
                    return other if x == neutral else x
        case Apply("maximum" | "minimum" as op, args) if args[0].type is BOOL:
            return Apply("bitwise_or" if op == "maximum" else "bitwise_and", args)
    return None


def decide_by_range(exp: Apply | Cast, facts: Facts) -> Simpler:
    less = facts.ranges.less
    match exp:
        case Apply(op, (a, b)) if _is_integer(a):
            if op == "less" and (known := less(a, b)) is not None:
                return Const(known, BOOL)
            if op == "less_equal" and (known := less(b, a)) is not None:
                return Const(not known, BOOL)
            if op in ("equal", "not_equal") and (a == b or less(a, b) or less(b, a)):
                return Const((a == b) == (op == "equal"), BOOL)
            if op in ("minimum", "maximum"):
                for low, high in ((a, b), (b, a)):
                    if less(high, low) is False:
                        return low if op == "minimum" else high
    return None


def simplify_select(exp: Apply | Cast, facts: Facts) -> Simpler:
    match exp:
        case Apply("select", (condition, a, b)):
            if isinstance(condition, Const) or a == b:
                return b if condition == FALSE else a
            if a.type is BOOL and b in (FALSE, condition):
                return Apply("bitwise_and", (condition, a))
            if a.type is BOOL and a in (TRUE, condition):
                return Apply("bitwise_or", (condition, b))
            match facts.definitions.get(condition):
                case Apply("less" | "less_equal", compared) if _is_integer(a) and compared in ((a, b), (b, a)):
                    return Apply("minimum" if compared == (a, b) else "maximum", compared)
    return None


def undo_inverses(exp: Apply | Cast, facts: Facts) -> Simpler:
    match exp:
        case Cast(x, to) if x.type is to:
            return x
        case Cast(x, to) if to.kind in "iu" and _is_integer(x):
            match facts.definitions.get(x):
                case Cast(source) if _is_integer(source) and Range.of(element_of(x)).covers(facts.ranges[source]):
                    return Cast(source, to)
        case Apply(op, (x,)):
            match op, facts.definitions.get(x):
                case ("invert", Apply("invert", (inner,))) | ("negative", Apply("negative", (inner,))):
                    return inner
                case ("real", Apply("complex", (part, _))) | ("imag", Apply("complex", (_, part))):
                    return part
    return None


def _is_integer(x: Atom) -> bool:
    return element_of(x).kind in "iu"


RULES: tuple[Callable[[Apply | Cast, Facts], Simpler], ...] = (
    fold_constants,
    integer_identities,
    boolean_identities,
    decide_by_range,
    simplify_select,
    undo_inverses,
)
