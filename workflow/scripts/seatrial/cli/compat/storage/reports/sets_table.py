"""v3.0's results.json and results.csv: a row for each set of runs, in the published columns."""

from collections.abc import Mapping, Sequence
from html import escape
from statistics import fmean
from typing import Any

from seatrial.analysis.reckoning import TOTAL
from seatrial.cli.compat.storage.reports.runs import System
from seatrial.cli.compat.storage.reports.sets import RunSet
from seatrial.cli.compat.storage.reports.table_text import Row, csv_text, reasons_text
from seatrial.core.config.units import GIB
from seatrial.core.document import json_text
from seatrial.suites.storage.checkpoint.models import LLAMAS
from seatrial.suites.storage.rules.sequence import run_count

_MODELS = {"unet3d": "Unet3D", "retinanet": "RetinaNet", "llama3-1t": "1250B"}
_MODELS |= {f"llama3-{size}b": f"{size}B" for size in (8, 70, 405)}
_NODES, _LINKS = "# Client Nodes", ("Code", "Logs")
_READ, _WRITE = "Read B/W (GiB/s)", "Write B/W (GiB/s)"
_KV_CACHE = ("Throughput (tok/s)", _READ, _WRITE, "P95 Read Latency (ms)")
_OWN_RATES = {"write_rate": _WRITE, "read_rate": _READ, "bytes_per_second": _READ}
_BLOCKS = {
    "Training": ("Accelerator Type", _NODES, *_LINKS, "# Simulated Accelerators", _READ),
    "Checkpointing": (
        *("Checkpoint Mode", _NODES, "DP Instances", *_LINKS),
        *(_WRITE, "Write Duration (secs)", _READ, "Read Duration (secs)"),
    ),
    "VDB": (
        *(_NODES, *_LINKS, "Vector Count", "Vector Dimension", "Index Type", "Queries per Sec"),
        *("Query Latency (ms)", "Recall Percentage", "Storage IOPs", _READ),
    ),
    "KVCache": (_NODES, *_LINKS),
    "KVCache llama3.1-8b Storage Only": _KV_CACHE,
    "KVCache llama3.1-8b Storage + Mem": _KV_CACHE,
    "KVCache llama3.1-70b Storage Only": _KV_CACHE,
    # These come last, so that the others keep their places.
    "Seatrial": ("Ruling", "Reasons", f"{_WRITE} by {TOTAL}", f"{_READ} by {TOTAL}"),
}
_COLUMNS = (
    *("Public ID", "Organization", "Division", "Benchmark Type", "Model", "Name", "Description"),
    *("Type", "Access Protocol", "Availability", "RU's", "Integrated Client Storage (TiB)"),
    *("Usable Capacity (TiB)", "Provisioned Power (W)"),
    *(f"{block} - {name}" for block, names in _BLOCKS.items() for name in names),
)


def files(rows: Sequence[Row]) -> dict[str, str]:
    cells = ({key: _as_cell(value) for key, value in row.items()} for row in rows)
    return {"results.json": json_text(rows), "results.csv": csv_text(_COLUMNS, cells)}


def _as_cell(value: Any) -> Any:
    if isinstance(value, dict):
        return f'<a href="{escape(value["href"])}">{escape(value["text"])}</a>'
    return value


def row(run_set: RunSet, system: System, described: Mapping[str, Any]) -> Row:
    """`Public ID` stays empty, as only MLCommons gives those out."""
    first = run_set.runs[0]
    description = f"{system.division}/{system.organization}/systems/{system.name}"
    blocks = {"Seatrial": _own(run_set)}
    if first.benchmark == "training":
        blocks["Training"] = _training(run_set)
    else:
        blocks["Checkpointing"] = _checkpointing(run_set)
    return {
        **dict.fromkeys(_COLUMNS, ""),
        "Organization": system.organization,
        "Division": system.division.upper(),
        "Benchmark Type": first.benchmark,
        "Model": _MODELS.get(first.model, first.model),
        "Name": {"text": system.name, "href": f"{description}.yaml"},
        "Description": {"text": "PDF", "href": f"{description}.pdf"},
        **described,
        **{f"{block} - {name}": x for block, own in blocks.items() for name, x in own.items()},
    }


def _training(run_set: RunSet) -> Row:
    first = run_set.runs[0]
    rates_mib = [x for run in run_set.runs if (x := run.metric("train_io_mean_MB_per_second"))]
    return {
        "Accelerator Type": first.accelerator or "",
        _NODES: first.hosts,
        "# Simulated Accelerators": first.ranks,
        _READ: fmean(rates_mib) / 1024 if len(rates_mib) == len(run_set.runs) else None,
    }


def _checkpointing(run_set: RunSet) -> Row:
    def mean(key: str) -> float | None:
        values = [value for run in run_set.runs if (value := run.metric(key))]
        return fmean(values) if values else None

    first = run_set.runs[0]
    return {
        "Checkpoint Mode": "Subset" if first.is_subset else "Full",
        _NODES: first.hosts,
        "DP Instances": LLAMAS[first.model].replicas if first.model in LLAMAS else None,
        _WRITE: mean("save_checkpoint_io_mean_GB_per_second"),
        "Write Duration (secs)": mean("save_checkpoint_duration_mean_seconds"),
        _READ: mean("load_checkpoint_io_mean_GB_per_second"),
        "Read Duration (secs)": mean("load_checkpoint_duration_mean_seconds"),
    }


def _own(run_set: RunSet) -> Row:
    """`Division` is only the folder that the runs are in. The ruling says what they deserve."""
    rates = (x for x in run_set.figures if x.metric in _OWN_RATES)
    cells: Row = {f"{_OWN_RATES[x.metric]} by {TOTAL}": x.total / GIB for x in rates}
    if run_set.outcome:
        ruling = run_set.outcome.details["rules"]
        is_smoke = run_set.results[0].spec.scale == "smoke"
        smoke = "This is a smoke run. " if is_smoke else ""
        cells |= {"Ruling": ruling["division"], "Reasons": smoke + reasons_text(ruling)}
    elif run_set.runs[0].benchmark == "training" and not run_set.warm_up:
        cells["Reasons"] = run_count(False, len(run_set.runs)).text
    return cells
