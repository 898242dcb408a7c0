"""The few metrics that stand for a family of cases, where there is no room for all of them."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

from seatrial.core.groups import grouped

Item = TypeVar("Item")
_MOST_UNITS = 2


class Candidate(NamedTuple):
    family: Hashable
    unit: str
    sign: int  # 1 if higher is better, and -1 if lower is
    median: float


def main_metrics(listed: Iterable[Item], describe: Callable[[Item], Candidate]) -> list[Item]:
    """For each family and each of its first two units, the metric with the best median.

    That is the peak rate among precisions or message sizes, and the shortest latency.
    """
    described = [(describe(item), item) for item in listed]
    chosen = []
    for family in grouped(described, lambda x: x[0].family).values():
        for alike in list(grouped(family, lambda x: x[0].unit).values())[:_MOST_UNITS]:
            chosen.append(max(alike, key=lambda x: x[0].sign * x[0].median)[1])
    return chosen
