"""The plots of the storage suite's section of the report."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from seatrial.analysis.campaign import CaseRecord
from seatrial.analysis.series import Series
from seatrial.core.config.units import format_bytes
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

_DOUBTFUL = ("warm", "resident", "reread", "unproven")  # cache labels


@embedded
def training(cases: Sequence[CaseRecord]) -> Figure:
    figure, (time, latency) = in_rows(len(cases), columns=2)
    rows = range(len(cases))
    left = [0.0] * len(cases)
    for metric, label, colour in (
        ("au", "computing (AU)", BLUE),
        ("data_wait", "waiting for data", VERMILION),
        ("barrier_wait", "for other ranks", ORANGE),
        ("oversleep", "waking late", "#9aa5b1"),
    ):
        shares = [case.one(metric).value for case in cases]
        time.barh(rows, shares, 0.6, left=left, color=colour, label=label)
        left = [a + b for a, b in zip(left, shares, strict=True)]
    floors = [case.one("au").floor or 0 for case in cases]
    time.plot(floors, rows, "|", color="black", markersize=22, markeredgewidth=2)
    time.set_yticks(rows, [_training_label(case) for case in cases])
    time.set(xlim=(0, 100), title="Where the accelerators' time went")
    time.set_xlabel("% of the time after the first step; the mark is the AU floor")

    for name, marker in (("p50", "o"), ("p99", "s"), ("p99.9", "^"), ("max", "x")):
        values = [case.one(f"read_latency_{name}").value for case in cases]
        latency.plot(values, rows, marker, color="#323f4b", markerfacecolor="none", label=name)
    latency.set(xscale="log", xlabel="ms", title="Latency of one read")
    latency.grid()
    plain_log_ticks(latency, "x")
    figure.legend(loc="outside lower center", ncols=8, columnspacing=1.2, handletextpad=0.4)
    return figure


def _training_label(case: CaseRecord) -> str:
    cache = case.one("au").conditions["cache"]
    return case.spec.case + (f"\ncache {cache}" if cache in _DOUBTFUL else "")


@embedded
def checkpoints(cases: Sequence[CaseRecord]) -> Figure:
    figure, panels = in_rows(len(cases), columns=2)
    titles = {"write_time": "Stall for a checkpoint", "read_time": "Time to restore one"}
    for axes, (metric, title) in zip(panels, titles.items(), strict=True):
        for row, m in ((row, m) for row, case in enumerate(cases) for m in case.all(metric)):
            axes.barh(row, m.value, 0.6, color="#b7d7ea")
            axes.plot(m.samples, [row] * len(m.samples), "|", color=BLUE, markersize=14)
        axes.set(xlim=(0, None), title=title, xlabel="seconds; a mark for each checkpoint")
    panels[0].set_yticks(range(len(cases)), [case.spec.case for case in cases])
    return figure


@embedded
def search(cases: Sequence[CaseRecord]) -> Figure:
    (case,) = cases
    figure = Figure(figsize=(WIDTH_IN, 3.5))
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
        axes.axvline(case.one("accelerators").value, color="#9aa5b1", linewidth=1, zorder=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_xlabel("accelerators; the grey line is the most that hold the floor")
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
        title += f"; the client's ceiling is far above, at {format_bytes(ceiling * 1e9)}/s"
    rate.set(ylim=(0, top), ylabel="GB/s", title=title)
    figure.legend(loc="outside lower center", ncols=5)
    return figure


def headlines(listed: list[Series]) -> list[Series]:
    shown = ("accelerators", "au", "bytes_per_second", "write_time", "read_time")
    return [x for x in listed if x.metric in shown]
