"""A campaign's results, for a user's own analysis."""

import os
from pathlib import Path

import pandas as pd

from seatrial.analysis.campaign import load_results
from seatrial.report.table import COLUMNS, rows

__all__ = ["load_measurements"]


def load_measurements(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """One row for each number of `results/<campaign>`, with the columns of `measurements.csv`.

    `conditions` holds dictionaries. Cases that were not measured have no rows, and a damaged
    result raises `SeatrialError`.
    """
    results = load_results(Path(folder)).intact()
    frame = pd.DataFrame(rows(results, lambda figure: figure.conditions), columns=COLUMNS)
    return frame.astype({"value": float, "floor": float})
