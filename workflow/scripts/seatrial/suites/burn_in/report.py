"""The burn-in's plot: the fleet's band over time, with the odd nodes drawn out."""

from collections.abc import Sequence
from datetime import UTC

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from seatrial.analysis.burn_in import tables as tables  # for the templates
from seatrial.analysis.burn_in.record import BurnIn, Kind
from seatrial.analysis.burn_in.timeline import Timeline
from seatrial.analysis.findings import Finding
from seatrial.analysis.noise import Values, middle
from seatrial.analysis.series import Series
from seatrial.analysis.verdict import Verdict
from seatrial.core.burn_in import QUANTITIES, SUITE, Name
from seatrial.report.drawing import COLOURS, WIDTH_IN, Cases, embedded
from seatrial.report.legends import legend_below

_BAND, _MEDIAN = "#c5cbd3", "#3e4c59"
_ODD = [*COLOURS[1:], COLOURS[0]]  # The first is too like the median's.
_LEAST_SPAN_C = 10  # of the temperature's axis, or noise alone would fill it
_LEAST_FOR_PERCENTILES, _MOST_LOSSES_NAMED, _MOST_ERROR_LINES = 20, 4, 24
_MOST_HEIGHT_IN = 7.7  # With its legend, it then fits on a printed page.
_DAY_S = 86_400
_VISIBLE = 1 / 1500  # of the plot's width. A shorter gap would only make the lines look pale.


def headlines(listed: Sequence[Series]) -> list[Series]:
    """The table of interference has the others."""
    return [series for series in listed if series.role == "result"]


def kinds(burn_in: BurnIn) -> list[Kind]:
    return list(dict.fromkeys(kind for kind, _, _ in burn_in.measured()))


def odd_nodes(verdict: Verdict, kind: Kind) -> dict[str, Finding]:
    """The gravest first. One node stands for a rack. A waiver hides nothing here."""
    timelines = (x for (own, _), x in verdict.results.burn_in.timelines.items() if own == kind)
    nodes = {node for timeline in timelines for node, _ in timeline.rows}
    every = [*verdict.findings, *(finding for finding, _ in verdict.waived)]
    own = (x for x in every if x.source.partition("/")[0] == SUITE and x.nodes)
    shown = (x for x in own if x.kind not in ("dead node", "short burn-in") and x.nodes[0] in nodes)
    found: dict[str, Finding] = {}
    for finding in sorted(shown, key=lambda x: (not x.is_serious, -x.loss, x.remedy == "watch")):
        found.setdefault(finding.nodes[0], finding)
    return found


def drawn(odd: dict[str, Finding]) -> dict[str, Finding]:
    return dict(list(odd.items())[: len(_ODD)])


@embedded
def over_time(cases: Cases, burn_in: BurnIn, kind: Kind, odd: dict[str, Finding]) -> Figure:
    listed = [(name, x) for own, name, x in burn_in.measured() if own == kind]
    nodes = {node for node, _ in listed[0][1].rows}
    count = len(listed) + bool(nodes & burn_in.errors.keys())
    figure = Figure(figsize=(WIDTH_IN, min(0.5 + 1.4 * count, _MOST_HEIGHT_IN)))
    panels = list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
    colours = dict(zip(odd, _ODD, strict=False))
    for axes, (name, timeline) in zip(panels, listed, strict=False):
        _draw(axes, name, timeline, odd, colours)
        each = "node" if not QUANTITIES[name].per_device else "GPU" if kind.is_gpu else "CPU"
        axes.set_title(f"{QUANTITIES[name].title.capitalize()} of each {each}")
    if count > len(listed):
        _draw_errors(panels[-1], burn_in, nodes, colours, listed[0][1])
    _mark_losses(panels, burn_in, nodes)
    locator = AutoDateLocator(tz=UTC, minticks=3)  # type: ignore[no-untyped-call]
    panels[-1].xaxis.set_major_locator(locator)
    formatter = ConciseDateFormatter(locator, tz=UTC)  # type: ignore[no-untyped-call]
    panels[-1].xaxis.set_major_formatter(formatter)
    panels[-1].set_xlabel("Time (UTC)")
    is_many = len(listed[0][1].rows) >= _LEAST_FOR_PERCENTILES
    band = "all parts, 5th to 95th percentile" if is_many else "range of the parts not named"
    handles = [Patch(color=_BAND, label=band), Line2D([], [], color=_MEDIAN, label="median")]
    for node, colour in colours.items():
        label = f"{node} {odd[node].part}".strip()
        handles.append(Line2D([], [], color=colour, label=label))
    legend_below(figure, handles, title=str(kind))
    return figure


def _outline(timeline: Timeline) -> tuple[Values, NDArray[np.intp]]:
    """Times in matplotlib's days, and the step at each. -1 breaks the line where no load ran."""
    spans = sorted((*span, step) for step, own in enumerate(timeline.spans) for span in own)
    visible_s = _VISIBLE * (spans[-1][1] - spans[0][0])
    times, steps = list[float](), list[int]()
    for begin, end, step in spans:
        if times and begin - times[-1] > visible_s:
            times.append(begin)
            steps.append(-1)
        times += [begin, end]
        steps += [step, step]
    return np.array(times) / _DAY_S, np.array(steps)


def _draw(
    axes: Axes, name: Name, timeline: Timeline, odd: dict[str, Finding], colours: dict[str, str]
) -> None:
    table, (times, steps) = timeline.table(), _outline(timeline)
    nodes = np.array([node for node, _ in timeline.rows])

    def along(values: Values) -> Values:
        return np.append(values, np.nan)[steps]

    is_many = len(table) >= _LEAST_FOR_PERCENTILES
    rest = table if is_many else table[~np.isin(nodes, list(colours))]
    if len(rest):
        ordered, counts = np.sort(rest, axis=0), np.sum(~np.isnan(rest), axis=0)
        skipped = (0.05 * is_many * counts).astype(int)
        low, high = (ordered[x, range(len(counts))] for x in (skipped, counts - 1 - skipped))
        axes.fill_between(times, along(low), along(high), color=_BAND, linewidth=0)
        axes.plot(times, along(middle(rest, axis=0)), "-", color=_MEDIAN, linewidth=1, zorder=3)
    for node, colour in colours.items() if name != "collectives" or not len(rest) else ():
        if len(rows := np.flatnonzero(nodes == node)):
            named = [x for x in rows if timeline.rows[x][1] == odd[node].part]
            worst = np.fmax if name == "temperature" else np.fmin
            line = worst.reduce(table[named or rows], axis=0)
            axes.plot(times, along(line), color=colour, linewidth=1.3, linestyle="-")
    if name != "temperature":
        axes.set_ylim(0, 1.12 * axes.dataLim.ymax or 1)
    elif (spare := _LEAST_SPAN_C - axes.dataLim.height) > 0:
        axes.set_ylim(axes.dataLim.ymin - spare / 2, axes.dataLim.ymax + spare / 2)
    axes.set_ylabel(QUANTITIES[name].unit)
    axes.margins(x=0.01)
    axes.grid()
    axes.set_axisbelow(True)


def _draw_errors(
    axes: Axes, burn_in: BurnIn, nodes: set[str], colours: dict[str, str], timeline: Timeline
) -> None:
    """A segment keeps when its errors began and ended, so the line is straight in between."""
    courses = {x: np.reshape(own, (-1, 3)) for x, own in burn_in.errors.items() if x in nodes}
    worst = sorted(courses, key=lambda x: (x not in colours, -courses[x][:, 2].sum()))
    for node in reversed(worst[:_MOST_ERROR_LINES]):
        course = courses[node][np.argsort(courses[node][:, 0])]
        times = np.array([timeline.spans[0][0][0], *course[:, :2].flat, timeline.spans[-1][-1][1]])
        totals = np.cumsum([0, *course[:, 2]]).repeat(2)
        colour = colours.get(node, _BAND)
        axes.plot(np.maximum.accumulate(times) / _DAY_S, totals, "-", color=colour, linewidth=1.3)
    axes.set_yscale("symlog", linthresh=1)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set_ylim(0, 2 * axes.dataLim.ymax)
    axes.set(title="Errors counted so far, for each node that has any", ylabel="errors")
    axes.margins(x=0.01)
    axes.grid()


def _mark_losses(panels: Sequence[Axes], burn_in: BurnIn, nodes: set[str]) -> None:
    own = ((node, hours) for node, hours in burn_in.hours.items() if node in nodes)
    losses = sorted(
        (x.time.timestamp() / _DAY_S, node) for node, hours in own for x in hours.losses
    )
    for time, node in losses:
        for axes in panels:
            axes.axvline(time, color=_MEDIAN, linestyle=":", linewidth=0.9)
        if len(losses) <= _MOST_LOSSES_NAMED:
            where = panels[0].get_xaxis_transform()
            panels[0].text(time, 0.04, f"{node} lost", rotation=90, ha="right", transform=where)
