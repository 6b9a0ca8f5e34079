"""Whose code a call runs: the user's, which is traced, or a library's, which must be known to be pure."""

import inspect
import sys
from types import FunctionType, ModuleType
from typing import NamedTuple

import numpy as np


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


NUMERIC_PACKAGES = words("cmath math numpy")
_PURE_PACKAGES = NUMERIC_PACKAGES | words("functools itertools operator")
_PURE_CLASSES = (bool, bytes, complex, dict, float, frozenset, int, list, range, set, slice, str, tuple)
_PURE_FUNCTIONS = {
    "builtins": words(
        "abs all any bin callable chr divmod enumerate filter format hex isinstance issubclass iter len map max min "
        "next oct ord pow reversed round sorted sum type zip"
    ),
    "collections": words("_asdict _make _replace"),
    "typing": words("cast"),
}
_IMPURE_IN_NUMPY = words(
    "datetime64 dump fromfile fromregex genfromtxt geterr load loadtxt memmap open_memmap random save savetxt savez "
    "savez_compressed set_printoptions seterr tofile"
)


class Callee(NamedTuple):
    """Where a function is defined and, for a built-in method, on which class and object."""

    module: str
    name: str
    cls: type | None = None
    receiver: object = None

    @staticmethod
    def of(function: object) -> "Callee":
        name, receiver = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        if isinstance(function, FunctionType):
            return Callee(str(function.__globals__.get("__name__")), name)
        if isinstance(function, type):
            return Callee(function.__module__.lstrip("_"), name, function)
        if receiver is None or isinstance(receiver, ModuleType):
            receiver, cls = None, getattr(function, "__objclass__", None)
        else:
            classes = (receiver if isinstance(receiver, type) else type(receiver)).__mro__
            cls = next((x for x in classes if name in vars(x)), classes[0])
        module = getattr(cls or function, "__module__", None) or type(function).__module__
        return Callee(module.lstrip("_"), name, cls, receiver)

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
    package = Callee.of(function).package
    if package in sys.stdlib_module_names and isinstance(function, FunctionType):
        import sysconfig

        # A file of the user's may have the name of one of Python's modules.
        return function.__code__.co_filename.startswith((sysconfig.get_path("stdlib"), "<frozen"))
    return package in sys.stdlib_module_names or package in ("numpy", "soac")


def wraps_users_code(function: object) -> bool:
    """Whether a library's function or ufunc is a shell around a function of the user's, which it would run unseen."""
    if isinstance(function, np.ufunc):
        return all("O" in loop for loop in function.types)
    return callable(function) and not isinstance(function, type) and not is_library(inspect.unwrap(function))


def users_method(value: object, name: str) -> FunctionType | None:
    """A special method that is written in the user's Python."""
    method = inspect.getattr_static(type(value), name, None)
    return method if isinstance(method, FunctionType) and not is_library(method) else None
