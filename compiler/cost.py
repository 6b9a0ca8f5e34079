"""A rough price for code, in simple instructions."""

from collections.abc import Sequence

from soac.ir.nodes import Apply, Cast, Give, Index, Loop, Map, Put, Soac, Stm
from soac.ir.traverse import walk
from soac.ir.types import Const, element_of

_SIMPLE = {
    *("add", "subtract", "multiply", "negative", "absolute", "maximum", "minimum", "fmax", "fmin", "select"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"),
    *("equal", "not_equal", "less", "less_equal", "isnan", "isinf", "isfinite", "signbit", "real", "imag", "complex"),
}
_DEAR = 20


def cost(stms: Sequence[Stm]) -> int:
    """A body counts once, however often it runs."""
    return sum(map(_price, walk(stms)))


def is_cheap(stms: Sequence[Stm]) -> bool:
    """Whether this is scalar code that costs less than one division or elementary function."""
    return cost(stms) < _DEAR


def is_worth_keeping(stm: Stm) -> bool:
    """Whether a statement holds a loop or a combinator whose results are better stored than computed again."""
    return any(
        not is_cheap(inner.exp.body.body.stms) if isinstance(inner.exp, Map) else isinstance(inner.exp, Soac | Loop)
        for inner in walk([stm])
    )


def _price(stm: Stm) -> int:
    match stm.exp:
        case Apply("absolute", (x,)) if element_of(x).kind == "c":
            return _DEAR
        case Apply("floor_divide" | "remainder", (x, Const(by))) if element_of(x).kind in "iu" and by > 0:
            return 1 if by.bit_count() == 1 else _DEAR
        case Apply(op):
            return 1 if op in _SIMPLE else _DEAR
        case Cast() | Index() | Give():
            return 1
        case Soac() | Loop() | Put():
            return _DEAR
    return 0
