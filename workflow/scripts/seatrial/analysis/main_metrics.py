"""The metrics that are worth following over time, and the few that stand for their benchmark."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.series import Location, Series
from seatrial.core.groups import grouped

Item = TypeVar("Item")
_MOST_UNITS = 2


class Candidate(NamedTuple):
    family: Hashable
    unit: str
    sign: int  # 1 if higher is better, and -1 if lower is
    median: float


def results_to_follow(results: CampaignResults) -> list[Series]:
    """Without preparing steps and warm-ups. A set of runs stands for its runs."""
    skipped = {x.spec.folder for x in results.cases if x.prepares or x.spec.is_warm_up}
    skipped |= {run for x in results.cases if x.spec.is_set for run in x.needs}
    listed = (series for series in results.series if series.role == "result")
    return [series for series in listed if series.locations[0].spec.folder not in skipped]


def blamed_node(location: Location) -> str:
    """Empty if the measurement is of no single node. A file system's rate is not its client's."""
    return "" if location.subject == "storage" else location.owner


def main_metrics(listed: Iterable[Item], describe: Callable[[Item], Candidate]) -> list[Item]:
    """For each family and each of its first two units, the metric with the best median.

    That is the peak rate among precisions or message sizes, and the shortest latency. Every
    family has its first in the list before any has its second.
    """
    described = [(describe(item), item) for item in listed]
    chosen: list[list[Item]] = [[] for _ in range(_MOST_UNITS)]
    for family in grouped(described, lambda x: x[0].family).values():
        for own, alike in zip(chosen, grouped(family, lambda x: x[0].unit).values(), strict=False):
            own.append(max(alike, key=lambda x: x[0].sign * x[0].median)[1])
    return [item for own in chosen for item in own]
