"""`measurements.csv`, with a row for each number."""

import csv
import io
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from pathlib import Path

from pydantic_core import to_json

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.series import Location, Series
from seatrial.core.files import replacing
from seatrial.core.variant import ENTRY
from seatrial.report.for_programs import iso_time

COLUMNS = (
    *("suite", "benchmark", "case", "node", "part", "metric", "value", "unit", "better", "floor"),
    *("scale", "conditions", "campaign", "time"),
)


def time_of(results: CampaignResults, location: Location) -> datetime | None:
    """When the case started. For the burn-in, that is the node's first segment."""
    case = results.by_folder.get(location.spec.folder)
    return case.result.provenance.started if case and case.result else None


def write_measurements(results: CampaignResults, path: Path) -> None:
    """Cells that many rows share are quoted only once, as there can be millions of rows."""

    @cache
    def ends(location: Location) -> tuple[str, str]:
        """The first cells of a row, and the last."""
        spec, time = location.spec, time_of(results, location)
        where = _cells(spec.suite, spec.benchmark, spec.case, location.node, location.part)
        return where, _cells(results.plan.campaign, time and iso_time(time))

    locations: list[Location] = []
    with replacing(path, durable=False) as file:
        file.write(f"{_cells(*COLUMNS)}\n".encode())
        for series in results.with_sensors:
            if series.locations != locations:  # The metrics of a benchmark mostly share them.
                locations = series.locations
                around = [ends(location) for location in locations]
            conditions = "; ".join(f"{key}={value}" for key, value in _conditions(series).items())
            metric, scale = _cells(series.metric), locations[0].spec.scale
            rest = _cells(series.unit, series.better, series.floor, scale, conditions)
            # This gives every digit, as repr() does, in a tenth of the time.
            values = to_json(series.column.tolist())[1:-1].decode().split(",")
            pairs = zip(around, values, strict=True)
            rows = [f"{where},{metric},{value},{rest},{when}\n" for (where, when), value in pairs]
            file.write("".join(rows).encode())


def _conditions(series: Series) -> Mapping[str, object]:
    """With what a criterion's `where` picks a case of a sweep by."""
    if not (variant := series.locations[0].variant):
        return series.conditions
    own = variant.swept | ({ENTRY: variant.entry} if variant.entry else {})
    return series.conditions | {key: x for key, x in own.items() if key not in series.conditions}


def _cells(*cells: object) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(map(inert, cells))
    return text.getvalue().removesuffix("\r\n")


def inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if formula else cell
