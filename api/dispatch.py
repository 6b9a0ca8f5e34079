"""Joins a trace's guards to its compiled program, as the one straight-line function that a warm call runs."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from soac import trees
from soac.caching import gpu_code
from soac.devices import INTERP, PYTHON, HostArray, home_of, requested, resolve
from soac.ir.interpreter import run
from soac.ir.types import shape_of
from soac.lowered import Lowered
from soac.runtime import DeviceArray, open_device, synchronize
from soac.tracing.entry import Traced
from soac.tracing.guards import Guards

Launcher = Callable[..., Sequence[object]]
Entry = Callable[[tuple[object, ...], dict[str, object]], object]


@dataclass(frozen=True, slots=True)
class Executable:
    """A program loaded on a device. Traces that give equal programs share one."""

    device: str
    lowered: Lowered
    launch: Launcher

    @staticmethod
    def load(device: str, lowered: Lowered) -> "Executable":
        if device == INTERP:
            return Executable(device, lowered, functools.partial(_interpret, lowered))
        return Executable(device, lowered, open_device(device).load(*gpu_code(lowered)))


def _interpret(lowered: Lowered, *args: object) -> Sequence[object]:
    values = [x.to_numpy() if isinstance(x, DeviceArray) else x for x in args]
    return [HostArray(np.asarray(x), INTERP) for x in run(lowered.traced, values)]


def _values(traced: Traced) -> list[object]:
    return [traced.guards.evaluate(x.source) if x.source else None for x in traced.inputs]


def place(traced: Traced, fixed: str | None) -> str:
    """The device of a call, with the guards that keep it so. `fixed` is the decorator's."""
    guards, values = traced.guards, _values(traced)
    for x, value in zip(traced.inputs, values, strict=True):
        if isinstance(value, DeviceArray):
            same_device = f"{x.source}.device == {value.device!r}"
            guards.require(
                same_device if isinstance(value, HostArray) else f"{x.source}.home is {guards.constant(value.home)}"
            )
            guards.decide(f"{x.source}.dense")
    if home := home_of(values):
        return INTERP if home == PYTHON else home
    if not fixed:
        guards.require(f"{guards.constant(requested)}() == {requested()!r}")
    return resolve(fixed or requested())


def strided(traced: Traced) -> frozenset[int]:
    values = enumerate(_values(traced))
    return frozenset(k for k, x in values if isinstance(x, DeviceArray) and not (x.dense and x.shape))


def link(traced: Traced, executable: Executable) -> Entry:
    guards, values = traced.guards, _values(traced)
    send = np.asarray if executable.device == INTERP else open_device(executable.device).send
    args = []
    for x, value in zip(traced.inputs, values, strict=True):
        if x.constant:
            args.append(guards.constant(send(np.asarray(value))))
        elif isinstance(value, np.ndarray):
            args.append(f"{guards.constant(send)}({x.source})" if value.ndim else f"{x.source}.item()")
        else:
            args.append(x.source)
    # Arrays that the caller passed decide what kind comes back. Captured ones do only if there are none.
    arrays = [(x, v) for x, v in zip(traced.inputs, values, strict=True) if isinstance(v, np.ndarray | DeviceArray)]
    deciding = [value for x, value in arrays if not x.hidden] or [value for _, value in arrays]
    resident = any(isinstance(value, DeviceArray) for value in deciding)
    results = traced.program.body.results
    fetch = ["" if resident else ".to_numpy()" if shape_of(x) else ".to_numpy()[()]" for x in results]
    leaves = itertools.starmap("results[{}]{}".format, enumerate(fetch))
    # With no result to read, nothing else would bring a failed check to light.
    wait = [] if results else [f"{guards.constant(synchronize)}()"]
    launch = f"results = {guards.constant(executable.launch)}({', '.join(args)})"
    return guards.function([launch, *wait, f"return {_spell(traced.result, leaves, guards)}"])


def _spell(tree: object, results: Iterator[str], guards: Guards) -> str:
    """An expression that builds a tree around the results."""
    below = trees.children(tree)
    if below is None:
        return next(results) if tree is ... else guards.constant(tree)
    items = f"({''.join(_spell(child, results, guards) + ', ' for child in below)})"
    return items if type(tree) is tuple else f"{guards.constant(trees.rebuilt)}({guards.constant(tree)}, {items})"
