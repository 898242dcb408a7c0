"""The figures of the MPI and node suites."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator

from seatrial.analysis.campaign import CaseRecord
from seatrial.core.units import format_bytes, format_number, format_quantity
from seatrial.report.drawing import BLUE, WIDTH_IN, embedded, in_rows, plain_log_ticks


@embedded
def mpi_sweeps(cases: Sequence[CaseRecord]) -> Figure:
    figure = Figure(figsize=(WIDTH_IN, 3.4))
    time, bandwidth = figure.subplots(1, 2, sharex=True)
    for case in cases:
        for axes, metric, divisor in ((time, "avg_time", 1), (bandwidth, "bus_bandwidth", 1e9)):
            points = [m for m in case.all(metric) if m.conditions["size_bytes"]]
            sizes = [m.conditions["size_bytes"] for m in points]
            axes.plot(sizes, [m.value / divisor for m in points], ".-", label=case.spec.case)
    time.set(yscale="log", ylabel="µs", title="Time of one call")
    time.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    plain_log_ticks(time, "y")
    time.legend()
    bandwidth.set(ylim=(0, None), ylabel="GB/s", title="Bus bandwidth")
    for axes in (time, bandwidth):
        axes.set_xscale("log", base=2)
        axes.set_xlabel("message size")
        axes.xaxis.set_major_locator(LogLocator(base=16))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: format_bytes(x, binary=True)))
        axes.grid()
    return figure


@embedded
def gemm(cases: Sequence[CaseRecord]) -> Figure:
    """One row for each kind of product, with a dot for each timed call on any device."""
    groups: dict[str, list[float]] = {}
    for m in (m for case in cases if case.result for m in case.result.measurements):
        groups.setdefault(f"{m.metric}\n{m.conditions['device']}", []).extend(m.samples)
    figure, (axes,) = in_rows(len(groups))
    for row, samples in enumerate(groups.values()):
        rate = len(samples) / sum(1 / sample for sample in samples)
        axes.barh(row, rate, 0.6, color="#b7d7ea")
        axes.plot(samples, [row] * len(samples), "|", color=BLUE, markersize=10)
        label = format_quantity(rate, "GFLOP/s")
        axes.annotate(label, (max(samples), row), (6, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(groups)), list(groups))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: format_number(x)))
    axes.margins(x=0.15)
    axes.set(xlabel="GFLOP/s; a mark for each timed product", title="Matrix multiplication")
    return figure
