"""A campaign's results, for a user's own analysis."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from seatrial.analysis.campaign import load_results
from seatrial.analysis.series import Series
from seatrial.core.errors import SeatrialError
from seatrial.report.table import COLUMNS

__all__ = ["SeatrialError", "load_measurements"]


def load_measurements(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """One row for each number of `results/<campaign>`, with the columns of `measurements.csv`.

    `conditions` holds dictionaries. Cases that were not measured have no rows, and a damaged
    result raises `SeatrialError`.
    """
    results = load_results(Path(folder)).intact()
    rows = (row for series in results.with_sensors for row in _rows(series))
    return pd.DataFrame(rows, columns=COLUMNS).astype({"value": float, "floor": float})


def _rows(series: Series) -> Iterator[tuple[object, ...]]:
    rest = series.unit, series.better, series.floor
    for location, value in zip(series.locations, series.column, strict=True):
        spec = location.spec
        where = spec.suite, spec.benchmark, spec.case, location.node, location.part
        yield *where, series.metric, value, *rest, spec.scale, series.conditions
