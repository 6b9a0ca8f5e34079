"""Algebraic rules. Each gives an atom or a simpler expression with exactly the same value, or `None`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from soac.compiler.ranges import Ranges
from soac.ir.folding import fold
from soac.ir.nodes import Apply, Cast, Exp
from soac.ir.spans import Span
from soac.ir.types import BOOL, FALSE, TRUE, Atom, element_of

Simpler: TypeAlias = Atom | Apply | Cast | None


@dataclass(frozen=True, slots=True)
class Facts:
    """What a rule may ask about its operands."""

    definitions: Mapping[Atom, Exp]
    ranges: Ranges


def fold_plain(exp: Apply | Cast, facts: Facts) -> Simpler:
    return fold(exp, facts.ranges)


def compare_with_bound(exp: Apply | Cast, facts: Facts) -> Simpler:
    match exp:
        case Apply("less" | "less_equal", (a, b)):
            if facts.ranges.below.get(a) == b:
                return TRUE
            if facts.ranges.below.get(b) == a:
                return FALSE
    return None


def boolean_extremes(exp: Apply | Cast, facts: Facts) -> Simpler:
    match exp:
        case Apply("maximum" | "minimum" as op, args) if args[0].type is BOOL:
            return Apply("bitwise_or" if op == "maximum" else "bitwise_and", args)
    return None


def simplify_select(exp: Apply | Cast, facts: Facts) -> Simpler:
    match exp:
        case Apply("select", (condition, a, b)):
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
        case Cast(x, to) if to.kind in "iu" and _is_integer(x):
            match facts.definitions.get(x):
                case Cast(source) if _is_integer(source) and facts.ranges[source].within(Span.of(element_of(x))):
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


RULES = (fold_plain, compare_with_bound, boolean_extremes, simplify_select, undo_inverses)
