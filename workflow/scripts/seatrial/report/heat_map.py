"""What templates/heat_map.js needs to draw a heat map."""

from collections.abc import Sequence

import numpy as np

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.noise import Values
from seatrial.analysis.series import Series
from seatrial.core.config.units import format_quantity
from seatrial.core.result import Better
from seatrial.report.levels import levels_of
from seatrial.report.lookup import series_numbers
from seatrial.report.packing import Codes, pack

_MOST_CELLS = 128  # along each side of a matrix


def of_series(results: CampaignResults, listed: Sequence[Series]) -> list[int]:
    """Their values are in the data of the look-up already."""
    numbers = series_numbers(results.with_sensors)
    return [numbers[series] for series in listed]


def of_matrix(
    rows: Sequence[str],
    columns: Sequence[str],
    values: Values,
    unit: str,
    better: Better,
    marked: Sequence[Sequence[int]],
) -> str:
    """Packed. Of a large matrix, only the worst value of each block is kept."""
    sign, measured = 1 if better == "higher" else -1, values[np.isfinite(values)]
    median = float(np.median(measured)) if measured.size else 0
    steps = [max(1, -(-count // _MOST_CELLS)) for count in values.shape]
    at_rows, at_columns = _least_of_each_block(sign * values, *steps)
    levels, codes = levels_of(values[at_rows, at_columns], unit, median)
    content = {
        "rows": list(rows),
        "columns": list(columns),
        "steps": steps,
        "marked": [[int(index) for index in each] for each in marked],
        "sign": sign,
        "median": format_quantity(median, unit),
        "levels": levels._asdict(),
    }
    return pack(content, [at_rows, at_columns, codes])


def _least_of_each_block(values: Values, height: int, width: int) -> tuple[Codes, Codes]:
    """Their rows and columns. A block in which nothing was measured has none."""
    down, across = -(-values.shape[0] // height), -(-values.shape[1] // width)
    padded = np.full((down * height, across * width), np.inf)
    np.copyto(padded[: values.shape[0], : values.shape[1]], values, where=np.isfinite(values))
    by_block = padded.reshape(down, height, across, width).swapaxes(1, 2)
    blocks = by_block.reshape(down, across, height * width)
    block_rows, block_columns = np.nonzero(np.isfinite(blocks).any(axis=2))
    within = np.divmod(blocks[block_rows, block_columns].argmin(axis=1), width)
    return block_rows * height + within[0], block_columns * width + within[1]
