"""The MPI suite's plots: curves over size and node count, and comparisons."""

import csv
import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.links import rails
from seatrial.analysis.series import Series
from seatrial.analysis.sweeps import Curve, curves, differing_in
from seatrial.core.config.units import format_bytes
from seatrial.core.files import write_whole
from seatrial.report.drawing import (
    WIDTH_IN,
    Cases,
    embedded,
    over_sizes,
    plain_log_ticks,
)
from seatrial.report.legends import legend_below
from seatrial.report.table import inert
from seatrial.suites.mpi.main_results import worst_first as worst_first  # for the templates

_RATE_TITLES = {"bus_bandwidth": "Bus bandwidth", "bandwidth": "Bandwidth"}


def _panels(curve: Curve) -> tuple[Figure, dict[str, Axes]]:
    """A panel for times and one for rates, where the benchmark has them."""
    figure = Figure(figsize=(WIDTH_IN, 2.6))
    kinds = [kind for kind in ("times", "rates") if getattr(curve, kind)]
    return figure, dict(zip(kinds, figure.subplots(1, len(kinds), squeeze=False)[0], strict=True))


def _title(curve: Curve, kind: str) -> str:
    metric = next(iter(getattr(curve, kind).values())).metric
    return {"avg_time": "Time of one call", "latency": "Latency", **_RATE_TITLES}[metric]


@embedded
def against_size(cases: Cases) -> Figure:
    first, *_ = lines = curves(cases)
    figure, panels = _panels(first)
    for kind, axes in panels.items():
        for curve in lines:
            points = {size: m.value for size, m in getattr(curve, kind).items() if size}
            values = np.array(list(points.values())) / (1e9 if kind == "rates" else 1)
            axes.plot(list(points), values, marker=".", label=curve.case.spec.case)
        axes.set_title(_title(first, kind))
        if kind == "rates":
            axes.set(ylim=(0, None), ylabel="GB/s")
        else:
            axes.set(yscale="log", ylabel="µs")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
            plain_log_ticks(axes, "y")
        over_sizes(axes)
        axes.xaxis.set_major_locator(LogLocator(base=16, numticks=5 if len(panels) > 1 else 9))
    legend_below(figure)
    return figure


@embedded
def over_nodes(cases: Cases) -> Figure:
    """Time at the smallest size that moves anything, and bandwidth at the largest."""
    groups = differing_in("nodes", cases)
    first = groups[0][0]
    figure, panels = _panels(first)
    for kind, axes in panels.items():
        sizes = [size for size in getattr(first, kind) if size] or [0]
        size = max(sizes) if kind == "rates" else min(sizes)
        counts = {len(curve.case.spec.nodes) for group in groups for curve in group}
        for group in groups:
            points = sorted((len(x.case.spec.nodes), getattr(x, kind)[size].value) for x in group)
            nodes, values = np.array(points).T
            label = group[0].case.spec.case.replace(f"-{group[0].conditions['nodes']}x", "-Nx", 1)
            axes.plot(nodes, values / (1e9 if kind == "rates" else 1), marker="o", label=label)
        axes.set_xscale("log", base=2)
        axes.set_xticks(sorted(counts), [f"{count:,}" for count in sorted(counts)])
        axes.set_ylim(0, 1.1 * axes.dataLim.ymax)
        axes.set(xlabel="number of nodes (N)", ylabel="GB/s" if kind == "rates" else "µs")
        at_size = f" at {format_bytes(size, binary=True)}" if size else ""
        axes.set_title(_title(first, kind) + at_size)
        axes.grid()
    legend_below(figure)
    return figure


@embedded
def compared(cases: Cases, condition: str) -> Figure:
    """Each curve's time over that of the native loop, or of the first library that ran it."""
    groups = differing_in(condition, cases)
    figure = Figure(figsize=(WIDTH_IN, 2.6))
    axes = figure.subplots()
    for group in groups:
        base, *others = sorted(group, key=lambda curve: curve.conditions["engine"])
        for curve in others:
            label = f"{curve.case.spec.case} ÷ {base.conditions[condition]}"
            sizes = [size for size in curve.costs if size] or [0]  # Barrier has no other.
            ratios = {size or 1: curve.costs[size] / base.costs[size] for size in sizes}
            axes.plot(list(ratios), list(ratios.values()), marker=".", label=label)
    axes.axhline(1, color="#555", linewidth=0.8)
    axes.set_ylim(0, 1.1 * max(axes.dataLim.ymax, 1))
    axes.set(ylabel="times as long", title=f"Ratio of the times, by {condition}")
    over_sizes(axes)
    legend_below(figure)
    return figure


def headlines(listed: list[Series]) -> list[Series]:
    """Each sweep's results at its smallest and its largest message size."""
    shown = []
    for family in dict.fromkeys(x.family for x in listed):
        curve = [x for x in listed if x.family == family and x.role == "result"]
        sizes = sorted({x.conditions.get("size_bytes", 0) for x in curve} - {0}) or [0]
        shown += [x for x in curve if x.conditions.get("size_bytes", 0) in (sizes[0], sizes[-1])]
    return [x for x in shown if x.metric != "p50_time"]


def write_files(results: CampaignResults) -> None:
    for case in (case for case in results.cases if case.spec.suite == "mpi"):
        path = results.folder / case.spec.folder / "table.csv"
        if case.status == "measured":
            write_whole(path, case.details.get("csv") or _pairs_csv(case), durable=False)
        else:
            path.unlink(missing_ok=True)  # It would be left over from an outdated result.


def _pairs_csv(case: CaseRecord) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["rail", "node", "peer", "latency (us)", "bandwidth (MB/s)"])
    for rail in rails(case):
        name, nodes = inert(rail.name), [inert(node) for node in rail.nodes]
        pairs = zip(rail.pairs.tolist(), rail.latency_us, rail.bytes_per_s / 1e6, strict=True)
        writer.writerows([name, nodes[a], nodes[b], f"{x:g}", f"{y:g}"] for (a, b), x, y in pairs)
    return text.getvalue()
