"""The report's figures, as SVG in data URIs."""

import base64
import io
from collections.abc import Callable, Sequence
from functools import wraps

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from seatrial.analysis.campaign import CaseRecord
from seatrial.core.units import format_bytes, format_number, format_quantity

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_BLUE, _VERMILION, _GREEN, _ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
_COLOURS = [_BLUE, _VERMILION, _GREEN, _ORANGE, "#CC79A7", "#56B4E9"]
_WIDTH_IN = 10

Drawing = Callable[[Sequence[CaseRecord]], Figure]


def _embedded(draw: Drawing) -> Callable[[Sequence[CaseRecord]], str]:
    @wraps(draw)
    def embed(cases: Sequence[CaseRecord]) -> str:
        style = {
            "axes.prop_cycle": cycler(color=_COLOURS),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlelocation": "left",
            "axes.titlesize": 11,
            "figure.constrained_layout.use": True,
            "font.size": 9.5,
            "grid.color": "#e4e7eb",
            "legend.frameon": False,
            "svg.hashsalt": "seatrial",
            "text.parse_math": False,
        }
        svg = io.BytesIO()
        with matplotlib.rc_context(style):  # type: ignore[arg-type]
            figure = draw(cases)
            # On the figure itself, because figures get pasted into other documents.
            if any(case.spec.scale == "smoke" for case in cases):
                figure.suptitle("smoke scale", x=0.995, ha="right", size=9, color="#8a5a00")
            figure.savefig(svg, format="svg", metadata={"Date": None})
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    return embed


def _rows(count: int, columns: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(_WIDTH_IN, 1.6 + 0.38 * count))
    axes = list(figure.subplots(1, columns, sharey=True, squeeze=False)[0])
    axes[0].set_ylim(count - 0.5, -0.5)
    return figure, axes


def _plain_log_ticks(axes: Axes, name: str) -> None:
    axis = getattr(axes, f"{name}axis")
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())


@_embedded
def training(cases: Sequence[CaseRecord]) -> Figure:
    figure, (time, latency) = _rows(len(cases), columns=2)
    rows = range(len(cases))
    left = [0.0] * len(cases)
    for metric, label, colour in (
        ("au", "computing (AU)", _BLUE),
        ("data_wait", "waiting for data", _VERMILION),
        ("barrier_wait", "for other ranks", _ORANGE),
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
    _plain_log_ticks(latency, "x")
    figure.legend(loc="outside lower center", ncols=8, columnspacing=1.2, handletextpad=0.4)
    return figure


def _training_label(case: CaseRecord) -> str:
    cache = case.one("au").conditions["cache"]
    return case.spec.case + (f"\ncache {cache}" if cache in ("warm", "resident", "reread") else "")


@_embedded
def mpi_sweeps(cases: Sequence[CaseRecord]) -> Figure:
    figure = Figure(figsize=(_WIDTH_IN, 3.4))
    time, bandwidth = figure.subplots(1, 2, sharex=True)
    for case in cases:
        for axes, metric, divisor in ((time, "avg_time", 1), (bandwidth, "bus_bandwidth", 1e9)):
            points = [m for m in case.all(metric) if m.conditions["size_bytes"]]
            sizes = [m.conditions["size_bytes"] for m in points]
            axes.plot(sizes, [m.value / divisor for m in points], ".-", label=case.spec.case)
    time.set(yscale="log", ylabel="µs", title="Time of one call")
    time.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    _plain_log_ticks(time, "y")
    time.legend()
    bandwidth.set(ylim=(0, None), ylabel="GB/s", title="Bus bandwidth")
    for axes in (time, bandwidth):
        axes.set_xscale("log", base=2)
        axes.set_xlabel("message size")
        axes.xaxis.set_major_locator(LogLocator(base=16))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: format_bytes(x, binary=True)))
        axes.grid()
    return figure


@_embedded
def gemm(cases: Sequence[CaseRecord]) -> Figure:
    """One row for each kind of product, with a dot for each timed call on any device."""
    groups: dict[str, list[float]] = {}
    for m in (m for case in cases if case.result for m in case.result.measurements):
        groups.setdefault(f"{m.metric}\n{m.conditions['device']}", []).extend(m.samples)
    figure, (axes,) = _rows(len(groups))
    for row, samples in enumerate(groups.values()):
        rate = len(samples) / sum(1 / sample for sample in samples)
        axes.barh(row, rate, 0.6, color="#b7d7ea")
        axes.plot(samples, [row] * len(samples), "|", color=_BLUE, markersize=10)
        label = format_quantity(rate, "GFLOP/s")
        axes.annotate(label, (max(samples), row), (6, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(groups)), list(groups))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: format_number(x)))
    axes.margins(x=0.15)
    axes.set(xlabel="GFLOP/s; a mark for each timed product", title="Matrix multiplication")
    return figure
