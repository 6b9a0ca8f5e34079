"""How the IR's scalars are held in Imp: a complex number as two fields, a float16 as its bits."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TypeAlias

import numpy as np

from soac.codegen.imp import Exp, Lit, lit
from soac.ir.types import F16, U16, Const, Scalar

Value: TypeAlias = tuple[Exp, ...]
"""The fields of one scalar of the IR, or of several in a row."""


def fields(*types: Scalar) -> tuple[Scalar, ...]:
    """The machine types that hold scalars of these types."""
    return tuple(field for t in types for field in ((U16,) if t is F16 else (t.component,) * (1 + (t.kind == "c"))))


def constant(x: Const) -> Value:
    if x.type is F16:
        return (lit(int(np.float16(x.value).view(np.uint16)), U16),)
    if x.type.kind == "c":
        return Lit(x.value.real, x.type.component), Lit(x.value.imag, x.type.component)
    return (Lit(x.value, x.type),)


def split(flat: Iterable[Exp], types: Sequence[Scalar]) -> list[Value]:
    """Deal a row of fields out among scalars of these types."""
    rest = iter(flat)
    return [tuple(islice(rest, len(fields(t)))) for t in types]
