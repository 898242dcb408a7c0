"""The node suite's plots, and the rows of its tables."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from seatrial.analysis import fsdp, parts
from seatrial.analysis.series import Series
from seatrial.core.config.units import counted
from seatrial.core.health import POWER_CAP
from seatrial.report.drawing import WIDTH_IN, Cases, embedded, over_sizes
from seatrial.report.legends import legend_below
from seatrial.suites.node import search_report

__all__ = ["fsdp", "search_report"]  # for the templates
_MAX_NAMED_LINES = 6
_LEAST_NODES, _LEAST_GPUS = 16, 8  # rows of a table that could have one for every node or GPU
TRAILING = 0.95  # of the median
_OF_GROUPS = ("nccl-bw", "rccl-bw", "nccl-tests", "seeded-training")
_BANDWIDTHS = ("busbw", "_bw", "bus_bandwidth")


@embedded
def bandwidth_over_sizes(cases: Cases, listed: list[Series]) -> Figure:
    curves = parts.curves(listed)
    drawn = [x for (metric, *_), x in curves.items() if str(metric).endswith(_BANDWIDTHS)]
    figure = Figure(figsize=(WIDTH_IN, 2.8))
    axes = figure.subplots()
    for curve in drawn:
        facts = curve[0].conditions
        label = str(facts["operation"])
        if "ranks" in facts:
            label += f", {facts['ranks']} ranks on {counted(int(facts['nodes']), 'node')}"
        if "placement" in facts:
            label += f" {facts['placement']}, {facts['gpus']} GPUs"
            label += f" on {counted(int(facts['nodes']), 'node')}"
        sizes = [x.conditions["size_bytes"] for x in curve]
        medians, slowest = [x.median for x in curve], [x.worst[1] for x in curve]
        (line,) = axes.plot(sizes, medians, marker=".", label=label)
        axes.fill_between(sizes, slowest, medians, color=line.get_color(), alpha=0.2, linewidth=0)
    is_of_a_bus = any({"ranks", "placement"} & x[0].conditions.keys() for x in drawn)
    title = "Bus bandwidth" if is_of_a_bus else "Bandwidth"
    axes.set(
        ylim=(0, None), ylabel="GB/s", title=f"{title}: the median, shaded down to the slowest"
    )
    over_sizes(axes)
    legend_below(figure)
    return figure


@embedded
def burn_in(cases: Cases) -> Figure:
    """Each device's rate over time. The slowest few are coloured and named."""
    lines = [
        (m, case.details["parts"][f"{m.node} {m.part}"]["sampled_at_s"])
        for case in cases
        if case.result
        for m in case.result.measurements
        if m.samples
    ]
    lines.sort(key=lambda line: line[0].value)
    divisor, unit = (1000, "TFLOP/s") if lines and lines[-1][0].value >= 1000 else (1, "GFLOP/s")
    courses = [np.column_stack([times_s, np.divide(m.samples, divisor)]) for m, times_s in lines]
    figure = Figure(figsize=(WIDTH_IN, 2.8))
    axes = figure.subplots()
    for (m, _), course in zip(lines[:_MAX_NAMED_LINES], courses, strict=False):
        axes.plot(*course.T, label=f"{m.node} {m.part}")
    rest = courses[_MAX_NAMED_LINES:]
    axes.add_collection(LineCollection(rest, color="#c5cbd3", zorder=1, rasterized=True))
    axes.set_ylim(0, 1.1 * axes.dataLim.ymax)
    axes.set(xlabel="seconds", ylabel=unit, title="Rate of each device; the slowest are named")
    axes.grid()
    legend_below(figure)
    return figure


def standings(listed: list[Series]) -> dict[str, dict[str, float]]:
    """For each benchmark and node, its worst measurement as a share of the median."""
    return parts.worst_by_node([x for x in listed if x.benchmark not in _OF_GROUPS])


def worst_nodes(shares: dict[str, dict[str, float]]) -> list[str]:
    """Every node that trails its peers, and the next few. The worst come first."""
    lowest: dict[str, float] = {}
    for node, share in (item for of_benchmark in shares.values() for item in of_benchmark.items()):
        lowest[node] = min(share, lowest.get(node, share))
    trailing = sum(share < TRAILING for share in lowest.values())
    return sorted(lowest, key=lowest.__getitem__)[: max(trailing, _LEAST_NODES)]


def worst_sensors(cases: Cases) -> list[tuple[str, dict[str, Any]]]:
    """Every GPU that was slowed by more than its power limit, and then the hottest few."""
    every = parts.sensors(cases)
    slowed = {gpu for gpu, read in every.items() if read["throttled_percent"].keys() - {POWER_CAP}}
    ordered = sorted(every.items(), key=lambda item: item[0] not in slowed)
    return ordered[: max(len(slowed), _LEAST_GPUS)]
