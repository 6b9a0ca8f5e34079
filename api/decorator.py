"""`soac.jit`, and the function object that it makes."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

import soac.rules  # noqa: F401 (importing it fills the table of rules)
from soac import dispatch, trees
from soac.devices import INTERP, PYTHON, home_of, requested, resolve
from soac.dispatch import Entry, Executable
from soac.ir.errors import CompileError, Location
from soac.ir.nodes import Program
from soac.ir.typecheck import typecheck
from soac.lowered import Lowered, Pass
from soac.plain import RUNNING, run_plainly
from soac.runtime import open_device
from soac.signatures import Signature, as_function
from soac.tracing.calls import Inlinable, attribute, call
from soac.tracing.captures import capture
from soac.tracing.entry import Traced, trace_call
from soac.tracing.guards import MISS, Guards
from soac.tracing.trace import ACTIVE, Trace, current

if TYPE_CHECKING:
    from soac.codegen import Target

DEFAULT_ARCH = "sm_90"

MAX_TRACES = 64
"""How many traces a function keeps. A captured number that never stops changing must not use up the memory."""


class Options(TypedDict, total=False):
    device: str | None
    static_argnames: str | Iterable[str]
    deterministic: bool
    bounds_check: bool
    tuning: None
    target: Target | None
    passes: Sequence[Pass] | None


@dataclass(frozen=True, slots=True)
class _Specialisation:
    entry: Entry
    executable: Executable


class Jitted(Inlinable):
    """A function that is traced and compiled when it meets arguments, or captured values, of a new kind."""

    def __init__(
        self,
        function: Callable[..., Any] | Program,
        signature: str | None = None,
        *,
        device: str | None = None,
        static_argnames: str | Iterable[str] = (),
        deterministic: bool = False,
        bounds_check: bool = True,
        tuning: None = None,
        target: Target | None = None,
        passes: Sequence[Pass] | None = None,
    ) -> None:
        if tuning is not None:
            raise CompileError("tuning files are not supported in this version of soac", help="leave out tuning=")
        self._program = function if isinstance(function, Program) else None
        self._signature = None if signature is None else Signature.parse(signature)
        if isinstance(function, Program):
            typecheck(function)
            self._signature, function = self._signature or Signature(function.params), as_function(function)
        elif not callable(function):
            raise TypeError(f"soac.jit takes a function, a signature or a Program, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self.py_func: Callable[..., Any] = function
        self.compilations = 0
        self._device, self._target, self._passes = device, target, passes
        self._deterministic, self._bounds_check = deterministic, bounds_check
        self._parameters = _parameters_of(function)
        self._static = frozenset([static_argnames] if isinstance(static_argnames, str) else static_argnames)
        takes_any = any(x.kind is x.VAR_KEYWORD for x in self._parameters.parameters.values())
        if not takes_any and (unknown := sorted(self._static - set(self._parameters.parameters))):
            raise TypeError(f"static_argnames has {unknown[0]!r}, which is not a parameter of {self._name}")
        self._specialisations: tuple[_Specialisation, ...] = ()
        self._lock = threading.RLock()

    @property
    def _name(self) -> str:
        return getattr(self.py_func, "__name__", type(self.py_func).__name__)

    @property
    def signature(self) -> Signature | None:
        """The types of the arguments, if the decorator or the IR program fixes them."""
        return self._signature

    def __repr__(self) -> str:
        return f"<soac.jit of {self._name}>"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for specialisation in self._specialisations:
            if (result := specialisation.entry(args, kwargs)) is not MISS:
                return result
        return self._call_anew(args, kwargs)

    def _call_anew(self, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        if ACTIVE.get():
            return self.inline(args, kwargs)
        if RUNNING.get():
            return self._call_with(lambda f, /, *a, **k: f(*a, **k), self.py_func, args, kwargs)
        if resolve(home_of(trees.leaves((args, kwargs))) or self._device or requested()) == PYTHON:
            return run_plainly(lambda *a, **k: self._call_anew(a, k), args, kwargs)
        if (result := self._specialise(args, kwargs)(args, kwargs)) is MISS:
            message = f"a value that {self._name} reads from outside changes each time it is read"
            raise CompileError(message, self._location, "read it once, and pass it as an argument")
        return result

    def _call_with(
        self, caller: Callable[..., object], function: object, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        """Call the function, once the signature has had its say on the arguments that are not static."""
        if self._signature is None:
            return caller(function, *args, **kwargs)
        bound = self._parameters.bind(*args, **kwargs)
        dynamic = {name: value for name, value in bound.arguments.items() if name not in self._static}
        typed = trees.with_leaves(dynamic, self._signature.conform(trees.leaves(dynamic)))
        assert isinstance(typed, dict)
        bound.arguments.update(typed)
        return caller(function, *bound.args, **bound.kwargs)

    def inline(self, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        trace = current()
        outer, trace.bounds_check = trace.bounds_check, self._bounds_check
        trace.deterministic |= self._deterministic
        try:
            return self._call_with(call, attribute(self, "py_func"), args, kwargs)
        finally:
            trace.bounds_check = outer

    @property
    def _location(self) -> Location | None:
        code = getattr(inspect.unwrap(self.py_func), "__code__", None)
        is_users = code and not getattr(self.py_func, "__module__", "").startswith("soac.")
        return Location(code.co_filename, code.co_firstlineno) if code and is_users else None

    def _trace(self, args: tuple[object, ...], kwargs: dict[str, object], signature: Signature | None = None) -> Traced:
        """Trace on the arguments, followed by those that a signature stands for."""
        guards = Guards(args, kwargs)
        guards.require(f"len(args) == {len(args)} and {f'list(kwargs) == {list(kwargs)}' if kwargs else 'not kwargs'}")
        abstract = len(signature.params) if signature else 0
        names = self._positional_names(len(args) + abstract, kwargs)

        def argument(path: str, name: str) -> object:
            return capture(path, name, argument=True, static=name in self._static)

        def run() -> object:
            given = [argument(f"args[{k}]", name) for k, name in enumerate(names[: len(args)])]
            given += signature.parameters(names[len(args) :]) if signature else []
            order = [name for name in self._parameters.parameters if name in kwargs]
            named = {name: argument(f"kwargs[{name!r}]", name) for name in dict.fromkeys([*order, *kwargs])}
            function = capture(guards.constant(self.py_func), self._name)
            return self._call_with(call, function, given, {name: named[name] for name in kwargs})

        trace = Trace(guards, bounds_check=self._bounds_check, deterministic=self._deterministic)
        return trace_call(trace, run, self._name, self._location)

    def _positional_names(self, count: int, kwargs: Mapping[str, object]) -> list[str]:
        if self._program:
            return [*(x.name for x in self._program.params), *["x"] * count][:count]
        try:
            bound = self._parameters.bind(*range(count), **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self._name}(): {error}") from None
        given = [(name, value) for name, value in bound.items() if name not in kwargs and not isinstance(value, dict)]
        return [name for name, value in given for _ in (value if isinstance(value, tuple) else [value])]

    def _lowered(self, traced: Traced, arch: str) -> Lowered:
        return Lowered(
            traced.program, self._target or arch, dispatch.strided(traced), traced.deterministic, self._passes
        )

    def _specialise(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Entry:
        with self._lock:
            traced = self._trace(args, kwargs)
            device = dispatch.place(traced, self._device)
            device = INTERP if device == PYTHON else device
            lowered = self._lowered(traced, DEFAULT_ARCH if device == INTERP else open_device(device).arch)
            loaded = (x.executable for x in self._specialisations)
            executable = next((x for x in loaded if (x.device, x.lowered) == (device, lowered)), None)
            if executable is None:
                executable = Executable.load(device, lowered)
                self.compilations += 1
            entry = dispatch.link(traced, executable)
            self._specialisations = (_Specialisation(entry, executable), *self._specialisations[: MAX_TRACES - 1])
            return entry

    def lower(self, /, *args: Any, signature: str | None = None, arch: str | None = None, **kwargs: Any) -> Lowered:
        """Compile for these arguments, or for a signature, and run nothing. That needs no GPU."""
        if self._program and not (args or signature):
            return Lowered(
                self._program, self._target or arch or DEFAULT_ARCH, frozenset(), self._deterministic, self._passes
            )
        given = args or not self._static.issuperset(kwargs)
        abstract = Signature.parse(signature) if signature is not None else None if given else self._signature
        home = home_of(trees.leaves((args, kwargs)))
        arch = arch or (open_device(home).arch if home and home not in (PYTHON, INTERP) else DEFAULT_ARCH)
        return self._lowered(self._trace(args, kwargs, abstract), arch)


def _parameters_of(function: Callable[..., object]) -> inspect.Signature:
    try:
        return inspect.signature(function, follow_wrapped=True)
    except ValueError:
        return inspect.signature(lambda *x, **keywords: None)


@overload
def jit(
    function: Callable[..., Any] | Program, /, signature: str | None = None, **options: Unpack[Options]
) -> Jitted: ...
@overload
def jit(signature: str | None = None, **options: Unpack[Options]) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Any = None, /, signature: str | None = None, **options: Unpack[Options]) -> Any:
    """Compile a function, or an IR program. Use it as `@jit`, or as `@jit(signature, ...)` with options.

    signature: the types of the arguments, such as `"f32[n], f32[n,m], i64"`. With it, `lower()` needs no data.
    device: where to run, unless the arguments lie on a device already.
    static_argnames: arguments whose numbers are constants, so that each value has a compilation of its own.
    deterministic: give the same bits on every run, or refuse to compile.
    bounds_check: if false, an index out of bounds is undefined rather than an `IndexError`.
    target, passes (provisional): a `soac.codegen.Target` in place of the device's, and the optimiser's passes.
    """
    if function is None or isinstance(function, str):
        return functools.partial(Jitted, signature=function or signature, **options)
    return Jitted(function, signature, **options)
