"""Time on a GPU, between events."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.measure import COPY, Entrant
from benchmarks.problem import Problem
from soac.runtime import Device

_BATCH_SECONDS = 0.005
_LONGEST_BATCH = 16
_WARM_CALLS = 500


@dataclass(frozen=True, slots=True)
class EventClock:
    device: Device

    def sample(self, entrant: Entrant, problem: Problem) -> float:
        estimate = entrant.on_host(1)
        if problem.workload.kind == "call":
            return entrant.on_host(_WARM_CALLS)
        return self._between_events(entrant, min(_LONGEST_BATCH, 1 + int(_BATCH_SECONDS / estimate)))

    def copies(self, problem: Problem) -> tuple[int, Sequence[Entrant]]:
        """The driver's copy of the first input."""
        lane, source = self.device.lane, self.device.send(problem.inputs[0])
        dest = lane.pool.allocate(source.nbytes)

        def copy() -> None:
            lane.copy(dest.address, source.address, source.nbytes)

        return 2 * source.nbytes, [Entrant(COPY, "copy", copy, lambda _: lane.synchronize(), int(lane.stream))]

    def _between_events(self, entrant: Entrant, calls: int) -> float:
        """A call ahead of the first event keeps the device busy while the rest are enqueued.

        Where a library hides its stream, the events go on an idle one, around the calls and the wait for them.
        """
        driver = self.device.lane.driver
        stream = self.device.lane.stream if entrant.stream is None else entrant.stream
        if entrant.stream is not None:
            entrant.call()
        start = driver.record(stream)
        result = entrant.run(calls)
        if entrant.stream is None:
            entrant.wait(result)
        end = driver.record(stream)
        seconds = driver.elapsed(start, end)
        driver.destroy(start)
        driver.destroy(end)
        return seconds / calls
