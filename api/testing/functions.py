"""`check`."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from hypothesis.strategies import SearchStrategy, just

from soac import devices as known
from soac import trees
from soac.decorator import Jitted, jit
from soac.introspection import device_of, parameters_of, remade
from soac.ir.errors import Location
from soac.ir.nodes import Program
from soac.signatures import Signature
from soac.testing.arguments import awkward_inputs, inputs, large_inputs, noisy_inputs
from soac.testing.oracle import Oracle, Replay
from soac.testing.pasting import Paste, shown
from soac.testing.search import count_of, smallest
from soac.testing.trimming import trimmed

_SMALL = 70
_LARGE_INPUTS = 0.3
"""Their share of all inputs."""
_SMALL_TIME, _LARGE_TIME, _NOISY_TIME = 0.4, 0.3, 0.3


@dataclass(slots=True)
class Report:
    """What a check has done so far."""

    devices: Sequence[str]
    compared: int = 0
    """Inputs whose results were compared."""
    raised: int = 0
    """Inputs on which the oracle raised, and so had each device to."""
    skipped: Counter[str] = field(default_factory=Counter)
    """Inputs that no device was given, by the reason."""
    operators: set[Location | None] = field(default_factory=set)
    """The combinators whose laws were tried."""
    failed: int = 0

    @property
    def inputs(self) -> int:
        return self.compared + self.raised + self.skipped.total() + self.failed

    def __str__(self) -> str:
        parts = [f"{self.compared} input{'s' * (self.compared != 1)} compared on {' and '.join(self.devices)}"]
        parts += [f"{self.raised} raised as they must"] * bool(self.raised)
        parts += [f"{count} skipped ({reason})" for reason, count in self.skipped.items()]
        parts += [f"the laws of {len(self.operators)} operator{'s' * (len(self.operators) > 1)} tried"] * bool(
            self.operators
        )
        return ", ".join(parts)


def check(
    f: Callable[..., Any] | Program,
    signature_or_strategy: str | SearchStrategy[Any] | None = None,
    *,
    devices: str | Sequence[str] | None = None,
    reference: Callable[..., object] | None = None,
    examples: int | None = None,
    seed: int | None = None,
    seconds: float | None = None,
    progress: Callable[[Report], None] | None = None,
) -> Report:
    """Raise `AssertionError` if `f` differs from plain Python on a generated input, or an operator in it breaks a law.

    signature_or_strategy: the types of the arguments, or a Hypothesis strategy of their tuple. By default, `f`'s own.
    devices: where to run `f`. By default, where a call of it would run; `interp` stands in for `python`.
    reference: a function to compare with, in place of the `python` device.
    examples, seed: how many inputs to draw, and from which seed. By default, as Hypothesis's settings say.
    seconds: when to stop drawing. Shrinking has a limit of its own, which is no longer.
    progress: is called after each input.
    """
    __tracebackhide__ = True
    function = f if isinstance(f, Jitted) else jit(f)
    source = _source(function, signature_or_strategy)
    judge = _Judge(function, _devices(function, devices, reference), reference, progress)
    for strategy, count, limit in _rounds(source, count_of(examples), math.inf if seconds is None else seconds):
        if count and (found := smallest(strategy, judge, count, seed, limit)):
            args, fault = trimmed(source.params, *found, judge) if isinstance(source, Signature) else found
            raise AssertionError(f"{fault}\n\n{judge.describe(args)}\n\n{judge.test(args)}")
    if not judge.report.compared:
        example = f"\nThe last call {judge.last_error}" if judge.last_error else ""
        help = "help: give a strategy of arguments that the function accepts"
        raise AssertionError(f"nothing was checked: {judge.report}{example}\n{help}")
    return judge.report


def _source(function: Jitted, given: str | SearchStrategy[Any] | None) -> Signature | SearchStrategy[Any]:
    source = parameters_of(function).signature if given is None else given
    if not isinstance(source, str | Signature | SearchStrategy):
        found = f"not {given!r}" if given is not None else "since the function states no signature"
        raise TypeError(f'check needs the types of the arguments, as in "f32[n], i64", or a strategy, {found}')
    return Signature.parse(source) if isinstance(source, str) else source


def _rounds(
    source: Signature | SearchStrategy[Any], total: int, seconds: float
) -> Iterator[tuple[SearchStrategy[Any], int, float]]:
    """Strategies, with their shares of the inputs and of the time. Those that shrink best come first."""
    if isinstance(source, SearchStrategy):
        yield source.map(lambda x: x if type(x) is tuple else (x,)), total, seconds
        return
    awkward = awkward_inputs(source)[: total // 5]
    noisy, large = noisy_inputs(source)[: total // 5 - len(awkward)], math.floor(_LARGE_INPUTS * total)
    yield inputs(source, max_cells=_SMALL), total - len(awkward) - len(noisy) - large, _SMALL_TIME * seconds
    yield from ((just(args), 1, 0) for args in awkward)
    yield large_inputs(source), large, _LARGE_TIME * seconds
    deadline = time.monotonic() + _NOISY_TIME * seconds
    for args in noisy:
        yield just(args), 1, 0
        if deadline < time.monotonic():
            return


def _devices(function: Jitted, given: str | Sequence[str] | None, reference: object) -> list[str]:
    if given is None:
        name = device_of(function)
        return [known.INTERP if name == known.PYTHON and not reference else name]
    names = list(dict.fromkeys(map(known.resolve, [given] if isinstance(given, str) else given)))
    if not (names := [name for name in names if reference or name != known.PYTHON]):
        raise ValueError("there is no device to compare with the python device, which is the oracle")
    return names


class _Judge:
    def __init__(
        self,
        function: Jitted,
        devices: Sequence[str],
        reference: Callable[..., object] | None,
        progress: Callable[[Report], None] | None,
    ) -> None:
        self._function, self._reference, self._progress = function, reference, progress
        self._replay, self._placed = Replay(function), {name: remade(function, device=name) for name in devices}
        self._parameters = parameters_of(function)
        self.report = Report(devices)
        self.last_error = ""

    def _names(self, args: Sequence[object]) -> list[str]:
        names = self._parameters.names(len(args))
        return [name if names.count(name) == 1 else f"{name}{k}" for k, name in enumerate(names)]

    def __call__(self, args: Sequence[object]) -> str | None:
        oracle, report = Oracle(self._replay, self._reference, args, self._names(args)), self.report
        report.operators |= oracle.watch.checked
        fault = oracle.watch.broken
        for name, function in self._placed.items():
            fault = fault or (None if oracle.obstacle else oracle.objection(function, name))
        if fault:
            report.failed += 1
        elif oracle.obstacle:
            report.skipped[oracle.obstacle] += 1
        elif oracle.want.error:
            report.raised, self.last_error = report.raised + 1, str(oracle.want)
        else:
            report.compared += 1
        if self._progress:
            self._progress(report)
        return fault

    def describe(self, args: Sequence[object]) -> str:
        lines = (f"    {name} = {shown(x)}{_dtype(x)}" for name, x in zip(self._names(args), args, strict=True))
        return "\n".join(["The smallest failing input:", *lines])

    def test(self, args: Sequence[object]) -> str:
        paste = Paste()
        words = [paste.spell(self._function), "st.just(args)", f"devices={list(self._placed)}"]
        words += [f"reference={paste.spell(self._reference, 'reference')}"] if self._reference else []
        return paste.test(self._parameters.owner, f"args = {paste.spell(args)}", f"check({', '.join(words)})")


def _dtype(x: object) -> str:
    dtypes = [leaf.dtype.name for leaf in trees.leaves(x) if hasattr(leaf, "dtype")]
    return f" ({', '.join(dtypes)})" * bool(dtypes)
