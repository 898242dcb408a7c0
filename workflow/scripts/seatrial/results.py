"""A campaign's results, for a user's own analysis."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from seatrial.analysis.campaign import load_results
from seatrial.analysis.figures import Figure
from seatrial.core.errors import SeatrialError
from seatrial.report.table import COLUMNS

__all__ = ["SeatrialError", "load_measurements"]


def load_measurements(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """One row for each number of `results/<campaign>`, with the columns of `measurements.csv`.

    `conditions` holds dictionaries. Cases that were not measured have no rows, and a damaged
    result raises `SeatrialError`.
    """
    results = load_results(Path(folder)).intact()
    rows = (row for figure in results.figures for row in _rows(figure))
    return pd.DataFrame(rows, columns=COLUMNS).astype({"value": float, "floor": float})


def _rows(figure: Figure) -> Iterator[tuple[object, ...]]:
    rest = figure.unit, figure.better, figure.floor
    for place, value in zip(figure.places, figure.column, strict=True):
        spec = place.spec
        where = spec.suite, spec.benchmark, spec.case, place.node, place.part
        yield *where, figure.metric, value, *rest, spec.scale, figure.conditions
