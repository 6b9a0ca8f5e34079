"""The meaning of the IR's scalar operations, lowered once, to Imp's machine operations.

Operands are variables or literals, so a rule may use them freely. Results may be any expression.
"""

from collections.abc import Sequence

from soac.codegen.code import Code
from soac.codegen.imp import op, select
from soac.codegen.values import Value
from soac.ir.types import BOOL, Scalar

_COMPARISONS = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<="}


def lower_apply(code: Code, name: str, types: Sequence[Scalar], args: Sequence[Value]) -> Value:
    """An operation of `soac.ir.ops.OPS` on operands of the given types."""
    if name == "select":
        return tuple(select(args[0][0], a, b) for a, b in zip(args[1], args[2], strict=True))
    xs = [x for (x,) in args]
    if name in _COMPARISONS:
        return (op(_COMPARISONS[name], *xs, result=BOOL),)
    return (op(name.replace("bitwise", "bit"), *xs),)


def lower_cast(code: Code, source: Scalar, to: Scalar, value: Value) -> Value:
    """`soac.ir.ops.apply_cast`."""
    return (value[0].to(to),)
