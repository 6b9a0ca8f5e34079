"""The figures on Dask as sections of Markdown, and what they suggest for a large cluster."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

from benchmarks.cluster.measure import CHUNKS, ELEMENT, HELD_COUNTS, TRAFFIC_COUNTS, Figures
from benchmarks.report import table

WORKERS = 2
NODES, CORES, CHUNK_BYTES, CHUNKS_PER_CORE = 100, 16, 128 << 20, 10


def sections(processor: str, figures: Sequence[Figures], rows: int) -> Iterator[str]:
    mib = rows * ELEMENT / 2**20
    yield f"Measured on {processor}, with Dask {version('dask')} on {WORKERS} worker processes of one thread."
    yield "### Beside Dask's own operations"
    yield (
        f"The workers hold {CHUNKS} chunks of {mib:g} MiB of float64s. The time is the median, from the call until the "
        "result lies on the workers. The forms take turns, after each has been checked against NumPy."
    )
    yield table(["program", "soac, ms", "Dask's best, ms", "its form", "ratio", "target"], map(_speed, figures))
    yield "### Memory, tasks and traffic"
    yield (
        "Memory is the most that a worker's resident set grows, in chunks, while data are made, used and dropped. "
        f"Tasks, and KiB from worker to worker, are for chunks of {mib / 4:g} MiB that the workers hold."
    )
    few, many = (" / ".join(map(str, counts)) for counts in (HELD_COUNTS, TRAFFIC_COUNTS))
    header = ["program", f"memory at {few} chunks", f"tasks at {many}", f"KiB moved at {many}"]
    yield table(header, map(_growth, figures))
    yield f"### A model of {NODES} nodes"
    yield (
        f"**This is arithmetic on the figures above, and no such cluster has run.** It takes {NODES} nodes of {CORES} "
        f"cores, each core as fast as here, and {CHUNKS_PER_CORE} chunks of {CHUNK_BYTES >> 20} MiB for each core. One "
        "scheduler handles every task, at the cost that one has here on tiny chunks. The network is left out. A call "
        "takes about the longer of the two times."
    )
    yield table(["program", "tasks", "ms for a task", "scheduler, s", "cores, s"], (_model(x, rows) for x in figures))


def _speed(x: Figures) -> list[str]:
    best = min(x.program.in_dask, key=x.seconds.__getitem__)
    ratio, target = x.seconds[best] / x.seconds["soac"], x.program.target
    verdict = "-" if target is None else f"{target:g}: {'met' if ratio >= target else '**missed**'}"
    return [x.program.name, *(f"{x.seconds[form] * 1e3:.0f}" for form in ("soac", best)), best, f"{ratio:.2f}", verdict]


def _growth(x: Figures) -> list[str]:
    return [
        x.program.name,
        " / ".join(f"{held:z.1f}" for held in x.held) or "-",
        " / ".join(str(run.tasks) for run in x.traffic),
        " / ".join(f"{run.nbytes / 1024:,.0f}" for run in x.traffic),
    ]


def _model(x: Figures, rows: int) -> list[str]:
    tasks = round(x.traffic[-1].tasks / TRAFFIC_COUNTS[-1] * NODES * CORES * CHUNKS_PER_CORE, -2)
    core_rate = CHUNKS * rows * ELEMENT / x.seconds["soac"] / WORKERS
    seconds = tasks * x.seconds_per_task, CHUNKS_PER_CORE * CHUNK_BYTES / core_rate
    return [x.program.name, f"{tasks:,.0f}", f"{x.seconds_per_task * 1e3:.1f}", *(f"{each:.1f}" for each in seconds)]
