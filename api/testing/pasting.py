"""Values as Python's text: short for reading, and whole for a test that can be pasted."""

import ast
import builtins
import dis
import functools
import itertools
import keyword
import math
import re
import sys
from collections import namedtuple
from collections.abc import Container, Mapping
from pathlib import Path
from types import FunctionType, ModuleType

import numpy as np
from hypothesis import strategies

from soac import trees
from soac.decorator import Jitted
from soac.introspection import recipe_of
from soac.ir.nodes import Program
from soac.ir.ops import Values
from soac.tracing.source import Definition, definition_of, nested_code

HEADING = "A test to paste:"

_LONGEST_PERIOD = 16


def shown(tree: object) -> str:
    return trees.outline(tree, _shown_leaf)


def _shown_leaf(x: object) -> str:
    if isinstance(x, np.ndarray) and x.ndim:
        text = np.array2string(x, 10_000, separator=", ", threshold=24, formatter={"all": str})
        return " ".join(text.split()) + f" of shape {x.shape}" * (x.size > 24 or (x.ndim > 1 and not x.size))
    return str(x) if isinstance(x, np.generic | np.ndarray) else repr(x)


class Paste:
    """Gathers the imports and definitions that a test needs."""

    def __init__(self) -> None:
        self._imports = dict.fromkeys(
            ["import numpy as np", "import soac.testing", "from hypothesis import strategies as st"]
        )
        self._definitions: list[str] = []
        self._assignments: list[str] = []
        """They follow the definitions, since a function may read a value that is made from it."""
        self._names = vars(builtins) | {"np": np, "soac": sys.modules["soac"], "st": strategies, "args": object()}
        self._copies: dict[FunctionType | type, str] = {}

    def test(self, name: str, *lines: str) -> str:
        """The last line is a call of something in `soac.testing`."""
        body = "".join(f"\n    {line}" for line in (*lines[:-1], f"soac.testing.{lines[-1]}"))
        title = self._claim(f"test_{name if name.isidentifier() else 'f'}", self)
        parts = ["\n".join(self._imports), *self._definitions, *self._assignments, f"def {title}():{body}"]
        return f"{HEADING}\n\n" + "\n\n".join(parts)

    def spell(self, x: object, hint: str = "f") -> str:
        """An expression for a value. One that has none is left as a name, with a comment that asks for it."""
        if (below := trees.children(x)) is not None:
            if hasattr(x, "_fields"):
                return f"{self.spell(type(x))}({', '.join(map(self.spell, below))})"
            return _bracketed(x, [self.spell(child) for child in below])
        if isinstance(x, frozenset):
            return self.spell(sorted(x))
        if isinstance(x, np.ndarray):
            return _array(x)
        if isinstance(x, np.generic):
            return f"np.{x.dtype.name}({_number(x)})"
        if isinstance(x, float | complex):
            return _number(x)
        if x is None or isinstance(x, int | str | bytes | range | slice):
            return repr(x)
        if isinstance(x, np.dtype):
            return f"np.dtype({x.name!r})"
        if isinstance(x, Program):
            return f'soac.ir.parse(r"""\n{x}""")'
        return self._imported(x) or self._defined(x, hint)

    def _claim(self, name: str, x: object, taken: Container[str] = ()) -> str:
        """All that is pasted shares one scope, so a name that means something else there gets a number."""
        numbered = (other for k in itertools.count(2) if (other := f"{name}_{k}") not in taken)
        return next(other for other in itertools.chain([name], numbered) if self._names.setdefault(other, x) is x)

    def _import(self, words: str, name: str, x: object) -> str:
        alias = self._claim(name.rpartition(".")[2], x)
        self._imports[f"{words} {name}" + f" as {alias}" * (alias != name)] = None
        return alias

    def _imported(self, x: object) -> str | None:
        if isinstance(x, ModuleType):
            return self._import("import", x.__name__, x)
        home = getattr(x, "__module__", None) or ("numpy" if isinstance(x, np.ufunc) else "")
        module = sys.modules.get("operator" if home == "_operator" else home)
        if not module or not (name := next((k for k, y in vars(module).items() if y is x and k.isidentifier()), None)):
            return None
        if module.__name__ in ("numpy", "builtins"):
            return "np." * (module is np) + name
        if (path := _import_path(module)) is None:
            return None
        return self._import(f"from {path} import", name, x)

    def _defined(self, x: object, hint: str) -> str:
        if isinstance(x, Jitted):
            function, signature, options = recipe_of(x)
            words = [self.spell(function, hint), *[repr(signature)] * (signature is not None)]
            return f"soac.jit({', '.join(words + [f'{k}={self.spell(value, k)}' for k, value in options.items()])})"
        if isinstance(x, functools.partial):
            words = [*map(self.spell, (x.func, *x.args)), *(f"{k}={self.spell(y)}" for k, y in x.keywords.items())]
            return f"{self.spell(functools)}.partial({', '.join(words)})"
        if isinstance(x, type) and (fields := getattr(x, "_fields", None)):
            if x not in self._copies:
                name = self._copies[x] = self._claim(x.__name__, x)
                self._definitions.append(f"{name} = {self.spell(namedtuple)}({x.__name__!r}, {list(fields)})")
            return self._copies[x]
        if isinstance(x, FunctionType) and (tree := definition_of(x.__code__)):
            return self._copied(x, tree)
        name = self._claim(hint, x)
        self._definitions.append(f"# Define `{name}` here: {x!r}")
        return name

    def _copied(self, function: FunctionType, tree: ast.FunctionDef | ast.Lambda) -> str:
        """The function's own text, with all that it reads from outside."""
        if function in self._copies:
            return self._copies[function]
        if isinstance(tree, ast.FunctionDef):
            tree.name = self._copies[function] = self._claim(tree.name, function)
            tree.decorator_list, tree.returns = [], None
        taken = set(re.findall(r"\w+", ast.unparse(tree)))
        _rename_in(tree, {name: self._bound(name, value, taken) for name, value in _read_by(function).items()})
        args, named = tree.args, function.__kwdefaults__ or {}
        args.defaults = list(map(self._parsed, function.__defaults__ or ()))
        args.kw_defaults = [self._parsed(named[x.arg]) if x.arg in named else None for x in args.kwonlyargs]
        if isinstance(tree, ast.Lambda):
            return ast.unparse(tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.arg):
                node.annotation = None
        self._definitions.append(ast.unparse(tree))
        return tree.name

    def _bound(self, name: str, x: object, taken: Container[str]) -> str:
        """The name that a value has in the test, once that defines it."""
        known = len(self._names)
        name = self._claim(name, x, taken)
        if len(self._names) > known and (text := self.spell(x, name)) != name:
            self._assignments.append(f"{name} = {text}")
        return name

    def _parsed(self, x: object) -> ast.expr:
        return ast.parse(self.spell(x), mode="eval").body


def _read_by(function: FunctionType) -> dict[str, object]:
    """Its globals and free variables."""
    code, cells = function.__code__, function.__closure__ or ()
    steps = (step for inner in nested_code(code) for step in dis.get_instructions(inner))
    read = [x.argval for x in steps if x.opname == "LOAD_GLOBAL" and x.argval.isidentifier()]
    outside = {name: function.__globals__[name] for name in read if name in function.__globals__}
    return outside | dict(zip(code.co_freevars, (cell.cell_contents for cell in cells), strict=True))


def _rename_in(node: ast.AST, names: Mapping[str, str]) -> None:
    """A local variable that hides one of the names is renamed too. A parameter stays, since a call may name it."""
    inner = names
    if isinstance(node, Definition):
        parameters = {x.arg for x in ast.iter_child_nodes(node.args) if isinstance(x, ast.arg)}
        inner = {old: new for old, new in names.items() if old not in parameters}
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Name):
            child.id = inner.get(child.id, child.id)
        elif isinstance(child, ast.FunctionDef):
            child.name = inner.get(child.name, child.name)
        _rename_in(child, names if isinstance(child, ast.arguments) else inner)


def _import_path(module: ModuleType) -> str | None:
    """The name by which a file beside the user's own can import a module. A script or a test is not to be run again."""
    if module.__name__ == "__main__" or not (file := getattr(module, "__file__", None)):
        return None
    path = Path(file).stem if module.__spec__ is None else module.__name__
    last = path.rpartition(".")[2]
    is_test = last.startswith("test_") or last.endswith("_test") or last == "conftest"
    return path if all(x.isidentifier() and not keyword.iskeyword(x) for x in path.split(".")) and not is_test else None


def _bracketed(node: object, items: list[str]) -> str:
    supply = iter(items)
    return trees.outline(trees.rebuilt(node, [None] * len(items)), lambda _: next(supply))


def _number(x: object) -> str:
    if isinstance(x, complex | np.complexfloating):
        return f"complex({_number(x.real)}, {_number(x.imag)})"
    if isinstance(x, float | np.floating) and not math.isfinite(x):
        return "np.nan" if math.isnan(x) else "np.inf" if x > 0 else "-np.inf"
    return str(x)


def _array(x: Values) -> str:
    """A large array that repeats itself is given by its period."""
    cells, dtype = x.ravel(), f"np.{x.dtype.name}"
    periods = range(1, min(_LONGEST_PERIOD, x.size // 4) + 1)
    period = next((k for k in periods if cells[k:].tobytes() == cells[:-k].tobytes()), None)
    flat = f"np.array([{', '.join(map(_number, cells[:period]))}], {dtype})"
    return f"np.resize({flat}, {x.shape})" if period else flat if x.ndim == 1 else f"{flat}.reshape({x.shape})"
