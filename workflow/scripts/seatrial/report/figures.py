"""The figures of the node suite."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from seatrial.analysis.campaign import CaseRecord
from seatrial.core.units import format_number, format_quantity
from seatrial.report.drawing import BLUE, embedded, in_rows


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
