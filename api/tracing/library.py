"""Calls into Python's own library and NumPy. They cannot be traced, so they run only if they are known to be pure."""

import functools
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType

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

_OURS = ("soac.combinators", "soac.decorator", "soac.rules", "soac.signatures", "soac.tracing")
_PURE_MODULES = {"cmath", "functools", "itertools", "math", "numpy", "operator"}
_PURE_CLASSES = (bool, bytes, complex, dict, float, frozenset, int, list, range, set, slice, str, tuple)
_PURE_NAMES = set(
    ["abs", "all", "any", "bin", "callable", "chr", "divmod", "enumerate", "filter", "format", "hex", "isinstance", "issubclass", "iter", "len", "map", "max", "min", "next", "oct", "ord", "pow", "reversed", "round", "sorted", "sum", "type", "zip", "collections._asdict", "collections._make", "collections._replace", "dataclasses.replace", "typing.cast"]
)
_IMPURE_IN_NUMPY = (
    "random",
    "load",
    "save",
    "from",
    "genfromtxt",
    "memmap",
    "set",
    "get",
    "tofile",
    "dump",
    "datetime",
)
_MUTATORS = set(
    ["add", "append", "clear", "difference_update", "discard", "extend", "insert", "intersection_update", "pop", "popitem", "remove", "reverse", "setdefault", "sort", "symmetric_difference_update", "update", "__delitem__", "__iadd__", "__setitem__"]
)
_UPDATES = [getattr(operator, f"i{name}") for name in ("add", "and", "mul", "or", "sub", "xor")]
_BLIND = (operator.is_, operator.is_not, operator.eq, operator.ne, isinstance, callable, type, functools.partial)
"""Functions that look at no more of an object than its identity and its class."""

_FRESH = (sorted, iter, operator.add, operator.mul, operator.or_)


def _receiver(function: object) -> object:
    """The object of a built-in method."""
    owner = getattr(function, "__self__", None)
    return None if isinstance(owner, ModuleType) else owner


def _module_of(function: object) -> str:
    if isinstance(function, FunctionType):
        return str(dict.get(function.__globals__, "__name__"))
    owner = _receiver(function)
    owner = getattr(function, "__objclass__", function) if owner is None else owner
    return str(getattr(owner, "__module__", None) or type(owner).__module__).lstrip("_")


def is_library(function: object) -> bool:
    """Whether something callable belongs to Python, NumPy or soac, rather than to the user."""
    return (package := _module_of(function).partition(".")[0]) in sys.stdlib_module_names or package in (
        "numpy",
        "soac",
    )


def _is_pure(function: object) -> bool:
    module, name, owner = _module_of(function), name_of(function), _receiver(function)
    if module.startswith("numpy") and function is not np.fromiter:
        return not any(part.startswith(_IMPURE_IN_NUMPY) for part in (*module.split("."), name.rpartition(".")[2]))
    if isinstance(function, type) and issubclass(function, BaseException):
        return True
    owner = getattr(function, "__objclass__", function) if owner is None else owner
    is_plain = isinstance(owner, _PURE_CLASSES) or owner in _PURE_CLASSES
    return (
        is_plain
        or module in _PURE_MODULES
        or name in _PURE_NAMES
        or f"{module}.{name.rpartition('.')[2]}" in _PURE_NAMES
    )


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


def _is_opaque(value: object) -> bool:
    return id(value) in current().origins and not callable(value)


def call_library(
    function: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    routed: Callable[[object], Callable[..., object]],
) -> object:
    """Run a function at compile time. It gets `routed` versions of the functions among its arguments."""
    pin(function)
    module, owner, values = _module_of(function), _receiver(function), [*args, *kwargs.values()]
    if module.startswith(_OURS):
        return function(*args, **kwargs)
    if not _is_pure(function):
        help = 'call it outside and pass in the result; to debug, run on the device "python"'
        raise refusal(f"{name_of(function)} cannot be compiled, and may have effects or vary from call to call", help)
    if holds_tracer(values) and module.startswith(("numpy", "math", "cmath")) and function is not functools.partial:
        return apply_rule(function, args, kwargs)
    _guard_operands(function, owner, values)

    def pass_on(x: object) -> object:
        calls_back = owner is None and function not in _BLIND and not module.startswith("numpy")
        is_function = isinstance(x, FunctionType | BuiltinFunctionType | MethodType | functools.partial)
        return (
            routed(x)
            if (callable(x)
            and not isinstance(x, type)
            and (calls_back or x is kwargs.get("key")))
            or (is_function and module.startswith("numpy"))
            else x
        )

    def run() -> object:
        for changed in _changed_by(function, owner, values):
            writable(changed)
        return function(*map(pass_on, args), **{key: pass_on(x) for key, x in kwargs.items()})

    result = explore(run)
    if isinstance(result, np.ndarray):
        result.flags.writeable = False
    elif isinstance(function, type) or function in _FRESH or getattr(function, "__name__", None) == "copy":
        own(result)
    return result


def _guard_operands(function: object, owner: object, values: Sequence[object]) -> None:
    for value in trees.leaves([owner, *values]):
        pin(value)
    if function not in _BLIND:
        stores = isinstance(owner, list | dict) and getattr(function, "__name__", None) not in ("extend", "update")
        for value in [owner] if stores else [owner, *values[: 1 if function is operator.contains else None]]:
            if _is_opaque(value):
                raise unreadable(value)


def _changed_by(function: object, owner: object, values: Sequence[object]) -> Iterator[object]:
    if function not in _BLIND:
        yield from (x for x in values if isinstance(x, Iterator))
    if owner is None and isinstance(getattr(function, "__objclass__", None), type):
        owner = values[0]
    if isinstance(owner, list | dict | set) and getattr(function, "__name__", None) in _MUTATORS:
        yield owner
    if function in (operator.setitem, operator.delitem) or (
        function in _UPDATES and isinstance(values[0], list | dict | set)
    ):
        yield values[0]
