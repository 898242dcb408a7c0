"""The vector database suite's plot: recall against throughput."""

from typing import Any

from matplotlib.figure import Figure

from seatrial.core.config.units import counted
from seatrial.report.drawing import WIDTH_IN, Cases, embedded
from seatrial.report.legends import legend_below
from seatrial.suites.vectordb.main_results import format_recall as format_recall  # for the template


@embedded
def recall_against_rate(cases: Cases) -> Figure:
    figure = Figure(figsize=(WIDTH_IN, 3))
    axes, lines = figure.subplots(), dict[str, list[dict[str, Any]]]()
    for case in cases:
        for point in case.details["points"]:
            clients = counted(point["processes"], "client")
            label = f"{case.spec.case}, batch {point['batch_size']}, {clients}"
            lines.setdefault(label, []).append(point)
    for label, points in lines.items():
        points.sort(key=lambda point: point.get("search_width", 0))
        positions = [(point["throughput_qps"], point["recall"]) for point in points]
        axes.plot(*zip(*positions, strict=True), marker="o", label=label)
        for point, position in zip(points, positions, strict=True):
            width = str(point.get("search_width", ""))
            axes.annotate(width, position, (5, 4), textcoords="offset points", size=9)
    title = "Recall against throughput; each point is labelled with its search width"
    axes.set(title=title, xlabel="queries/s", ylabel="recall", ylim=(0, 1.12))
    axes.set_xlim(0, 1.08 * axes.get_xlim()[1])
    axes.grid()
    legend_below(figure)
    return figure
