"""`seatrial measure`: the one command that runs any case, for a rule and for a user alike."""

import tempfile
from pathlib import Path

from rich.console import Console
from rich.table import Table

from seatrial.campaign.suites import benchmark_of
from seatrial.core.benchmark import Job
from seatrial.core.machine import node_name
from seatrial.core.plan import SPEC
from seatrial.core.result import Result
from seatrial.core.spec import Spec
from seatrial.core.supervise import run_case
from seatrial.core.units import format_quantity


def measure(path: Path, out: Path | None, *, here: bool) -> None:
    path = path / SPEC if path.is_dir() else path
    spec = Spec.load(path)
    if here:
        spec = spec.model_copy(update={"nodes": (node_name(),)})
    benchmark = benchmark_of(spec)
    job = Job(spec, campaign_dir=path.absolute().parent.parent.parent)
    if out:
        run_case(benchmark, job, out)
        return
    with tempfile.TemporaryDirectory(prefix="seatrial-") as scratch:
        _show(run_case(benchmark, job, Path(scratch)))


def _show(result: Result) -> None:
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
        table = Table("metric", "of", "value", box=None)
        for m in result.measurements:
            own = (f"{key} {value}" for key, value in m.conditions.items() if key not in common)
            of = ", ".join(filter(None, [m.node, m.part, *own]))
            table.add_row(m.metric, of, format_quantity(m.value, m.unit))
        console.print(table)
    elif result.details:
        console.print_json(data=result.details)
    for warning in result.warnings:
        console.print(f"Warning: {warning}")
