"""Joins a trace's guards to its compiled program, as the one straight-line function that a warm call runs."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from soac import trees
from soac.caching import cpu_code, gpu_code
from soac.devices import CPU, INTERP, PYTHON, HostArray, home_of, requested, require_same_request, resolve
from soac.ir.frozen import frozen
from soac.ir.interpreter import run
from soac.ir.types import element_of, shape_of
from soac.lowered import Lowered
from soac.runtime import DeviceArray, open_device, synchronize
from soac.tracing.entry import Traced
from soac.tracing.guards import Guards
from soac.tracing.trace import Input

_DENSE = 0x101
"""In `array.flags.num`: aligned, and in C order."""

Launcher = Callable[..., Sequence[object]]
Entry = Callable[[tuple[object, ...], dict[str, object]], object]


@frozen
class Executable:
    """A program loaded on a device. Traces that give equal programs share one."""

    device: str
    lowered: Lowered
    launch: Launcher

    @staticmethod
    def load(device: str, lowered: Lowered) -> "Executable":
        if device == INTERP:
            return Executable(device, lowered, functools.partial(_interpret, lowered))
        if device == CPU:
            from soac.runtime.cpu.loader import load

            return Executable(device, lowered, load(*cpu_code(lowered)))
        return Executable(device, lowered, open_device(device).load(*gpu_code(lowered)))


def _interpret(lowered: Lowered, *args: object) -> Sequence[object]:
    values = [x.to_numpy() if isinstance(x, DeviceArray) else x for x in args]
    return [HostArray(np.asarray(x), INTERP) for x in run(lowered.traced, values)]


def _on_cpu(result: object) -> HostArray:
    return HostArray(np.asarray(result), CPU)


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
        require_same_request(guards)
    return resolve(fixed or requested())


def strided(traced: Traced, device: str | None) -> frozenset[int]:
    """The positions of the arrays that are not dense. A GPU gets a dense copy of NumPy's, but the CPU reads them."""
    pairs = enumerate(zip(traced.inputs, _values(traced), strict=True))
    if device == CPU:
        return frozenset(k for k, (x, value) in pairs if shape_of(x.var) and not _is_dense(traced.guards, x, value))
    return frozenset(k for k, (_, x) in pairs if isinstance(x, DeviceArray) and not (x.dense and x.shape))


def _in_numpy(x: Input, value: object) -> str:
    return f"{x.source}.values" if isinstance(value, HostArray) else x.source


def _is_dense(guards: Guards, x: Input, value: Any) -> bool:
    return x.constant or (
        value.dtype.isnative and guards.decide(f"{_in_numpy(x, value)}.flags.num & {_DENSE} == {_DENSE}")
    )


def _cpu_argument(guards: Guards, x: Input, value: Any, strided: bool) -> str:
    from soac.runtime.cpu.loader import readable

    if not isinstance(value, np.ndarray | HostArray):
        return x.source
    if not value.ndim:
        return f"{x.source}.item()"
    if x.constant:
        return guards.constant(np.array(value, element_of(x.var).dtype, order="C"))
    return f"{guards.constant(readable)}({_in_numpy(x, value)})" if strided else _in_numpy(x, value)


def _sent_argument(guards: Guards, x: Input, value: object, device: str) -> str:
    send = np.asarray if device == INTERP else open_device(device).send
    if x.constant:
        return guards.constant(send(np.asarray(value)))
    if isinstance(value, np.ndarray):
        return f"{guards.constant(send)}({x.source})" if value.ndim else f"{x.source}.item()"
    return x.source


def link(traced: Traced, executable: Executable) -> Entry:
    guards, values, device = traced.guards, _values(traced), executable.device
    args = [
        _cpu_argument(guards, x, value, position in executable.lowered.strided)
        if device == CPU
        else _sent_argument(guards, x, value, device)
        for position, (x, value) in enumerate(zip(traced.inputs, values, strict=True))
    ]
    # Arrays that the caller passed decide what kind comes back. Captured ones do only if there are none.
    arrays = [(x, v) for x, v in zip(traced.inputs, values, strict=True) if isinstance(v, np.ndarray | DeviceArray)]
    deciding = [value for x, value in arrays if not x.hidden] or [value for _, value in arrays]
    resident = any(isinstance(value, DeviceArray) for value in deciding)
    results = traced.program.body.results
    if device == CPU:
        forms = [f"{guards.constant(_on_cpu)}({{}})" if resident else "{}"] * len(results)
    else:
        forms = ["{}" if resident else "{}.to_numpy()" if shape_of(x) else "{}.to_numpy()[()]" for x in results]
    leaves = (form.format(f"results[{position}]") for position, form in enumerate(forms))
    # With no result to read, nothing else would bring a failed check to light.
    wait = [] if results or device == CPU else [f"{guards.constant(synchronize)}()"]
    launch = f"results = {guards.constant(executable.launch)}({', '.join(args)})"
    return guards.function([launch, *wait, f"return {_spell(traced.result, leaves, guards)}"])


def _spell(tree: object, results: Iterator[str], guards: Guards) -> str:
    """An expression that builds a tree around the results."""
    below = trees.children(tree)
    if below is None:
        return next(results) if tree is ... else guards.constant(tree)
    items = f"({''.join(_spell(child, results, guards) + ', ' for child in below)})"
    return items if type(tree) is tuple else f"{guards.constant(trees.rebuilt)}({guards.constant(tree)}, {items})"
