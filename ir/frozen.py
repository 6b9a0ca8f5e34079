"""`@frozen`, for the dataclasses that every process defines before its first call.

`@dataclass(frozen=True, slots=True)` compiles six methods for each class, which for soac's sixty took half as long as
importing NumPy. This means the same and compiles one.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, fields
from typing import Any, NoReturn, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True)
def frozen(cls: type[T]) -> type[T]:
    """Make a frozen dataclass with slots. A field may have a plain default, and the class methods of its own."""
    if any(isinstance(value, Field) for value in vars(cls).values()):
        raise TypeError(f"{cls.__name__} uses dataclasses.field, so it must be a plain dataclass")
    cls.__doc__ = cls.__doc__ or cls.__name__  # Else `dataclass` writes one, slowly.
    made: Any = dataclass(init=False, repr=False, eq=False, slots=True)(cls)
    names = [field.name for field in fields(made)]
    key = operator.attrgetter("__class__", *names)
    methods: dict[str, Callable[..., object]] = {
        "__init__": _initialiser(cls, fields(made)),
        "__eq__": lambda self, other: key(self) == key(other) if type(self) is type(other) else NotImplemented,
        "__hash__": lambda self: hash(key(self)),
        "__repr__": lambda self: f"{cls.__qualname__}({', '.join(f'{x}={getattr(self, x)!r}' for x in names)})",
        "__reduce__": lambda self: (type(self), tuple(getattr(self, name) for name in names)),
        "__setattr__": _refuse,
        "__delattr__": _refuse,
    }
    for name in methods.keys() - vars(cls).keys():
        setattr(made, name, methods[name])
    result: type[T] = made
    return result


def _initialiser(cls: type, members: Sequence[Field[object]]) -> Callable[..., None]:
    scope: dict[str, Any] = {"_set": object.__setattr__, "_defaults": {x.name: x.default for x in members}}
    params = "".join(f", {x.name}" + f"=_defaults[{x.name!r}]" * (x.default is not MISSING) for x in members)
    body = "".join(f"_set(self, {x.name!r}, {x.name}); " for x in members)
    last = "self.__post_init__()" if hasattr(cls, "__post_init__") else "pass"
    exec(f"def __init__(self{params}): {body}{last}", scope)
    initialise: Callable[..., None] = scope["__init__"]
    initialise.__qualname__ = f"{cls.__qualname__}.__init__"
    return initialise


def _refuse(self: object, name: str, value: object = None) -> NoReturn:
    raise FrozenInstanceError(f"cannot change the field {name!r}")
