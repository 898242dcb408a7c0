"""The inference suite's plot: runtimes and devices side by side."""

import textwrap

from matplotlib.figure import Figure

from seatrial.analysis import inference
from seatrial.report.drawing import BLUE, VERMILION, Cases, embedded, in_rows
from seatrial.report.legends import legend_below

_LABEL_WIDTH = 32  # characters
_PANELS = {
    "time_to_first_token": ("Time to first token", "ms; lower is better"),
    "token_rate": ("Token rate", "tokens/s; higher is better"),
}


@embedded
def comparison(cases: Cases, setups: list[inference.Setup]) -> Figure:
    figure, panels = in_rows(len(setups), columns=2)
    for axes, (metric, (title, unit)) in zip(panels, _PANELS.items(), strict=True):
        rows = {row: found for row, x in enumerate(setups) if (found := x.one(metric))}
        axes.barh(list(rows), [x.median for x in rows.values()], 0.6, color=BLUE, label="median")
        if many := {row: x.worst[1] for row, x in rows.items() if x.locations[1:]}:
            axes.plot(list(many.values()), list(many), "D", color=VERMILION, label="worst device")
        axes.set(title=title, xlabel=unit)
    labels = [
        "\n".join(
            [*textwrap.wrap(x.label, _LABEL_WIDTH), *textwrap.wrap(x.device, _LABEL_WIDTH)[:1]]
        )
        for x in setups
    ]
    panels[0].set_yticks(range(len(setups)), labels, size=9)
    lines = max(label.count("\n") + 1 for label in labels)
    figure.set_figheight(1.1 + (0.1 + 0.15 * lines) * len(setups))
    if panels[0].lines:
        legend_below(figure)
    return figure
