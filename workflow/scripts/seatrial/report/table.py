"""`measurements.csv`, with a row for each number."""

import csv
import io
from functools import cache
from pathlib import Path

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.series import Location
from seatrial.core.files import replacing

COLUMNS = (
    *("suite", "benchmark", "case", "node", "part", "metric", "value", "unit", "better", "floor"),
    *("scale", "conditions"),
)


def write_measurements(results: CampaignResults, path: Path) -> None:
    """Cells that many rows share are quoted only once, as there can be millions of rows."""

    @cache
    def where(location: Location) -> str:
        spec = location.spec
        return _cells(spec.suite, spec.benchmark, spec.case, location.node, location.part)

    with replacing(path, durable=False) as file:
        file.write(f"{_cells(*COLUMNS)}\n".encode())
        for series in results.with_sensors:
            conditions = "; ".join(f"{key}={value}" for key, value in series.conditions.items())
            metric, scale = _cells(series.metric), series.locations[0].spec.scale
            rest = _cells(series.unit, series.better, series.floor, scale, conditions)
            pairs = zip(series.locations, series.column, strict=True)
            file.write("".join(f"{where(x)},{metric},{y},{rest}\n" for x, y in pairs).encode())


def _cells(*cells: object) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(map(inert, cells))
    return text.getvalue().removesuffix("\r\n")


def inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if formula else cell
