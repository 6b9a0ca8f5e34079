"""What a function must give for one input, and which departures from that the documented meaning allows.

The `python` device says what is right, and is met exactly if it can be. Only where a device differs is the traced
program run again in other ways that are allowed. The difference passes if those move the same cell as far, and no
broken law is the reason why they do.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from types import FrameType

import numpy as np

from soac.combinators.calling import LOOPS
from soac.compiler import optimise
from soac.decorator import Jitted
from soac.devices import INTERP, PYTHON
from soac.executable import Executable
from soac.introspection import recipe_of, remade
from soac.ir.errors import SoacError
from soac.ir.interpreter import Machine
from soac.ir.nodes import Apply, Assert, Exp, If, Loop, Program
from soac.ir.ops import Values
from soac.ir.traverse import walk
from soac.launchers import interpreted
from soac.lowered import Lowered
from soac.testing.closeness import distance, is_float
from soac.testing.machines import Metered, Scrutinised, TooMuchWork, Undefined, Watched, is_suspect
from soac.testing.operators import Scrutiny, Watch, WatchedLoops, is_from
from soac.testing.outcomes import Outcome, difference, error_class
from soac.testing.rounding import Perturbed, may_vary

_TRIALS = 16
_MARGIN = 2
"""Both the device and the oracle may be off."""

_LOOSE = {
    *("argsort", "partition", "argpartition", "unique_values", "searchsorted", "interp", "empty", "empty_like"),
    *("erf", "erfc", "gamma", "lgamma", "hypot", "dist"),
}
"""The functions of NumPy and `math` whose results are partly open, or for which soac has an algorithm of its own."""
_LOOSE_MODULES = ("numpy.linalg", "numpy.fft")
_POWERS = ("is not a real number", "negative integer powers")


class Replay(Jitted):
    """A function on the `interp` device, run by a machine of the caller's choice."""

    def __init__(self, like: Jitted) -> None:
        function, signature, options = recipe_of(like)
        options["device"] = INTERP
        super().__init__(function, signature, **options)
        self.is_program = isinstance(function, Program)
        self._machine, self._optimised = Machine(), False
        self.exps: Sequence[Exp] = ()
        """All that is in the program that ran last."""

    def _load(self, device: str, lowered: Lowered) -> Executable:
        executable, exps = Executable(device, lowered), [stm.exp for stm in walk(lowered.traced.body.stms)]
        optimised = functools.cache(lambda: replace(lowered, traced=optimise(lowered.traced)))

        def launch(*args: object) -> Sequence[object]:
            self.exps = exps
            return interpreted(optimised() if self._optimised else lowered, lambda: self._machine, *args)

        executable.launch = launch
        return executable

    def by(self, machine: Machine, optimised: bool = False) -> Jitted:
        self._machine, self._optimised = machine, optimised
        return self


class Oracle:
    """For one function and one input."""

    def __init__(
        self, replay: Replay, reference: Callable[..., object] | None, args: Sequence[object], names: Sequence[str]
    ) -> None:
        self._replay, self._reference = replay, reference
        self._call = functools.partial(Outcome.of, args=args, names=names)
        self.watch = Watch()
        self._machine = Watched(self.watch) if replay.is_program else Metered()
        self._traced = self._call(replay.by(self._machine))
        self._plain = self.want = self._traced
        self.source = "reference" if reference else INTERP if replay.is_program else PYTHON
        if not (self.obstacle or replay.is_program or _is_pythons_limit(self._traced)):
            self._plain = self.want = self._run_plainly()
        if reference and not self.obstacle:
            self.want = self._call(reference)
        self._slack: dict[str, Values] = {}
        self._trials = self._perturbations()
        self._is_open = self._left_range = False

    @property
    def obstacle(self) -> str | None:
        """Why no device is to be given this input, if so."""
        if isinstance(self._traced.error, TooMuchWork) or isinstance(self._plain.error, MemoryError):
            return "too much work"
        return "out of bounds with no check" if isinstance(self._traced.error, Undefined) else None

    def _run_plainly(self) -> Outcome:
        token = LOOPS.set(functools.partial(WatchedLoops, self.watch))
        try:
            return self._call(remade(self._replay, device=PYTHON))
        finally:
            LOOPS.reset(token)

    def objection(self, function: Jitted, device: str) -> str | None:
        """How the function's outcome on a device is wrong, if it is."""
        got = self._call(function)
        if not difference(got, self.want, (device, self.source), {}):
            return None
        if not difference(got, self._traced, (device, INTERP), {}) and self._defers_to_interp:
            return None
        if (found := self._beyond_rounding(got, self.want, (device, self.source))) is None or self._excuses_error(got):
            return None
        if self._defers_to_interp:
            found = self._beyond_rounding(got, self._traced, (device, INTERP))
        return found

    def _beyond_rounding(self, got: Outcome, want: Outcome, sources: tuple[str, str]) -> str | None:
        while found := difference(got, want, sources, self._allowance(got, want)):
            if self._is_open and not _is_foreign(got):
                return self._broken_law
            if not next(self._trials, False):
                break
        return found or self._broken_law

    @functools.cached_property
    def _broken_law(self) -> str | None:
        """Regrouping moves the result of an operator that is not associative, which must not earn it any slack."""
        scrutiny = Scrutiny()
        if any(map(is_suspect, self._replay.exps)):
            self._call(self._replay.by(Scrutinised(scrutiny)))
        return scrutiny.broken

    def _allowance(self, got: Outcome, want: Outcome) -> dict[str, Values]:
        """The slack, and any amount where a value that is not a normal number proves nothing.

        That is so once a regrouped value has left the range of floats, and in a cell of which rounding leaves no digit.
        """
        slack = dict(self._slack)
        for path, allowed in self._slack.items():
            pair = [x.parts[path] for x in (got, want) if path in x.parts]
            shapes = {x.shape for x in pair} | {allowed.shape} - {()}
            if allowed.ndim and len(shapes) > 1:
                del slack[path]
            elif len(pair) == 2 and pair[0].shape == pair[1].shape and all(map(is_float, pair)):
                is_noise = (allowed > 0) & (allowed >= np.fmin(abs(pair[0]), abs(pair[1])))
                is_open = (self._left_range | is_noise) & (_is_extreme(pair[0]) | _is_extreme(pair[1]))
                slack[path] = np.where(is_open, np.inf, allowed) if np.isfinite(allowed).any() else allowed
        return slack

    def _perturbations(self) -> Iterator[bool]:
        """Each step makes one more run, and widens the slack by what that changes."""
        for trial in range(_TRIALS * any(map(may_vary, self._replay.exps))):
            machine = Perturbed(trial, everywhere=self._reference is not None)
            other = self._call(self._replay.by(machine))
            self._left_range |= machine.left_range
            self._is_open |= error_class(other) is not error_class(self._traced)
            for path in other.parts.keys() & self._traced.parts.keys():
                x, y = other.parts[path], self._traced.parts[path]
                moved = _MARGIN * distance(x, y) if x.shape == y.shape else np.array(np.inf)
                old = self._slack.get(path, moved)
                self._slack[path] = min(old, moved, key=np.ndim) if old.ndim != moved.ndim else np.maximum(old, moved)
            yield True

    def _excuses_error(self, got: Outcome) -> bool:
        """Of several errors any may be raised, and one in a value that nothing uses may go unraised."""
        if not (self.want.error and self._plain.error):
            return False
        if got.error:
            checks = {x.failure.error for x in self._replay.exps if isinstance(x, Assert)}
            return type(got.error).__name__ in checks and error_class(self.want) is error_class(self._plain)
        return not self._call(self._replay.by(Metered(), optimised=True)).error

    @functools.cached_property
    def _defers_to_interp(self) -> bool:
        """Whether plain Python cannot show soac's documented result here, and the traced program has to."""
        if self._reference:
            return False
        return self._machine.casts_differ or self._hides_a_type() or self._calls_a_loose_function()

    def _hides_a_type(self) -> bool:
        """A value has one type whichever branch made it, but Python sees only the branch that it takes."""
        choices = ("select", "maximum", "minimum")
        if not any(isinstance(x, If | Loop) or (isinstance(x, Apply) and x.op in choices) for x in self._replay.exps):
            return False
        pairs = [
            (x.dtype, self._traced.parts[path].dtype)
            for path, x in self._plain.parts.items()
            if path in self._traced.parts
        ]
        return any(x != y and (x in (np.int64, np.float64, np.complex128) or np.can_cast(x, y)) for x, y in pairs)

    def _calls_a_loose_function(self) -> bool:
        calls: list[bool] = []

        def profile(frame: FrameType, event: str, builtin: object) -> None:
            if event == "c_call" and not is_from(frame, "numpy", "soac"):
                calls.append(getattr(builtin, "__name__", None) in _LOOSE)
            elif event == "call" and is_from(frame, "numpy") and not is_from(frame.f_back, "numpy", "soac"):
                calls.append(frame.f_code.co_name in _LOOSE or frame.f_globals["__name__"].startswith(_LOOSE_MODULES))

        before = sys.getprofile()
        sys.setprofile(profile)
        try:
            self._call(remade(self._replay, device=PYTHON))
        finally:
            sys.setprofile(before)
        return any(calls)


def _is_pythons_limit(outcome: Outcome) -> bool:
    """Python's own numbers would go on, to a longer integer or another type."""
    is_power = isinstance(outcome.error, ValueError) and any(words in str(outcome.error) for words in _POWERS)
    return is_power or isinstance(outcome.error, OverflowError)


def _is_foreign(outcome: Outcome) -> bool:
    """An error that no program raises, such as a device's report of a race."""
    return isinstance(outcome.error, SoacError)


def _is_extreme(x: Values) -> Values:
    return np.where(np.isfinite(x), abs(x) < np.finfo(x.dtype).tiny, True)
