"""Tracers: what a function is given in place of the values that it will have at run time."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from soac.ir.errors import CompileError
from soac.ir.types import BOOL, Atom, Const, Scalar, Var, element_of, shape_of
from soac.tracing.locations import here, lacks_source, located, needs_source, refusal
from soac.tracing.table import RULES, apply_rule
from soac.tracing.trace import ACTIVE, current

PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}

QUOTE = "\0"
"""Brackets the position of a run-time value in the text of an exception."""


def ambiguous() -> CompileError:
    return refusal("the truth value of an array is ambiguous", "use np.where, or reduce it with np.logical_or")


class Tracer:
    """A scalar or an array. Its operators and NumPy's functions find their meaning in the table of rules."""

    element: Scalar
    sizes: tuple[Atom, ...] = ()
    weak = False
    """Whether it stands for one of Python's own numbers, which take the type of the array that they meet."""

    def read(self, index: Sequence[Atom]) -> Atom:
        """The element at an index that is in bounds."""
        raise NotImplementedError

    @property
    def python_type(self) -> type:
        """The class of the value that it stands for."""
        return np.ndarray

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.dtype

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def shape(self) -> tuple[int | ScalarTracer, ...]:
        return tuple(size.value if isinstance(size, Const) else ScalarTracer(size, weak=True) for size in self.sizes)

    def __getattr__(self, name: str) -> object:
        if name.startswith("__") or not hasattr(self.python_type, name):
            raise AttributeError(f"{self.python_type.__name__!r} object has no attribute {name!r}")
        member = getattr(np.ndarray, name, None) or getattr(self.python_type, name)
        if inspect.isdatadescriptor(member):
            return apply_rule(member, (self,), {})
        return lambda *args, **kwargs: apply_rule(member, (self, *args), kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object) -> object:
        return apply_rule(ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs)

    def __array_function__(
        self, function: object, types: object, args: Sequence[object], kwargs: dict[str, object]
    ) -> object:
        return apply_rule(function, args, kwargs)

    def __getitem__(self, key: object) -> object:
        return apply_rule(operator.getitem, (self, key), {})

    def __setitem__(self, key: object, value: object) -> None:
        raise refusal("assigning to part of an array is not supported", "build a new one with np.where or soac.scatter")

    def __iter__(self) -> Iterator[object]:
        if not self.sizes:
            raise located(TypeError, "a scalar is not iterable")
        if not isinstance(length := self.sizes[0], Const):
            raise refusal("a loop over an array is not supported", "use soac.map, soac.reduce or soac.scan")
        return (self[i] for i in range(length.value))

    def __bool__(self) -> bool:
        trace = current()
        if self.sizes:
            raise ambiguous()
        if trace.scope.decide is None:
            self._refuse_as_constant()
        return trace.scope.decide(trace.cast(self.read(()), BOOL))

    def _refuse_as_constant(self, *args: object, **kwargs: object) -> NoReturn:
        if lacks_source():
            raise needs_source(here())
        message = "a value that is known only at run time is used where a constant is needed"
        raise refusal(message, "if it comes from an argument, name that in static_argnames")

    __index__ = __int__ = __float__ = __complex__ = __len__ = __array__ = _refuse_as_constant

    def __hash__(self) -> NoReturn:
        help = "put the values in a table array, and index that: table[key]"
        help += "; `in` works once the function is defined in a file or a notebook" * lacks_source()
        raise refusal("a value that is known only at run time cannot be a key of a dict or a set", help)

    def __format__(self, spec: str) -> str:
        if (quoted := current().quoted) is None or self.sizes or self.element.kind == "c":
            raise refusal("only a real scalar can be made text, and only within a raise or an assert statement")
        quoted.append(self.read(()))
        return f"{QUOTE}{len(quoted) - 1}{QUOTE}"

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        if ACTIVE.get():
            return format(self)
        return f"<run-time {self.dtype.name}{f' array of rank {self.ndim}' * bool(self.sizes)}>"


def _install(name: str, function: object, reflected: bool = False) -> None:
    def method(self: Tracer, *others: object) -> object:
        return RULES[function].meaning(*((*others, self) if reflected else (self, *others)))

    setattr(Tracer, f"__{name}__", method)


for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
):
    _install(_name, getattr(operator, f"__{_name}__"))
    _install(f"r{_name}", getattr(operator, f"__{_name}__"), reflected=True)
    _install(f"i{_name}", getattr(operator, f"__i{_name}__"))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
    _install(_name, getattr(operator, _name))


class ScalarTracer(Tracer):
    """A NumPy scalar or, if weak, a Python number. A weak constant may exceed its type until it is converted."""

    def __init__(self, atom: Atom, *, weak: bool = False) -> None:
        self.atom, self.element, self.weak = atom, element_of(atom), weak

    def read(self, index: Sequence[Atom]) -> Atom:
        return self.atom

    @property
    def python_type(self) -> type:
        return PYTHON_TYPES[self.element.kind] if self.weak else self.dtype.type


class Stored(Tracer):
    """An array with memory of its own. An update in place gives it a new `version`, which its views then read.

    The version of a 0-d array is a scalar, since the IR has no such arrays.
    """

    def __init__(self, version: Atom) -> None:
        self.version, self.element, self.sizes = version, element_of(version), shape_of(version)

    def read(self, index: Sequence[Atom]) -> Atom:
        return current().index(self.version, *index) if isinstance(self.version, Var) and index else self.version


class View(Tracer):
    """An array as a function of the index. It emits nothing until it is read, so it may live inside an operator."""

    def __init__(self, element: Scalar, sizes: Sequence[Atom], at: Callable[[Sequence[Atom]], Atom]) -> None:
        self.element, self.sizes, self._at = element, tuple(sizes), at

    def read(self, index: Sequence[Atom]) -> Atom:
        return self._at(index)
