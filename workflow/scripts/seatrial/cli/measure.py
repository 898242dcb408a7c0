"""`seatrial measure`: the one command that runs any case, for a rule and for a user alike."""

import os
import tempfile
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from seatrial.campaign.suites import benchmark_of
from seatrial.core.launch import Launch
from seatrial.core.machine import node_name
from seatrial.core.plan import LAUNCH, SPEC
from seatrial.core.result import Result
from seatrial.core.spec import Spec
from seatrial.core.supervise import Supervisor
from seatrial.core.units import format_quantity


def measure(path: Path, out: Path | None, *, here: bool) -> None:
    path = path / SPEC if path.is_dir() else path
    spec = Spec.load(path)
    beside = path.with_name(LAUNCH)
    launch = Launch.load(beside) if beside.exists() and not here else Launch()
    if here:
        spec = spec.model_copy(update={"nodes": (node_name(),), "shares": None})
    campaign_dir = Path(os.path.abspath(path)).parent.parent.parent
    supervise = partial(Supervisor, benchmark_of(spec), spec, launch, campaign_dir)
    if out:
        supervise(out).run()
        return
    # Other nodes see the results folder, and not this machine's temporary one.
    parent = None if launch.transport == "local" else path.absolute().parent
    with tempfile.TemporaryDirectory(prefix=".seatrial-", dir=parent) as scratch:
        Path(scratch).chmod(0o755)
        show(supervise(Path(scratch)).run())


def show(result: Result) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    scale = f" at {result.spec.scale} scale" if result.spec.scale else ""
    console.print(f"{result.spec.folder}: {result.status}{scale}. {result.reason}".strip())
    if result.measurements:
        common = {
            key: value
            for key, value in result.measurements[0].conditions.items()
            if all(m.conditions.get(key) == value for m in result.measurements)
        }
        console.print(", ".join(f"{key}: {value}" for key, value in common.items()))
        table = Table(Column("metric", overflow="fold"), "of", "value", box=None)
        for m in result.measurements:
            own = (f"{key} {value}" for key, value in m.conditions.items() if key not in common)
            of = ", ".join(filter(None, [m.node, m.part, *own]))
            table.add_row(m.metric, of, format_quantity(m.value, m.unit))
        console.print(table)
    elif result.details:
        console.print_json(data=result.details)
    for skipped in result.details.get("not_run", ()):
        console.print(f"Not run: {skipped}")
    for warning in result.warnings:
        console.print(f"Warning: {warning}")
