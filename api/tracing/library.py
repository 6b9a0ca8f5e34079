"""Calls into Python's own library and NumPy. They cannot be traced, so they run only if they are known to be pure."""

import functools
import operator
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import NamedTuple

import numpy as np

from soac import trees
from soac.ir.errors import CompileError
from soac.tracing.branches import explore
from soac.tracing.captures import pin
from soac.tracing.locations import refusal
from soac.tracing.table import apply_rule, name_of
from soac.tracing.trace import current
from soac.tracing.tracer import Tracer
from soac.tracing.values import describe, holds_tracer, own


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TRACE_AWARE = ("soac.combinators", "soac.decorator", "soac.rules", "soac.signatures", "soac.tracing")
_NUMERIC_PACKAGES = _words("cmath math numpy")
_PURE_PACKAGES = _NUMERIC_PACKAGES | _words("functools itertools operator")
_PURE_CLASSES = (bool, bytes, complex, dict, float, frozenset, int, list, range, set, slice, str, tuple)
_PURE_FUNCTIONS = {
    "builtins": _words(
        "abs all any bin callable chr divmod enumerate filter format hex isinstance issubclass iter len map max min "
        "next oct ord pow reversed round sorted sum type zip"
    ),
    "collections": _words("_asdict _make _replace"),
    "typing": _words("cast"),
}
_IMPURE_IN_NUMPY = _words(
    "datetime64 dump fromfile fromregex genfromtxt geterr load loadtxt memmap open_memmap random save savetxt savez "
    "savez_compressed set_printoptions seterr tofile"
)
_MUTATORS = _words(
    "add append clear difference_update discard extend insert intersection_update pop popitem remove reverse "
    "setdefault sort symmetric_difference_update update __delitem__ __iadd__ __setitem__"
)
_UPDATES = _words("delitem iadd iand iconcat imul ior isub ixor setitem")

_BLIND = (operator.is_, operator.is_not, operator.eq, operator.ne, isinstance, callable, type, functools.partial)
"""Functions that look at no more of an object than its identity and its class."""

_FRESH = _words("add copy iter mul or_ sorted split")
"""Functions whose result, like that of a class, is never an object that was there before."""


class _Callee(NamedTuple):
    """Where a function is defined and, for a built-in method, on which class and object."""

    module: str
    name: str
    cls: type | None = None
    receiver: object = None

    @staticmethod
    def of(function: object) -> "_Callee":
        name, receiver = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        if isinstance(function, FunctionType):
            return _Callee(str(function.__globals__.get("__name__")), name)
        if isinstance(function, type):
            return _Callee(function.__module__.lstrip("_"), name, function)
        if receiver is None or isinstance(receiver, ModuleType):
            receiver, cls = None, getattr(function, "__objclass__", None)
        else:
            classes = (receiver if isinstance(receiver, type) else type(receiver)).__mro__
            cls = next((x for x in classes if name in vars(x)), classes[0])
        module = getattr(cls or function, "__module__", None) or type(function).__module__
        return _Callee(module.lstrip("_"), name, cls, receiver)

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    @property
    def is_pure(self) -> bool:
        if self.package == "numpy":
            return _IMPURE_IN_NUMPY.isdisjoint([*self.module.split("."), self.name])
        is_plain = self.cls is not None and (self.cls in _PURE_CLASSES or issubclass(self.cls, BaseException))
        return is_plain or self.package in _PURE_PACKAGES or self.name in _PURE_FUNCTIONS.get(self.module, ())


def is_library(function: object) -> bool:
    """Whether something callable belongs to Python, NumPy or soac, rather than to the user."""
    package = _Callee.of(function).package
    if package in sys.stdlib_module_names and isinstance(function, FunctionType):
        # A file of the user's may have the name of one of Python's modules.
        return function.__code__.co_filename.startswith((sysconfig.get_path("stdlib"), "<frozen"))
    return package in sys.stdlib_module_names or package in ("numpy", "soac")


def writable(value: object) -> object:
    """An object that is about to be changed, if it may be."""
    trace = current()
    if isinstance(value, Tracer) or id(value) in trace.scope.owned:
        return value
    what = f"changing this {type(value).__name__}"
    if any(id(value) in scope.owned for scope in trace.scopes):
        where = "a branch on a run-time value" if trace.scope.kind == "branch" else "an operator"
        raise refusal(f"{what} inside {where} is not supported", "build a new value and assign or return that")
    raise refusal(f"{what} is not supported, since others may see it", "build a new value and return that")


def unreadable(value: object) -> CompileError:
    help = "read its attributes or items, or convert it to an array, tuple, list or dict first"
    return refusal(f"an outside {describe(value)} cannot be used here, since a change to it would go unnoticed", help)


def call_library(
    function: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    routed: Callable[[object], Callable[..., object]],
) -> object:
    """Run a function at compile time. It gets `routed` versions of the functions that it may call back."""
    pin(function)
    callee, values = _Callee.of(function), [*args, *kwargs.values()]
    if callee.module.startswith(_TRACE_AWARE):
        return function(*args, **kwargs)
    if not callee.is_pure:
        help = 'call it outside and pass in the result; to debug, run on the device "python"'
        raise refusal(f"{name_of(function)} cannot be compiled: it may have effects, or vary from call to call", help)
    if callee.package in _NUMERIC_PACKAGES and holds_tracer(values):
        return apply_rule(function, args, kwargs)
    for value in trees.leaves([callee.receiver, *values]):
        pin(value)
    for value in () if function in _BLIND else _read_by(callee, values):
        if id(value) in current().origins and not callable(value):
            raise unreadable(value)

    def passed(x: object, keyword: str = "") -> object:
        calls_back = keyword == "key" or (callee.receiver is None and function not in _BLIND)
        is_dtype = isinstance(x, type) and callee.name not in ("filter", "map") and keyword != "key"
        return routed(x) if calls_back and callable(x) and not is_dtype else x

    def run() -> object:
        for changed in () if function in _BLIND else _changed_by(callee, values):
            writable(changed)
        return function(*map(passed, args), **{key: passed(x, key) for key, x in kwargs.items()})

    result = explore(run)
    if isinstance(result, np.ndarray):
        result.flags.writeable = False
    elif (isinstance(function, type) and function is not type) or callee.name in _FRESH:
        own(result)
    return result


def _read_by(callee: _Callee, values: Sequence[object]) -> Sequence[object]:
    """The operands whose contents a function may depend on. A container only holds or compares what it is given."""
    if isinstance(callee.receiver, list | dict | tuple) and callee.name not in ("extend", "update"):
        return [callee.receiver]
    return values[:1] if callee.name == "contains" else [callee.receiver, *values]


def _changed_by(callee: _Callee, values: Sequence[object]) -> Iterator[object]:
    yield from (x for x in values if isinstance(x, Iterator))
    if callee.name in (_UPDATES if callee.module == "operator" else _MUTATORS if callee.cls else ()):
        target = values[0] if callee.receiver is None else callee.receiver
        if isinstance(target, list | dict | set):
            yield target
