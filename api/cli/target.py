"""What a command works on: `prog.py:name`, `prog.py` or `prog.soac`."""

import inspect
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

import click

from soac.cli.values import InputError, decode
from soac.decorator import Jitted, jit
from soac.introspection import parameters_of, remade
from soac.ir.parser import parse
from soac.signatures import Signature
from soac.tuning.settings import Option


@dataclass(frozen=True, slots=True)
class Target:
    function: Jitted
    name: str
    """What its file calls it."""
    names: tuple[str, ...]
    """The parameters that can be given by position."""
    required: int
    """How many of them have no default."""
    variadic: bool = False

    @property
    def call(self) -> str:
        name = getattr(self.function, "__name__", "the function")
        return f"{name}({', '.join([*self.names, *['...'] * self.variadic])})"

    @property
    def signature(self) -> Signature | None:
        """The types of the arguments, if the decorator or the IR program fixes them."""
        return parameters_of(self.function).signature

    def check_count(self, count: int, what: str) -> None:
        if count < self.required or (count > len(self.names) and not self.variadic):
            raise InputError(f"{self.call} cannot take {count} {what}{'s' * (count != 1)}")

    def check_signature(self, sig: str | None) -> None:
        """The function's own may stand in for the option."""
        if sig is not None:
            self.check_count(len(Signature.parse(sig).params), "argument")
        elif self.required and self.signature is None:
            raise click.UsageError(
                f'give the types of the arguments of {self.call} with --sig, as in --sig "f32[n], i64"'
            )


def load_target(word: str, tuning: Option = None) -> Target:
    """`tuning`, if given, replaces the function's own."""
    if word.startswith("--"):  # Options that click does not know arrive here, so that an input may be -3.
        raise click.NoSuchOption(word)
    target = _loaded(word)
    return target if tuning is None else replace(target, function=remade(target.function, tuning=tuning))


def _loaded(word: str) -> Target:
    file, colon, name = word.rpartition(":")
    if not (colon and file.lower().endswith(".py")):
        file, name = word, ""
    path = Path(file)
    if (suffix := path.suffix.lower()) not in (".py", ".soac"):
        raise click.UsageError(f"the target must be prog.py, prog.py:name or prog.soac, not {word}")
    if not path.is_file():
        raise click.UsageError(f"there is no file {file}")
    if suffix == ".soac":
        program = parse(decode(path.read_bytes(), file), file)
        return Target(jit(program), program.name, tuple(x.name for x in program.params), len(program.params))
    module = _import(path)
    _check_not_emitted(module, file)
    function = _named(module, name := name or _only(module, file), file)
    try:
        params = list(inspect.signature(function.py_func).parameters.values())
    except ValueError:  # A ufunc or a builtin may not say.
        return Target(function, name, (), 0, variadic=True)
    positional = [x for x in params if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    required = sum(x.default is x.empty for x in positional)
    return Target(
        function, name, tuple(x.name for x in positional), required, any(x.kind is x.VAR_POSITIONAL for x in params)
    )


def _import(path: Path) -> ModuleType:
    """As Python would run the file, with its neighbours importable, but not as `__main__`."""
    name = "_target" if path.stem in sys.modules else path.stem
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path.resolve())
    sys.path.insert(0, str(path.resolve().parent))
    # From the source every time: cached bytecode can miss an edit made within the same second.
    exec(compile(_source(path), str(path), "exec", dont_inherit=True), vars(module))
    return module


def _source(path: Path) -> str:
    """A jitted function's text is read again by Python's rules, so a file that breaks them is refused here."""
    with suppress(SyntaxError, UnicodeDecodeError):
        if "\0" not in (source := decode_source(path.read_bytes())):
            return source
    raise InputError(f"{path}: this is not UTF-8 text, as Python needs it; save it as UTF-8")


def _check_not_emitted(module: ModuleType, file: str) -> None:
    loader = sys.modules.get("soac.modules.function")  # It is slow to import, and a compiled module has done so.
    stored = [x for x in vars(module).values() if loader and isinstance(x, loader.StoredFunction)]
    if any(x.__module__ == module.__name__ for x in stored):
        raise InputError(
            f"{file} is a compiled module, which is for Python to import; give the program that it came from"
        )


def _jitted(module: ModuleType) -> dict[str, Jitted]:
    return {name: value for name, value in vars(module).items() if isinstance(value, Jitted)}


def _named(module: ModuleType, name: str, file: str) -> Jitted:
    if not callable(function := getattr(module, name, None)):
        raise InputError(
            f"{file} has no function {name}; its jitted functions are: {', '.join(_jitted(module)) or 'none'}"
        )
    return function if isinstance(function, Jitted) else jit(function)


def _only(module: ModuleType, file: str) -> str:
    """A function that the file defines comes before any that it imports."""
    found = _jitted(module)
    found = {name: f for name, f in found.items() if f.__module__ == module.__name__} or found
    if not found:
        raise InputError(f"{file} has no jitted function; decorate one with @soac.jit, or name one as {file}:name")
    if len(set(found.values())) > 1:
        raise click.UsageError(
            f"{file} has several jitted functions; name one: {', '.join(f'{file}:{x}' for x in found)}"
        )
    return next(iter(found))
