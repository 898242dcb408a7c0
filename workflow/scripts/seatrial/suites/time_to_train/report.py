"""The time-to-train plots: where the time went, and quality against time."""

from typing import Any

from matplotlib.figure import Figure

from seatrial.report.drawing import BLUE, GREEN, ORANGE, VERMILION, WIDTH_IN, Cases, embedded
from seatrial.report.legends import legend_below
from seatrial.suites.time_to_train.main_results import trained as trained  # for the template

_PHASES = {
    "initialization": "#b8c0c8",
    "staging": ORANGE,
    "cache flush": "#CC79A7",
    "training": BLUE,
    "evaluation": GREEN,
}
_MAX_ROWS = 20


@embedded
def runs(cases: Cases, traces: dict[str, Any]) -> Figure:
    numbers = sorted(traces, key=int)
    shown = numbers[:_MAX_ROWS]
    figure = Figure(figsize=(WIDTH_IN, max(2.6, 1 + 0.2 * len(shown))))
    spent, quality = figure.subplots(1, 2)
    spent.invert_yaxis()
    ends = [0.0] * len(shown)
    for phase, colour in _PHASES.items():
        if any(widths := [traces[number]["phases_s"].get(phase, 0) for number in shown]):
            spent.barh(range(len(shown)), widths, 0.6, ends, color=colour, label=phase)
            ends = [end + width for end, width in zip(ends, widths, strict=True)]
    spent.set_yticks(range(len(shown)), [f"run {number}" for number in shown])
    more = f" ({len(shown)} of {len(numbers):,} runs)" if shown != numbers else ""
    spent.set(title="Where the time went", xlabel=f"seconds{more}")
    legend_below(figure)

    first = traces[numbers[0]]
    for trace in (traces[number] for number in numbers if traces[number]["quality"]):
        colour = BLUE if trace["converged"] else VERMILION
        quality.plot(*zip(*trace["quality"], strict=True), ".-", color=colour, alpha=0.7, lw=1)
    quality.axhline(first["target"], color="black", linestyle="--", lw=1)
    title = f"Quality; the target is {first['target']}"
    quality.set(title=title, xlabel="seconds, without staging", ylabel=first["quality_key"])
    quality.set_xlim(left=0)
    quality.set_ylim(bottom=0)
    return figure
