"""A campaign's results, for a user's own analysis."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import pandas as pd

from seatrial.analysis.campaign import load_results
from seatrial.analysis.series import Location, Series
from seatrial.core.errors import SeatrialError
from seatrial.report.table import COLUMNS, time_of

__all__ = ["SeatrialError", "load_measurements"]


def load_measurements(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """One row for each number of `results/<campaign>`, with the columns of `measurements.csv`.

    `conditions` holds dictionaries, and `time` timestamps in UTC. Cases that were not measured
    have no rows, and a damaged result raises `SeatrialError`.
    """
    results = load_results(Path(folder)).intact()

    @cache
    def when(location: Location) -> tuple[object, ...]:
        time = time_of(results, location)
        return results.plan.campaign, time and time.replace(microsecond=0)

    rows = (row for series in results.with_sensors for row in _rows(series, when))
    frame = pd.DataFrame(rows, columns=COLUMNS).astype({"value": float, "floor": float})
    return frame.assign(time=pd.to_datetime(frame["time"], utc=True))


def _rows(
    series: Series, when: Callable[[Location], tuple[object, ...]]
) -> Iterator[tuple[object, ...]]:
    rest = series.unit, series.better, series.floor
    for location, value in zip(series.locations, series.column, strict=True):
        spec = location.spec
        where = spec.suite, spec.benchmark, spec.case, location.node, location.part
        yield *where, series.metric, value, *rest, spec.scale, series.conditions, *when(location)
