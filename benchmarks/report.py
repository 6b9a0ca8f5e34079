"""The results as Markdown, and the speed targets as verdicts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.measure import Row
from benchmarks.peers import NAMES
from soac.runtime.driver import Facts

TARGET_SIZE = 2**28
SHARE_OF_COPY = 0.90
WARM_CALL_MICROSECONDS = 10


@dataclass(frozen=True, slots=True)
class Setting:
    """Where and how the figures were made. Each library asked for has a version, or a reason why it is absent."""

    facts: Facts
    size: int
    versions: Mapping[str, str]
    absent: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Verdict:
    """One target of one workload. `met` is `None` if a figure is missing."""

    target: str
    measured: str = "-"
    met: bool | None = None


def share_of_copy(row: Row) -> float:
    """The rate at which soac moves the least bytes, over the rate of a device copy."""
    return row.least_bytes / row.best["soac"].seconds / row.copy_rate


def verdicts(row: Row) -> Iterator[Verdict]:
    """Hold a row against each target for its kind."""
    kind, ours, cub = row.workload.kind, row.best.get("soac"), row.best.get("cub")
    if kind == "call":
        target = f"at most {WARM_CALL_MICROSECONDS} us"
        micros = ours.seconds * 1e6 if ours else 0
        yield Verdict(target, f"{micros:.1f} us", micros <= WARM_CALL_MICROSECONDS) if ours else Verdict(target)
    if kind in ("map", "reduce", "scan"):
        target = f"{SHARE_OF_COPY:.0%} of a copy's rate"
        share = share_of_copy(row) if ours else 0
        yield Verdict(target, f"{share:.1%}", share >= SHARE_OF_COPY) if ours else Verdict(target)
    if kind in ("reduce", "scan", "histogram"):
        ratio = round(cub.seconds / ours.seconds, 2) if ours and cub else None
        yield Verdict("level with CUB") if ratio is None else Verdict("level with CUB", f"{ratio:.2f}x", ratio >= 1)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def _cell(row: Row, library: str, setting: Setting) -> str:
    if timing := row.best.get(library):
        text, ours = f"{timing.seconds * 1e6:,.1f} ±{timing.spread / 2:.0%}", row.best.get("soac")
        if library == "soac":
            return text
        return f"{text} ({f'{timing.seconds / ours.seconds:.2f}x, ' if ours else ''}{timing.form})"
    return "absent" if library in setting.absent else "failed" if library in row.errors else "no such call"


def _rates(row: Row) -> list[str]:
    if row.workload.kind == "call" or "soac" not in row.best:
        return ["-", "-"]
    return [f"{row.copy_rate / 1e9:,.1f}", f"{share_of_copy(row):.1%}"]


def _judge(row: Row, verdict: Verdict, setting: Setting) -> str:
    if setting.facts.virtual:
        return "not judged: no GPU"
    if setting.size != TARGET_SIZE and row.workload.kind != "call":
        return "not judged: other size"
    if verdict.met is None and "soac" not in row.errors:
        return "not measured"
    return "met" if verdict.met else "**missed**"


def render(setting: Setting, rows: Sequence[Row]) -> str:
    """The whole report."""
    libraries = [name for name in NAMES if name in setting.versions or name in setting.absent]
    title = f"# Speed on the {setting.facts.model}, at 2^{setting.size.bit_length() - 1} elements"
    if setting.facts.virtual:
        title += "\n\n**A rehearsal: no figure here is a GPU's.** soac ran on the virtual GPU and its peers on the CPU."
    times = _table(
        ["workload", *(NAMES[name] for name in libraries), "copy, GB/s", "soac / copy"],
        ([row.workload.name, *(_cell(row, name, setting) for name in libraries), *_rates(row)] for row in rows),
    )
    targets = _table(
        ["workload", "target", "measured", "verdict"],
        ([row.workload.name, v.target, v.measured, _judge(row, v, setting)] for row in rows for v in verdicts(row)),
    )
    troubles = [f"- {NAMES[name]} is absent: {reason}" for name, reason in setting.absent.items()] + [
        f"- {row.workload.name}, {NAMES.get(name, name)}, {error}"
        for row in rows
        for name, errors in row.errors.items()
        for error in errors
    ]
    sections = [
        title,
        "Versions: " + ", ".join(f"{NAMES[name]} {version}" for name, version in setting.versions.items()) + ".",
        "Median microseconds per call. In brackets: that time over soac's, and the library's quickest form.",
        times,
        "## Targets",
        targets,
        *(["## Failures", "\n".join(troubles)] if troubles else []),
    ]
    return "\n\n".join(sections) + "\n"
