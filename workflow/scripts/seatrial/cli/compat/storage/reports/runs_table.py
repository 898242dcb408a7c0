"""v2.0's results.json and results.csv: a row for each run, with a column for every key."""

from collections.abc import Sequence

from seatrial.cli.compat.storage.reports.runs import Run
from seatrial.cli.compat.storage.reports.table_text import Row, csv_text, reasons_text
from seatrial.cli.compat.storage.summary import both_ways, own_keys
from seatrial.core.document import json_text
from seatrial.suites.storage.params import flattened


def files(runs: Sequence[Run]) -> dict[str, str]:
    rows = list(map(_row, runs))
    flat = [dict(flattened(row, depth=9)) for row in rows]
    for row, cells in zip(rows, flat, strict=True):
        cells.pop("rules", None)
        cells["rules.reasons"] = reasons_text(row["rules"])
    columns = sorted({key for cells in flat for key in cells})
    return {"results.json": json_text(rows), "results.csv": csv_text(columns, flat)}


def _row(run: Run) -> Row:
    row = {
        "run_id": str(run.folder),
        "benchmark_type": run.benchmark,
        "model": run.model,
        "command": run.command,
        "num_processes": run.ranks,
        "accelerator": run.accelerator,
        "parameters": run.parameters,
        "system_info": run.system_info,
        "metrics": run.metrics,
        "rules": run.result and run.result.details["rules"],
    }
    if run.result and run.result.spec.scale == "smoke":
        row["scale"] = "smoke"
    return row | (own_keys(run.result) if run.result else both_ways(run.figures))
