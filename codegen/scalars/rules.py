"""What the tables of rules share."""

from collections.abc import Callable
from typing import TypeAlias

from soac.codegen.imp import Exp, op

Rule: TypeAlias = Callable[..., Exp]
"""Takes the `Code` to write to, and then the operands."""


def machine(name: str) -> Rule:
    """The rule for what one machine operation does exactly."""
    return lambda _, *xs: op(name, *xs)


ARITHMETIC: dict[str, Rule] = {
    # Python's operators would make index arithmetic of these, which must not overflow.
    **{name: machine(name) for name in ("add", "subtract", "multiply")},
    "negative": lambda _, x: -x,
    "equal": lambda _, a, b: a.eq(b),
    "not_equal": lambda _, a, b: a.ne(b),
    "less": lambda _, a, b: a < b,
    "less_equal": lambda _, a, b: a <= b,
}
