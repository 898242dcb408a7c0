"""The storage suite's plots, and the rows of its tables."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from seatrial.analysis.au_floor import Shortfall, shortfall
from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.case_settings import Point
from seatrial.analysis.reader_settings import explained, held_otherwise
from seatrial.analysis.reckoning import other_way
from seatrial.analysis.series import Series
from seatrial.analysis.storage import past_capacity as past_capacity  # for the templates
from seatrial.core.config.units import format_bytes
from seatrial.core.groups import grouped
from seatrial.core.result import Measurement
from seatrial.report.drawing import (
    BLUE,
    GREEN,
    ORANGE,
    VERMILION,
    WIDTH_IN,
    embedded,
    in_rows,
    plain_log_ticks,
)
from seatrial.report.legends import legend_below
from seatrial.suites.storage.main_results import limit_of as limit_of

_DOUBTFUL = ("warm", "resident", "reread", "unproven")  # cache labels
_MOST_BARS, _MOST_ROWS = 16, 8
_LABEL_WIDTH = 32  # characters
_ROW_IN, _LINE_IN = 0.38, 0.17
_PHASES = {"write_time": "Stall for a checkpoint", "read_time": "Time to restore one"}


@embedded
def training(cases: Sequence[CaseRecord]) -> Figure:
    """Of many runs, those with the least AU to spare."""
    by_margin = sorted(cases, key=lambda x: (au := x.one("au")).value - (au.floor or 0))
    drawn = {
        case.spec.folder for case in by_margin[: _most_rows(list(map(_training_label, cases)))]
    }
    total, cases = len(cases), [case for case in cases if case.spec.folder in drawn]
    figure, (time, latency) = _labelled_rows([_training_label(case) for case in cases])
    rows = range(len(cases))
    left = [0.0] * len(cases)
    for metric, label, colour in (
        ("au", "computing (AU)", BLUE),
        ("data_wait", "waiting for data", VERMILION),
        ("barrier_wait", "waiting for other ranks", ORANGE),
        ("oversleep", "waking late", "#9aa5b1"),
    ):
        shares = [case.one(metric).value for case in cases]
        time.barh(rows, shares, 0.6, left=left, color=colour, label=label)
        left = [a + b for a, b in zip(left, shares, strict=True)]
    floors = [case.one("au").floor or 0 for case in cases]
    time.plot(floors, rows, "|", color="black", markersize=20, markeredgewidth=2, label="AU floor")
    time.set(xlim=(0, 100), title="Where the time went")
    worst = f"\n(the {len(cases)} worst of {total:,} runs)" if total > len(cases) else ""
    time.set_xlabel(f"% of the time after the first step{worst}")

    for name, marker in (("p50", "o"), ("p99", "s"), ("p99.9", "^"), ("max", "x")):
        values = [case.one(f"read_latency_{name}").value for case in cases]
        latency.plot(values, rows, marker, color="#323f4b", markerfacecolor="none", label=name)
    latency.set(xscale="log", xlabel="ms", title="Latency of one read")
    latency.grid()
    plain_log_ticks(latency, "x")
    legend_below(figure)
    return figure


def _training_label(case: CaseRecord) -> str:
    cache = case.one("au").conditions["cache"]
    return _wrapped(case.label + (f", cache {cache}" if cache in _DOUBTFUL else ""))


def _wrapped(label: str) -> str:
    """A long word loses its middle, since names and paths mostly differ at one of their ends."""
    half = _LABEL_WIDTH // 2
    words = (f"{x[: half - 1]}…{x[-half:]}" if x[_LABEL_WIDTH:] else x for x in label.split())
    return textwrap.fill(" ".join(words), _LABEL_WIDTH, break_on_hyphens=False)


def _row_in(labels: list[str]) -> float:
    return max(_ROW_IN, _LINE_IN * (1 + max(label.count("\n") for label in labels)))


def _most_rows(labels: list[str]) -> int:
    """As many as fit a printed page."""
    return max(int(_MOST_BARS * _ROW_IN / _row_in(labels) + 1e-9), 1)


def _labelled_rows(labels: list[str]) -> tuple[Figure, list[Axes]]:
    """Two panels, whose rows are high enough for the longest label."""
    figure, panels = in_rows(len(labels), columns=2)
    figure.set_figheight(figure.get_figheight() + (_row_in(labels) - _ROW_IN) * len(labels))
    panels[0].set_yticks(range(len(labels)), labels)
    return figure, panels


@embedded
def checkpoints(cases: Sequence[CaseRecord]) -> Figure:
    """Of many runs, the slowest."""
    by_time = sorted(cases, key=lambda x: -max(m.value for y in _PHASES for m in x.all(y)))
    drawn = {case.spec.folder for case in by_time[: _most_rows([_wrapped(x.label) for x in cases])]}
    total, cases = len(cases), [case for case in cases if case.spec.folder in drawn]
    figure, panels = _labelled_rows([_wrapped(case.label) for case in cases])
    for axes, (metric, title) in zip(panels, _PHASES.items(), strict=True):
        for row, m in ((row, m) for row, case in enumerate(cases) for m in case.all(metric)):
            axes.barh(row, m.value, 0.6, color="#b7d7ea", label="mean")
            rows = [row] * len(m.samples)
            axes.plot(m.samples, rows, "|", color=BLUE, markersize=14, label="one checkpoint")
        axes.set(xlim=(0, None), title=title, xlabel="seconds")
    if total > len(cases):
        panels[0].set_xlabel(f"seconds\n(the {len(cases)} slowest of {total:,} runs)")
    legend_below(figure)
    return figure


@embedded
def search(cases: Sequence[CaseRecord]) -> Figure:
    (case,) = cases
    figure = Figure(figsize=(WIDTH_IN, 2.8))
    au, rate = figure.subplots(1, 2, sharex=True)
    for axes, metric, divisor in ((au, "trial_au", 1), (rate, "trial_bytes_per_second", 1e9)):
        for kinds, style, colour, label in (
            (("probe", "repeat"), "o-", BLUE, "probe"),
            (("confirm",), "D", ORANGE, "whole run"),
        ):
            trials = (m for m in case.all(metric) if m.conditions["trial"] in kinds)
            points = sorted((int(m.conditions["accelerators"]), m.value / divisor) for m in trials)
            counts, values = [x for x, _ in points], [y for _, y in points]
            axes.plot(counts, values, style, color=colour, label=label if axes is au else None)
        held, label = case.one("accelerators").value, "the most that hold the floor"
        axes.axvline(held, color="#9aa5b1", linewidth=1, zorder=0, label=label)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set_xlabel("accelerators")
        axes.grid()
    floor = case.all("trial_au")[0].floor or 0
    au.axhline(floor, color=VERMILION, linestyle="--", label="AU floor")
    own = case.one("client_au")
    accelerators = own.conditions["accelerators"]
    au.plot(accelerators, own.value, "s", color=GREEN, label="with data in memory")
    au.set(xlim=(0, None), ylim=(0, 105), ylabel="%", title="Accelerator utilization")
    ceiling, top = case.one("client_ceiling").value / 1e9, rate.get_ylim()[1]
    title = "Read rate"
    if ceiling < 4 * top:
        rate.axhline(ceiling, color=GREEN, linestyle=":", label="the client's ceiling")
        top = max(top, 1.08 * ceiling)
    else:  # The curve would be a flat line under it.
        title += f"\nThe client's ceiling is {format_bytes(ceiling * 1e9)}/s"
    rate.set(ylim=(0, top), ylabel="GB/s", title=title)
    legend_below(figure)
    return figure


def missed_floors(results: CampaignResults) -> Iterator[tuple[list[CaseRecord], Shortfall]]:
    """The runs below their floor, and why. Those of one set that share a cause come together.

    The first of them is the worst, and is the one explained.
    """
    set_of = {run: x.spec.folder for x in results.sets("storage", "training") for run in x.needs}
    runs = (x for x in results.measured("storage", "training") if not x.spec.is_warm_up)
    missed = [(x, why) for x in runs if x.result and (why := shortfall(x.result))]
    held = held_otherwise(results) if missed else {}
    missed = [(x, explained(why, held.get(x.spec.folder))) for x, why in missed]
    missed.sort(key=lambda x: x[1].au - x[1].floor)
    alike = grouped(missed, lambda x: (set_of.get(x[0].spec.folder, x[0].spec.folder), x[1].limit))
    for own in alike.values():
        yield [case for case, _ in own], own[0][1]


def note_on(point: Point) -> str:
    """For its row in a sweep. A point that the client held back says little about storage."""
    if point.case.spec.benchmark == "search":
        return limit_of(point.results, point.case)
    headings = dict.fromkeys(f"{why.heading}." for why in _shortfalls(point))
    counts = [len(m.samples) for m in point.case.result.measurements] if point.case.result else []
    is_a_mean = point.case.spec.is_set and counts[0] > 1
    return " ".join([f"Mean of {counts[0]} runs.", *headings] if is_a_mean else headings)


def is_held_by_client(point: Point) -> bool:
    """If so, its rate says little about the file system."""
    if point.case.spec.benchmark == "search":
        limits = {missed.limit} if (missed := past_capacity(point.results, point.case)) else set()
    else:
        limits = {why.limit for why in _shortfalls(point)}
    return "client" in limits


def _shortfalls(point: Point) -> list[Shortfall]:
    runs = (x.result for x in point.runs if x.result and x.spec.benchmark == "training")
    return list(filter(None, map(shortfall, runs)))


def other_ways(results: CampaignResults, cases: list[CaseRecord]) -> list[tuple[CaseRecord, str]]:
    """The results for which DLIO's way of reckoning gives other figures, and those in words."""
    found = []
    for case in cases:
        runs = (
            [results.by_folder[x] for x in case.spec.settings["runs"]]
            if case.spec.is_set
            else [case]
        )
        if text := other_way([x.result for x in runs if x.result]):
            found.append((case, text))
    return found


def slowest_ranks(case: CaseRecord) -> list[tuple[Measurement, float, float]]:
    """The few that held the others up, each with its wait for data and its lateness in percent.

    All ranks have about the same AU, since they wait for each other.
    """
    found = []
    of_first_epoch = (x for x in case.all("rank_au") if x.conditions["epoch"] == 1)
    for rank, epochs in zip(of_first_epoch, case.details["ranks"], strict=True):
        data_s, late_s, counted_s = (
            fmean(epoch["timing"][name] for epoch in epochs)
            for name in ("data_wait_s", "oversleep_s", "counted_s")
        )
        found.append((rank, 100 * data_s / counted_s, max(100 * late_s / counted_s, 0)))
    return sorted(found, key=lambda x: -x[1] - x[2])[:_MOST_ROWS]


def slowest_hosts(case: CaseRecord) -> list[tuple[str, dict[str, Measurement]]]:
    """The few whose slowest rank trails the most in either phase, with that rank's rates."""
    slowest: dict[str, dict[str, Measurement]] = {}
    shares: dict[str, float] = {}
    for phase in ("write", "read"):
        rates = sorted(case.all(f"rank_{phase}_rate"), key=lambda m: -m.value)
        for m in rates:
            slowest.setdefault(m.node, {})[phase] = m
            shares[m.node] = min(
                m.value / rates[len(rates) // 2].value, shares.get(m.node, math.inf)
            )
    return sorted(slowest.items(), key=lambda item: shares[item[0]])[:_MOST_ROWS]


def headlines(listed: list[Series]) -> list[Series]:
    shown = ("accelerators", "au", "bytes_per_second", "write_time", "read_time")
    return [x for x in listed if x.metric in shown]
