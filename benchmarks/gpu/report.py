"""A GPU's results as Markdown, and its speed targets as verdicts."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from benchmarks.measure import Row
from benchmarks.peers import CUB, CUPY, JAX, SOAC, TORCH_COMPILE, TORCH_EAGER, Column, Roll
from benchmarks.report import Verdict, document, failures, show, size_name, table, versions, why_no_time
from soac.runtime.driver import Facts

COLUMNS = (SOAC, CUB, CUPY, TORCH_COMPILE, TORCH_EAGER, JAX)
TARGET_SIZE = 2**28
SHARE_OF_COPY = 0.90
WARM_CALL_MICROSECONDS = 10
_HELD_AGAINST = {"softmax": (TORCH_COMPILE, JAX), "k-means": (TORCH_COMPILE, JAX)}


@dataclass(frozen=True, slots=True)
class Results:
    facts: Facts
    size: int
    roll: Roll
    rows: list[Row] = field(default_factory=list)


def verdicts(row: Row) -> Iterator[Verdict]:
    """Hold a row against each target that applies to it."""
    kind, ours = row.workload.kind, row.best(SOAC)
    if kind == "call":
        target, micros = f"at most {WARM_CALL_MICROSECONDS} us", ours.seconds * 1e6 if ours else None
        yield Verdict.of(target, micros, "{:.1f} us", lambda x: x <= WARM_CALL_MICROSECONDS)
    if kind in ("map", "reduce", "scan"):
        target = f"{SHARE_OF_COPY:.0%} of a copy's rate"
        yield Verdict.of(target, row.share_of_copy, "{:.1%}", lambda x: x >= SHARE_OF_COPY)
    against_cub = (CUB,) if row.workload.cub and kind not in ("map", "call") else ()
    for column in _HELD_AGAINST.get(row.workload.name, against_cub):
        yield Verdict.of(f"level with {column.title}", row.ratio(column), "{:.2f}x", lambda x: round(x, 2) >= 1)


def _cell(row: Row, column: Column, roll: Roll) -> str:
    if not (timing := row.best(column)):
        return why_no_time(row, column, roll)
    text, ratio = f"{timing.seconds * 1e6:,.1f} ±{timing.spread / 2:.0%}", row.ratio(column)
    return text if column == SOAC else f"{text} ({f'{ratio:.2f}x, ' if ratio else ''}{timing.form})"


def _rates(row: Row) -> list[str]:
    if row.workload.kind in ("call", "nest") or row.copy_rate is None:
        return ["-", "-"]
    return [f"{row.copy_rate / 1e9:,.1f}", show(row.share_of_copy, "{:.1%}")]


def _judge(row: Row, verdict: Verdict, results: Results) -> str:
    if results.facts.virtual:
        return "not judged: no GPU"
    if results.size != TARGET_SIZE and row.workload.kind != "call":
        return "not judged: other size"
    return verdict.word(SOAC in row.errors)


def render(results: Results) -> str:
    """The whole report."""
    roll, rows = results.roll, results.rows
    title = f"# Speed on the {results.facts.model}, at {size_name(results.size)} elements"
    if results.facts.virtual:
        title += "\n\n**A rehearsal: no figure here is a GPU's.** soac ran on the virtual GPU and its peers on the CPU."
    times = table(
        ["workload", *(column.title for column in roll.columns), "copy, GB/s", "soac / copy"],
        ([row.workload.name, *(_cell(row, column, roll) for column in roll.columns), *_rates(row)] for row in rows),
    )
    targets = table(
        ["workload", "target", "measured", "verdict"],
        ([row.workload.name, v.target, v.measured, _judge(row, v, results)] for row in rows for v in verdicts(row)),
    )
    legend = "Median microseconds per call. In brackets: that time over soac's, and the library's quickest form."
    return document([title, versions(roll), legend, times, "## Targets", targets, *failures(roll, rows, "## Failures")])
