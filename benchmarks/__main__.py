"""`python -m benchmarks`."""

import importlib
import os
import sys
import time
from pathlib import Path

import click

from benchmarks.measure import Row, measure, summary
from benchmarks.peers import NAMES, Contender
from benchmarks.report import Setting, render
from benchmarks.workloads import WORKLOADS, Problem
from soac.ir.errors import DeviceError
from soac.runtime import open_device


@click.command()
@click.option("--rehearse", is_flag=True, help="Run without a GPU: soac on the virtual one, and its peers on the CPU.")
@click.option("--size", type=click.IntRange(10, 30), help="Use 2^SIZE elements: 28, or 14 in a rehearsal.")
@click.option("--rounds", type=click.IntRange(3), help="Samples of each form: 21, or 3 in a rehearsal.")
@click.option("--only", "-w", type=click.Choice([w.name for w in WORKLOADS]), multiple=True, help="Just these.")
@click.option("--without", "-x", type=click.Choice(list(NAMES)[1:]), multiple=True, help="Leave out a peer.")
def main(rehearse: bool, size: int | None, rounds: int | None, only: tuple[str, ...], without: tuple[str, ...]) -> None:
    """Measure soac and its peers, and write benchmarks.md to $OUT, or else to build/.

    The exit status is 1 if soac failed or gave a wrong result. A missed target or a failed peer is only reported.
    """
    try:
        device = open_device("vgpu" if rehearse else "cuda")
    except DeviceError as error:
        raise click.ClickException(f"{error}\nhelp: --rehearse needs no GPU") from None
    peers: dict[str, Contender] = {}
    absent = {}
    for name in (name for name in NAMES if name not in without):
        try:
            peers[name] = importlib.import_module(f"benchmarks.peers.with_{name}").Peer(device)
        except Exception as error:
            absent[name] = summary(error)
    versions = {name: peer.version for name, peer in peers.items()}
    setting = Setting(device.facts, 1 << (size or (14 if rehearse else 28)), versions, absent)
    path = Path(os.environ.get("OUT") or "build") / ("rehearsal.md" if rehearse else "benchmarks.md")
    path.parent.mkdir(parents=True, exist_ok=True)
    rows: list[Row] = []
    try:
        for workload in (workload for workload in WORKLOADS if not only or workload.name in only):
            start = time.monotonic()
            rows.append(measure(device, Problem.draw(workload, setting.size), peers, rounds or (3 if rehearse else 21)))
            # After every row, so that a run that is cut short leaves what it has.
            path.write_text(render(setting, rows), encoding="utf-8")
            click.echo(f"{workload.name}: done in {time.monotonic() - start:.0f} s", err=True)
    finally:
        click.echo(render(setting, rows))
    sys.exit(0 if all("soac" in row.best for row in rows) else 1)


if __name__ == "__main__":
    main()
