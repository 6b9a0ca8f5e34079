"""NumPy's elementwise functions. NumPy itself is asked which types each one computes in."""

import functools
from collections.abc import Sequence

import numpy as np

from soac.ir.spans import Span
from soac.ir.types import BOOL, F64, I64, Const, Scalar, const
from soac.rules import composed
from soac.rules.shapes import elementwise
from soac.tracing.locations import located, refusal
from soac.tracing.table import rule
from soac.tracing.trace import current
from soac.tracing.tracer import ScalarTracer, Tracer
from soac.tracing.values import as_tracer, cast, describe, element_type

COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def apply_ufunc(ufunc: np.ufunc, *inputs: object) -> Tracer | tuple[Tracer, ...]:
    if len(inputs) > ufunc.nin:
        raise refusal(f"np.{ufunc.__name__} is not supported with an output array", "assign its result instead")
    if len(inputs) < ufunc.nin:
        raise located(TypeError, f"np.{ufunc.__name__} takes {ufunc.nin} operands, not {len(inputs)}")
    operands = list(map(as_tracer, inputs))
    if ufunc in COMPARISONS and all(x.element.kind in "iu" for x in operands):
        operands = _comparable(operands)
    elif all(x.weak for x in operands):
        operands = [cast(x, x.element) for x in operands]
    typed = [cast(x, type) for x, type in zip(operands, _loop_types(ufunc, operands), strict=False)]
    results = elementwise(functools.partial(composed.compute, ufunc.__name__), typed)
    return results[0] if ufunc.nout == 1 else tuple(results)


def _loop_types(ufunc: np.ufunc, operands: Sequence[Tracer]) -> list[Scalar]:
    dtypes = [x.python_type if x.weak and x.element is not BOOL else x.dtype for x in operands]
    try:
        return list(map(element_type, ufunc.resolve_dtypes((*dtypes, *[None] * ufunc.nout))))
    except TypeError as error:
        found = " and ".join(map(describe, operands))
        raise located(TypeError, f"np.{ufunc.__name__} cannot take {found}", str(error)) from None


def _comparable(operands: Sequence[Tracer]) -> list[Tracer]:
    """A Python integer is compared exactly, even where it does not fit the other operand's type."""

    def strong(x: Tracer, other: Tracer) -> Tracer:
        if not x.weak:
            return x
        span = current().spans[atom := x.read(())]
        for type in (other.element, I64, Scalar.U64):
            if span.within(Span.of(type)):
                return cast(x, type)
        assert isinstance(atom, Const)
        return ScalarTracer(const(np.inf if atom.value > 0 else -np.inf, F64))

    a, b = operands
    return [strong(a, b), strong(b, a)]


for _name in composed.NAMES:
    if isinstance(_ufunc := getattr(np, _name, None), np.ufunc):
        rule(_ufunc)(functools.partial(apply_ufunc, _ufunc))
