"""A plot's legend, which has to fit the width of a printed page whatever its labels."""

import textwrap
from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.figure import Figure

_LINE_CHARACTERS, _KEY_CHARACTERS = 104, 6  # across the plot, and for the sample of a line
_LINE_IN = 0.2


def legend_below(figure: Figure, handles: Sequence[Artist] = (), title: str = "") -> None:
    """Of all that has a label, unless `handles` are given. The figure grows by its height."""
    handles = handles or [x for axes in figure.axes for x in axes.get_legend_handles_labels()[0]]
    by_label = {str(handle.get_label()): handle for handle in handles}
    if not by_label:
        return
    labels = [textwrap.fill(label, _LINE_CHARACTERS - 2 * _KEY_CHARACTERS) for label in by_label]
    widths = [len(label) + _KEY_CHARACTERS for label in labels]
    columns = len(labels) if sum(widths) <= _LINE_CHARACTERS else _LINE_CHARACTERS // max(widths)
    columns = max(columns, 1)
    lines = -(-sum(label.count("\n") + 1 for label in labels) // columns) + bool(title)
    figure.set_figheight(figure.get_figheight() + _LINE_IN * lines)
    figure.legend(
        list(by_label.values()),
        labels,
        loc="outside lower left",
        ncols=columns,
        title=title or None,
        alignment="left",
        columnspacing=1,
        handlelength=1.6,
        handletextpad=0.5,
    )
