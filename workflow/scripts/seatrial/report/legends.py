"""A plot's legend, which has to fit the width of a printed page whatever its labels."""

import textwrap
from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.figure import Figure

_LINE_CHARACTERS = 80
_MOST_COLUMNS, _MOST_OF_THE_WIDTH = 5, 0.97


def legend_below(figure: Figure, handles: Sequence[Artist] = (), title: str = "") -> None:
    """Of all that has a label, unless `handles` are given. The figure grows by its height."""
    handles = handles or [x for axes in figure.axes for x in axes.get_legend_handles_labels()[0]]
    by_label = {str(handle.get_label()): handle for handle in handles}
    if not by_label:
        return
    labels = [textwrap.fill(label, _LINE_CHARACTERS) for label in by_label]
    columns = min(len(labels), _MOST_COLUMNS)
    while True:
        legend = figure.legend(
            list(by_label.values()),
            labels,
            loc="outside lower left",
            ncols=columns,
            title=title or None,
            alignment="left",
            columnspacing=1,
            handlelength=1.6,
            handletextpad=0.5,
            markerscale=0.8,
        )
        width_in, height_in = (x / figure.dpi for x in legend.get_window_extent().size)
        if columns == 1 or width_in < _MOST_OF_THE_WIDTH * figure.get_figwidth():
            break
        legend.remove()
        columns -= 1
    figure.set_figheight(figure.get_figheight() + height_in)
