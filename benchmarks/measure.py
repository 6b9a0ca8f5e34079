"""Checks each contender's answer to a problem, then times them all in turns."""

import functools
import statistics
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from benchmarks.peers import Contender
from benchmarks.workloads import Problem, Workload
from soac.runtime import Device

_BATCH_SECONDS = 0.005
_LONGEST_BATCH = 16
_WARM_CALLS = 500
_SECONDS_PER_FORM = 2.0
_FEWEST_SAMPLES = 3


@dataclass(frozen=True, slots=True)
class Timing:
    """The median time of a call, and the gap between the quartiles as a share of it."""

    form: str
    seconds: float
    spread: float


@dataclass(slots=True)
class Row:
    """One workload's results: each library's quickest right form, and what went wrong with any other."""

    workload: Workload
    least_bytes: int
    copy_rate: float = 0.0
    best: dict[str, Timing] = field(default_factory=dict)
    errors: dict[str, list[str]] = field(default_factory=dict)

    @contextmanager
    def attempt(self, library: str, form: str) -> Iterator[None]:
        """One library's trouble must not cost the others' figures."""
        try:
            yield
        except Exception as error:
            traceback.print_exception(error, limit=-2, chain=False)
            self.errors.setdefault(library, []).append(f"{form}: {summary(error)}")


@dataclass(slots=True)
class _Entrant:
    library: str
    form: str
    call: Callable[[], object]
    wait: Callable[[object], None]
    stream: int | None
    samples: list[float] = field(default_factory=list)

    def run(self, calls: int) -> object:
        call, result = self.call, None
        for _ in range(calls):
            result = call()
        return result

    def on_host(self, calls: int) -> float:
        """Seconds per call by the host's clock, up to the end of the last."""
        start = time.perf_counter()
        self.wait(self.run(calls))
        return (time.perf_counter() - start) / calls

    def on_device(self, device: Device, calls: int) -> float:
        """Seconds per call between two events.

        A call ahead of the first event keeps the device busy while the rest are enqueued. Where a library hides its
        stream, the events go on an idle one, around the calls and the wait for them.
        """
        driver = device.lane.driver
        stream = device.lane.stream if self.stream is None else self.stream
        if self.stream is not None:
            self.call()
        start = driver.record(stream)
        result = self.run(calls)
        if self.stream is None:
            self.wait(result)
        end = driver.record(stream)
        seconds = driver.elapsed(start, end)
        driver.destroy(start)
        driver.destroy(end)
        return seconds / calls

    def timing(self) -> Timing:
        low, median, high = statistics.quantiles(self.samples, method="inclusive")
        return Timing(self.form, median, (high - low) / median)


def summary(error: Exception) -> str:
    """An exception in one short line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:200]


def _qualify(row: Row, problem: Problem, library: str, peer: Contender) -> Iterator[_Entrant]:
    """The forms that give the right answer. The second call is the one checked, as it is like those that are timed."""
    with row.attempt(library, "setting up"):
        inputs = [peer.put(values) for values in problem.inputs]
        for name, form in peer.forms(problem).items():
            with row.attempt(library, name):
                entrant = _Entrant(library, name, functools.partial(form, *inputs), peer.wait, peer.stream)
                problem.check(peer.get(entrant.run(2)))
                yield entrant


def measure(device: Device, problem: Problem, peers: Mapping[str, Contender], rounds: int) -> Row:
    """Time every right form, and a copy of the first input, once in each round."""
    row, lane = Row(problem.workload, problem.least_bytes), device.lane
    source = device.send(problem.inputs[0])
    dest = lane.pool.allocate(source.nbytes)
    move = functools.partial(lane.copy, dest.address, source.address, source.nbytes)
    copy = _Entrant("copy", "copy", move, lambda _: lane.synchronize(), int(lane.stream))
    entrants = [copy, *(entrant for name, peer in peers.items() for entrant in _qualify(row, problem, name, peer))]
    for _ in range(rounds):
        survivors = []
        for entrant in entrants:
            with row.attempt(entrant.library, entrant.form):
                _sample(device, problem, entrant)
                survivors.append(entrant)
        entrants = survivors
    row.copy_rate = 2 * source.nbytes / copy.timing().seconds
    for entrant in entrants:
        timing = entrant.timing()
        if timing.seconds <= row.best.get(entrant.library, timing).seconds:
            row.best[entrant.library] = timing
    return row


def _sample(device: Device, problem: Problem, entrant: _Entrant) -> None:
    """Add a sample, unless this form is so slow that it has had its share of the time."""
    if len(entrant.samples) >= _FEWEST_SAMPLES and 3 * sum(entrant.samples) > _SECONDS_PER_FORM:
        return
    estimate = entrant.on_host(1)
    if problem.workload.kind == "call":
        entrant.samples.append(entrant.on_host(_WARM_CALLS))
    else:
        entrant.samples.append(entrant.on_device(device, min(_LONGEST_BATCH, 1 + int(_BATCH_SECONDS / estimate))))
