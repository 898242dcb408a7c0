"""A campaign's few main figures, for the page's cards, the terminal and Markdown."""

from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.series import Series
from seatrial.core.config.units import format_quantity


@dataclass(frozen=True)
class MainResult:
    suite: str
    label: str  # what was measured. It also says if that was a smoke run, or on a CPU.
    value: str
    detail: str
    anchor: str  # the id of its section in the page, without the "#"


def main_results(results: CampaignResults) -> list[MainResult]:
    """A built-in suite gives them in its module `main_results`, which loads no matplotlib."""
    found: list[MainResult] = []
    for suite in dict.fromkeys(case.spec.suite for case in results.cases):
        package = f"seatrial.suites.{suite}"
        if suite.isidentifier() and find_spec(package) and find_spec(f"{package}.main_results"):
            found += import_module(f"{package}.main_results").main_results(results)
    if results.plan.scale == "smoke":
        return [replace(x, label=f"{x.label} (smoke run)") for x in found]
    return found


def on_device(label: str, device: object) -> str:
    """A CPU's figure must never pass for a GPU's."""
    return f"{label} on the CPU" if str(device).startswith("CPU") else label


def worst_value(series: Series) -> str:
    return format_quantity(series.worst[1], series.unit)


def worst_part(series: Series) -> str:
    """Where `worst_value` was measured, and what the other parts give."""
    location, count = series.worst[0], len(series.locations)
    if count == 1:
        return f"on {location.label}"
    median = format_quantity(series.median, series.unit)
    return f"on {location.label}, the worst of {count:,}; the median is {median}"
