"""A metric over time: the fleet's median and range, and the parts that drift."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from seatrial.analysis.main_metrics import Candidate, main_metrics
from seatrial.analysis.noise import Values
from seatrial.analysis.trend.changes import Change
from seatrial.analysis.trend.drift import Course, Trend
from seatrial.core.config.units import format_beside
from seatrial.core.groups import grouped
from seatrial.report.drawing import COLOURS, Cases, embedded

MOST_PLOTS, MOST_NAMED, _MOST_DRAWN = 36, 5, 50
_SIZE_IN = (3.8, 2.7)  # It keeps its size on a phone, and a wider page has several in a row.
_GREY, _LIGHT = "#505c69", "#d6dbe1"


class Plot(NamedTuple):
    courses: list[Course]  # the metric, and then the same under other settings
    drifts: list[Change]  # the worst first


def plots_of(trend: Trend) -> list[Plot]:
    """The metrics that changed come first, and then the main ones of each benchmark."""
    courses = {x.metric: x for x in trend.courses}
    alike = grouped(trend.courses, lambda x: x.metric.whatever_the_settings)
    findings = (*trend.drifts, *trend.unconfirmed, *trend.shifts, *trend.ended)
    changed = [courses[x.worst.metric] for x in findings]
    every = (*trend.changes, *(x.worst for x in trend.unconfirmed))
    drifts = grouped((x for x in every if x.node), lambda x: x.metric)
    plots, drawn = [], set[object]()
    for course in (*changed, *main_metrics(trend.courses, _candidate)):
        if course.metric not in drawn:
            own = [course]
            for other in alike[course.metric.whatever_the_settings]:
                if all(np.isnan(other.median + x.median).all() for x in own):
                    own.append(other)
            drawn.update(x.metric for x in own)
            changes = (change for x in own for change in drifts.get(x.metric, ()))
            plots.append(Plot(own, sorted(changes, key=lambda x: -x.loss)))
    return plots


def _candidate(course: Course) -> Candidate:
    x = course.metric
    return Candidate((x.family, x.node_type), x.unit, x.sign, float(np.nanmedian(course.median)))


def picture(trend: Trend, plot: Plot) -> str:
    """As the address of an image."""
    snapshots = trend.campaigns.snapshots
    days = np.array([dates.date2num(x.time) for x in snapshots])  # type: ignore[no-untyped-call]
    return _draw((), plot, days, is_smoke=snapshots[0].scale == "smoke")


@embedded
def _draw(_: Cases, plot: Plot, days: Values, *, is_smoke: bool) -> Figure:
    named = _named(plot.drifts)
    figure = Figure(figsize=(_SIZE_IN[0], _SIZE_IN[1] + 0.2 * (len(named) // 2)))
    axes, unit = figure.subplots(), plot.courses[0].metric.unit
    lines, labels = [], []
    for course in plot.courses:
        has = ~np.isnan(course.median)
        when, low, high = days[has], course.lowest[has], course.highest[has]
        axes.fill_between(when, low, high, color=_LIGHT, linewidth=0)
        axes.vlines(when, low, high, color=_LIGHT, zorder=1)  # A single campaign fills no area.
        lines = axes.plot(when, course.median[has], ".-", color=_GREY, zorder=3)
        labels = ["median and range" if course.parts > 1 else "measured"]
    for change in plot.drifts[:_MOST_DRAWN]:
        has = ~np.isnan(change.values)
        if change in named:
            colour = COLOURS[1:][named.index(change)]
            lines += axes.plot(days[has], change.values[has], ".-", color=colour, zorder=4)
            labels.append(f"{change.node} {change.part}".strip())
        else:
            axes.plot(days[has], change.values[has], "-", color=COLOURS[0], linewidth=0.5)
    columns = 2 if max(map(len, labels)) < 20 else 1
    figure.legend(lines, labels, loc="outside lower left", ncols=columns)

    # At least 10% is shown, so that noise does not look like a change.
    (bottom, top), usual = axes.get_ylim(), abs(float(np.nanmedian(plot.courses[0].median)))
    margin = max(usual / 10 - (top - bottom), 0) / 2
    axes.set_ylim(max(bottom - margin, min(bottom, 0)), top + margin)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda x, _: format_beside(x, x, unit)[1]))
    pad = max(days[-1] - days[0], 1 / 144) / 30
    axes.set_xlim(days[0] - pad, days[-1] + pad)
    ticks = dates.AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(ticks)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
    axes.grid(axis="y")
    axes.set_axisbelow(True)
    if is_smoke:  # On the plot itself, because plots get pasted into other documents.
        axes.set_title("smoke scale", loc="right", size=9, color="#8a5a00")
    return figure


def _named(drifts: Sequence[Change]) -> list[Change]:
    """The worst part of each of the worst nodes."""
    return [own[0] for own in grouped(drifts, lambda x: x.node).values()][:MOST_NAMED]
