"""The plots of a sweep: lines over a setting that is a number, and otherwise bars."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullLocator
from matplotlib.transforms import ScaledTranslation

from seatrial.analysis.campaign import CaseRecord
from seatrial.analysis.case_settings import Point
from seatrial.analysis.conditions import setting_in_words
from seatrial.analysis.storage_readings import Reading, reading, why_missing
from seatrial.analysis.storage_sweeps import Sweep
from seatrial.core.groups import grouped
from seatrial.report.drawing import COLOURS, WIDTH_IN, embedded, in_rows
from seatrial.report.legends import legend_below
from seatrial.suites.storage.main_results import is_outside_rules

MOST_PLOTS = 8
_MOST_BARS, _LABEL_WIDTH, _MOST_CHARACTERS, _AXIS_CHARACTERS = 18, 26, 76, 38
_MARKERS, _INK = "osD^vP", "#323f4b"
_IN_MEMORY = "may be the page cache's speed"
Lines = dict[str, list[Point]]  # by their labels


def parts(sweep: Sweep) -> Iterator[tuple[str, Lines]]:
    """For each plot, its caption and lines. A third setting, or too many lines, take more."""
    _, *second = sweep.keys[:2]
    for caption, own in grouped(sweep.rows, lambda x: sweep.place(x, sweep.keys[2:])).items():
        lines = list(grouped(own, lambda x: sweep.place(x, second)).items())
        most = len(COLOURS)
        if not sweep.is_numeric(sweep.keys[0]):
            most = min(max(_MOST_BARS // len(lines[0][1]), 1), most)
        for start in range(0, len(lines), most):
            yield caption, dict(lines[start : start + most])


def plot(sweep: Sweep, lines: Lines) -> str:
    return _plot([x.first for own in lines.values() for x in own], sweep, lines)


@embedded
def _plot(_: Sequence[CaseRecord], sweep: Sweep, lines: Lines) -> Figure:
    is_numeric, every = sweep.is_numeric(sweep.keys[0]), [x for y in lines.values() for x in y]
    if is_numeric:
        figure = Figure(figsize=(WIDTH_IN, 2.9))
        panels = list(figure.subplots(1, len(sweep.metrics), sharex=True, squeeze=False)[0])
    else:
        figure, panels = in_rows(len(every), len(sweep.metrics))
    shown: list[Reading] = []
    for axes, (metric, title) in zip(panels, sweep.metrics.items(), strict=True):
        readings = {x: own for x in every if (own := reading(x, metric))}
        top = max((x.span[1] for x in readings.values()), default=0)
        unit, size = _unit(metric, top)
        (_draw_lines if is_numeric else _draw_bars)(axes, sweep, lines, readings, size)
        values = axes.yaxis if is_numeric else axes.xaxis
        limit = max(top, 100) * 1.04 if metric == "au" else 1.08 * top / size or 1
        axes.set(**{"ylim" if is_numeric else "xlim": (0, limit)}, title=title)
        values.set_label_text(unit)
        values.set_major_locator(
            MaxNLocator(6, steps=[1, 2, 5, 10], integer=unit == "accelerators")
        )
        values.grid()
        axes.set_axisbelow(True)
        for floor in {x.floor for x in readings.values() if x.floor}:
            (axes.axhline if is_numeric else axes.axvline)(floor, c="black", ls="--", lw=1)
        shown += readings.values()
    legend_below(figure, list(_legend(lines, shown, is_numeric=is_numeric)))
    return figure


def _unit(metric: str, top: float) -> tuple[str, float]:
    if metric in ("au", "accelerators"):
        return "%" if metric == "au" else metric, 1
    return ("GB/s", 1e9) if top >= 1e9 else ("MB/s", 1e6)


def _draw_lines(
    axes: Axes, sweep: Sweep, lines: Lines, readings: dict[Point, Reading], size: float
) -> None:
    key, inches = sweep.keys[0], axes.figure.dpi_scale_trans
    _over(axes, key, sweep.choices(key))
    for number, own in enumerate(lines.values()):
        colour, marker = COLOURS[number], _MARKERS[number]
        places = [sweep.values[x][key] for x in own]
        values = [readings[x].value / size if x in readings else math.nan for x in own]
        axes.plot(places, values, "-", color=colour)  # It breaks at a point without a result.
        for point, x, y in zip(own, places, values, strict=True):
            if found := readings.get(point):
                axes.plot([x, x], [end / size for end in found.span], "_-", color=colour, lw=1)
                fill = "white" if found.cache else colour
                axes.plot(x, y, marker, color=colour, markerfacecolor=fill, markersize=5)
                if found.is_a_least:
                    axes.annotate("≥", (x, y), (-12, 2), textcoords="offset points", color=colour)
            elif why_missing(point)[0]:  # On the axis, so that it is not read as a value.
                axes.axvline(x, color=colour, ls=":", lw=1)
                aside = ScaledTranslation(0.03 * (2 * number + 1 - len(lines)), 0, inches)
                axes.plot(
                    x, 0, "x", color=colour, mew=2, transform=axes.transData + aside, clip_on=False
                )


def _over(axes: Axes, key: str, choices: list[float]) -> None:
    """Values that double are spaced evenly. A zero, as in `read_threads`, comes one step before."""
    positive = [x for x in choices if x > 0]
    places = choices
    if positive[2:] and choices[0] >= 0 and _is_geometric(positive):
        if choices[0]:
            axes.set_xscale("log", base=2)
        else:
            axes.set_xscale("symlog", base=2, linthresh=positive[0], linscale=0.5)
        places = [math.log2(x or positive[0] / 2) for x in choices]
    labels = [setting_in_words(key, x) for x in choices]
    least_gap = (places[-1] - places[0]) * (max(map(len, labels)) + 1) / _AXIS_CHARACTERS
    kept = [0]
    for index, place in enumerate(places):
        if place - places[kept[-1]] >= least_gap:
            kept.append(index)
    axes.set_xticks([choices[x] for x in kept], [labels[x] for x in kept])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.plot([choices[0], choices[-1]], [0, 0], ls="none")  # The axis also spans failed points.
    axes.set_xlabel(key)


def _is_geometric(values: list[float]) -> bool:
    """Whether their steps are more even on a logarithmic axis."""
    linear = [b - a for a, b in pairwise(values)]
    logarithmic = [math.log(b / a) for a, b in pairwise(values)]
    return min(logarithmic) / sum(logarithmic) > min(linear) / sum(linear)


def _draw_bars(
    axes: Axes, sweep: Sweep, lines: Lines, readings: dict[Point, Reading], size: float
) -> None:
    key, choices = sweep.keys[0], sweep.choices(sweep.keys[0])
    bars = [(x, COLOURS[number]) for number, own in enumerate(lines.values()) for x in own]
    bars.sort(key=lambda x: choices.index(sweep.values[x[0]][key]))
    for row, (point, colour) in enumerate(bars):
        if found := readings.get(point):
            style = {"hatch": "///", "edgecolor": "white"} if found.cache else {}
            axes.barh(row, found.value / size, 0.7, color=colour, **style)  # type: ignore[arg-type]
            if found.samples[1:]:
                axes.plot([end / size for end in found.span], [row, row], "|-", color=_INK, lw=1)
            if found.is_a_least:
                axes.annotate(" ≥", (found.value / size, row), va="center")
        else:
            axes.text(0, row, f" {why_missing(point)[0]}", va="center", color=colour)
    rows = grouped(range(len(bars)), lambda row: sweep.words(bars[row][0], key))
    labels = [
        textwrap.fill(_cut(text, 2 * _LABEL_WIDTH), _LABEL_WIDTH)
        + (
            "\n(outside the rules)"
            if key == "accelerator" and is_outside_rules(bars[own[0]][0].first)
            else ""
        )
        for text, own in rows.items()
    ]
    axes.set_yticks([sum(own) / len(own) for own in rows.values()], labels)
    if axes is axes.figure.axes[0]:
        axes.set_ylabel(key.rpartition(".")[2])


def _cut(text: str, most: int) -> str:
    """Paths mostly differ at one of their ends."""
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def _legend(lines: Lines, shown: list[Reading], *, is_numeric: bool) -> Iterator[Line2D | Patch]:
    def key(label: str, **style: object) -> Line2D:
        return Line2D([], [], label=label, **{"color": _INK, "ls": "none", **style})  # type: ignore[arg-type]

    for number, (label, own) in enumerate(lines.items() if any(lines) else ()):
        text = _cut(label, _MOST_CHARACTERS)
        if all(is_outside_rules(x.first) for x in own):
            text += " (outside the rules)"
        line = key(text, color=COLOURS[number], marker=_MARKERS[number], ls="-")
        yield line if is_numeric else Patch(color=COLOURS[number], label=text)
    if any(x.floor for x in shown):
        yield key("AU floor", color="black", ls="--", lw=1)
    if kinds := dict.fromkeys(f"{x.sample}s" for x in shown if x.samples[1:]):
        yield key(f"range of the {' or '.join(kinds)}", marker="|", markersize=12)
    if any(x.cache for x in shown):
        hollow = key(_IN_MEMORY, marker="o", markerfacecolor="white")
        hatched = Patch(facecolor=_INK, edgecolor="white", hatch="///", label=_IN_MEMORY)
        yield hollow if is_numeric else hatched
    statuses = dict.fromkeys(why_missing(x)[0] for own in lines.values() for x in own)
    if is_numeric and any(statuses):
        yield key(" or ".join(filter(None, statuses)), marker="x", markeredgewidth=2)
