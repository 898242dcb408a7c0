"""A storage case's main values with their spread, and whether two of them differ beyond it."""

import math
from statistics import fmean, variance
from typing import Literal, NamedTuple

from seatrial.analysis.case_settings import Point
from seatrial.core.config.units import counted, format_quantity

Noise = Literal["beyond noise", "within noise", "noise unknown"]
METRICS = {  # for each benchmark, with their titles. The last of a benchmark's ranks its cases.
    "training": {"au": "AU", "bytes_per_second": "Read rate"},
    "checkpointing": {"read_rate": "Read rate", "write_rate": "Write rate"},
    "search": {"bytes_per_second": "Read rate", "accelerators": "Capacity"},
}
COLD = ("evicted", "5x memory", "bypassed", "other host")  # labels of the page cache
# Student's t for 95% on two sides, from each number of degrees of freedom on.
_T = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 8: 2.31, 12: 2.18, 20: 2.09, 60: 2.0}


class Reading(NamedTuple):
    value: float
    unit: str
    floor: float | None = None
    samples: tuple[float, ...] = ()
    sample: str = ""  # what gave each: a run, an epoch or a checkpoint
    cache: str = ""  # the page cache's label, if the value may be that of memory
    is_a_least: bool = False  # whether a search ended before it reached a limit

    @property
    def span(self) -> tuple[float, float]:
        return min(self.value, *self.samples, math.inf), max(self.value, *self.samples, -math.inf)

    @property
    def text(self) -> str:
        value = format_quantity(self.value, self.unit)
        value = value if self.unit else counted(int(self.value), "accelerator")
        return f"≥ {value}" if self.is_a_least else value

    @property
    def spread(self) -> str:
        if len(self.samples) < 2:
            return ""
        low, high = (format_quantity(x, self.unit) for x in self.span)
        if low == high:
            return ""
        if low.partition(" ")[2] == high.partition(" ")[2]:
            low = low.partition(" ")[0]
        return f"{low} to {high}"


def reading(point: Point, metric: str) -> Reading | None:
    """None if it has no result, as a set has none while it lacks a run."""
    if point.case.status != "measured" or not (found := point.case.all(metric)):
        return None
    (m,), is_search = found, point.first.spec.benchmark == "search"
    samples, sample = m.samples, "run"
    if not (point.case.spec.is_set and samples[1:]):
        samples = tuple(x for run in point.runs for own in run.all(metric) for x in own.samples)
        sample = "checkpoint" if point.first.spec.benchmark == "checkpointing" else "epoch"
    label = str(m.conditions.get("cache", ""))
    is_cold = all(x in COLD for x in label.split(", "))
    is_a_least = is_search and point.case.details["limit"] == "none"
    return Reading(m.value, m.unit, m.floor, samples, sample, "" if is_cold else label, is_a_least)


def why_missing(point: Point) -> tuple[str, str]:
    """Its status and the cause, or two empty texts. A set has those of its run that failed."""
    if point.case.status == "measured":
        return "", ""
    own = (x for x in (point.warm_up, *point.runs) if x and x.status == "failed")
    case = next(own, point.case)
    return "not measured" if case.status == "waiting" else case.status, case.cause


def noise(one: Reading, other: Reading) -> Noise:
    """Welch's test over runs. The epochs of one run can show noise, but cannot rule it out."""
    both = one, other
    if not all(x.sample == "run" for x in both):
        overlap = max(x.span[0] for x in both) <= min(x.span[1] for x in both)
        return "within noise" if overlap and any(x.samples[1:] for x in both) else "noise unknown"
    gap = abs(fmean(one.samples) - fmean(other.samples))
    errors = [(variance(x.samples) / len(x.samples), len(x.samples) - 1) for x in both]
    if not (total := sum(error for error, _ in errors)):
        return "beyond noise" if gap else "within noise"
    freedom = 1 / sum((error / total) ** 2 / own for error, own in errors)
    limit = min(t for least, t in _T.items() if least <= freedom + 1e-9)
    return "beyond noise" if gap > limit * math.sqrt(total) else "within noise"


def ratio(base: Reading, other: Reading) -> str:
    """As `1.52×`. Empty if there is none, as between two searches that reached no limit."""
    if not base.value or (base.is_a_least and other.is_a_least):
        return ""
    bound = "≥ " if other.is_a_least else "≤ " if base.is_a_least else ""
    share = other.value / base.value
    return f"{bound}{share:,.{3 if 0 < share < 0.1 else 2}f}×"
