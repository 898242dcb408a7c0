"""A heat map of every part beside the median of its peers."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from seatrial.analysis import parts
from seatrial.analysis.series import Series
from seatrial.report.drawing import WIDTH_IN, Cases, embedded

_MOST_LABELS, _CELLS, _MOST_ROWS = 48, 256, 40


@embedded
def beside_each_other(cases: Cases, listed: list[Series]) -> Figure:
    """Where a cell has to stand for several locations, it shows the worst. So do the rows."""
    listed = sorted(listed, key=lambda x: np.nanmin(parts.standing(x)))[:_MOST_ROWS]
    listed.sort(key=lambda x: x.name)
    locations = parts.locations(listed)
    numbers = {location: number for number, location in enumerate(locations)}
    cells = np.full((len(listed), len(locations)), np.nan)
    for row, one in zip(cells, listed, strict=True):
        row[[numbers[label] for label in parts.labels(one)]] = parts.standing(one)
    step = -(-len(locations) // _CELLS)
    cells = np.fmin.reduceat(cells, np.arange(0, len(locations), step), axis=1)
    figure = Figure(figsize=(WIDTH_IN, 2 + 0.2 * len(listed)))
    axes = figure.subplots()
    image = axes.imshow(
        cells,
        colormaps["RdBu"].with_extremes(bad="#d0d4d9"),
        vmin=0.7,
        vmax=1.3,
        aspect="auto",
        interpolation="none",
        extent=(-0.5, cells.shape[1] * step - 0.5, len(listed) - 0.5, -0.5),
    )
    figure.colorbar(image, label="of the median", format=PercentFormatter(1), extend="both")
    ticks = range(0, len(locations), -(-len(locations) // _MOST_LABELS))
    axes.set_xticks(ticks, [locations[tick][:24] for tick in ticks], rotation=90, size=7.5)
    axes.set_yticks(range(len(listed)), [x.name for x in listed], size=7.5)
    axes.set_title(
        "Red is worse than its peers; a cell of several parts shows the worst"
        if step > 1
        else "Red is worse than its peers"
    )
    return figure
