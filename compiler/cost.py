"""A rough price for scalar code, in simple instructions."""

from collections.abc import Sequence

from soac.ir.nodes import Apply, Cast, Give, Index, Loop, Put, Soac, Stm
from soac.ir.traverse import walk
from soac.ir.types import element_of

_SIMPLE = {
    *("add", "subtract", "multiply", "negative", "absolute", "maximum", "minimum", "fmax", "fmin", "select"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"),
    *("equal", "not_equal", "less", "less_equal", "isnan", "isinf", "isfinite", "signbit", "real", "imag", "complex"),
}
_DEAR = 20


def cost(stms: Sequence[Stm]) -> int:
    return sum(map(_price, walk(stms)))


def _price(stm: Stm) -> int:
    match stm.exp:
        case Apply("absolute", (x,)) if element_of(x).kind == "c":
            return _DEAR
        case Apply(op):
            return 1 if op in _SIMPLE else _DEAR
        case Cast() | Index() | Give():
            return 1
        case Soac() | Loop() | Put():
            return _DEAR
    return 0
