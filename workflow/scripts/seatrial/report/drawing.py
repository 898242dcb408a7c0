"""The style of all plots, and their embedding in the page as SVG."""

import base64
import io
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Concatenate, ParamSpec

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from seatrial.analysis.campaign import CaseRecord
from seatrial.core.config.units import format_bytes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
COLOURS = [BLUE, VERMILION, GREEN, ORANGE, "#CC79A7", "#56B4E9"]
WIDTH_IN = 7  # as on paper, so that a font keeps its size there

Cases = Sequence[CaseRecord]
More = ParamSpec("More")


def embedded(
    draw: Callable[Concatenate[Cases, More], Figure],
) -> Callable[Concatenate[Cases, More], str]:
    @wraps(draw)
    def embed(cases: Cases, /, *more: More.args, **named: More.kwargs) -> str:
        style = {
            "axes.prop_cycle": cycler(linestyle=["-", "--", ":", "-."]) * cycler(color=COLOURS),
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
            figure = draw(cases, *more, **named)
            # On the plot itself, because plots get pasted into other documents.
            if any(case.spec.scale == "smoke" for case in cases):
                figure.suptitle("smoke scale", x=0.995, ha="right", size=9, color="#8a5a00")
            figure.savefig(svg, format="svg", metadata={"Date": None})
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    return embed


def in_rows(count: int, columns: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(WIDTH_IN, 1.6 + 0.38 * count))
    axes = list(figure.subplots(1, columns, sharey=True, squeeze=False)[0])
    axes[0].set_ylim(count - 0.5, -0.5)
    return figure, axes


def plain_log_ticks(axes: Axes, name: str) -> None:
    axis = getattr(axes, f"{name}axis")
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())


def over_sizes(axes: Axes) -> None:
    axes.set_xscale("log", base=2)
    axes.set_xlabel("message size")
    axes.xaxis.set_major_locator(LogLocator(base=16))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: format_bytes(x, binary=True)))
    axes.grid()
