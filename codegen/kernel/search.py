"""Binary search, by one thread."""

from collections.abc import Callable

from soac.codegen.code import Code
from soac.codegen.imp import Exp, select


def first_where_not(code: Code, holds: Callable[[Exp], Exp], begin: Exp, end: Exp) -> Exp:
    """Where in a range a condition stops holding, or its end. It must not hold again further on."""
    low, high = code.variable(begin, "low"), code.variable(end, "high")
    with code.loop():
        code.break_if(low >= high)
        middle = code.let((low + high) // 2, "middle")
        before = code.let(holds(middle), "before")
        code.set_all((low, high), (select(before, middle + 1, low), select(before, high, middle)))
    return code.let(low, "found")
