"""The node suite's measurements, as the report sets them side by side."""

import re
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis.campaign import CaseRecord
from seatrial.analysis.series import Series
from seatrial.core.groups import grouped


def standing(series: Series) -> NDArray[np.float64]:
    """Each location's value over the median, such that less is worse. Counts of 0 have none."""
    values = np.where((series.values > 0) & (series.median > 0), series.values, np.nan)
    return values / (series.median or 1) if series.better == "higher" else series.median / values


def labels(series: Series) -> list[str]:
    """Without a part that the metric names already."""
    return [x.node if x.part and x.part in series.metric else x.label for x in series.locations]


def by_label(series: Series) -> dict[str, float]:
    return dict(zip(labels(series), series.column, strict=True))


def curves(listed: Iterable[Series]) -> dict[tuple[object, ...], list[Series]]:
    """The measurements that are points of a sweep over sizes."""

    def curve(series: Series) -> tuple[object, ...]:
        rest = (item for item in series.conditions.items() if item[0] != "size_bytes")
        return re.sub(r"_\d+", "", series.metric), series.family, *rest

    return grouped((x for x in listed if {"operation", "size_bytes"} <= x.conditions.keys()), curve)


def headlines(listed: Sequence[Series]) -> list[Series]:
    """Of a sweep over sizes, only the largest."""
    by_size = (sorted(x, key=lambda x: x.conditions["size_bytes"]) for x in curves(listed).values())
    smaller = {series for curve in by_size for series in curve[:-1]}
    return [series for series in listed if series not in smaller]


def comparable(listed: Iterable[Series]) -> list[Series]:
    return [series for series in listed if len(series.locations) > 1 and series.median > 0]


def locations(listed: Iterable[Series]) -> list[str]:
    """Their labels, each once."""
    found: dict[str, None] = {}
    for alike in _with_equal_locations(listed):
        own_parts = {x.part for x in alike[0].locations}
        by_parts_named = {tuple(x for x in own_parts if x in y.metric): y for y in alike}
        for series in by_parts_named.values():
            found |= dict.fromkeys(labels(series))
    return list(found)


def _with_equal_locations(listed: Iterable[Series]) -> list[list[Series]]:
    """Runs of neighbours. Most metrics of a benchmark come from the same parts."""
    return [list(run) for _, run in groupby(listed, lambda series: series.locations)]


def worst_by_node(listed: Sequence[Series]) -> dict[str, dict[str, float]]:
    """For each benchmark and node, the lowest standing of any of its parts in any headline."""
    found: dict[str, dict[str, float]] = {}
    for alike in _with_equal_locations(comparable(headlines(listed))):
        worst = found.setdefault(alike[0].benchmark, {})
        shares = reduce(np.fmin, map(standing, alike)).tolist()
        for location, share in zip(alike[0].locations, shares, strict=True):
            if location.node and share < worst.get(location.node, np.inf):
                worst[location.node] = share
    return {benchmark: worst for benchmark, worst in found.items() if len(worst) > 1}


def sensors(cases: Iterable[CaseRecord]) -> dict[str, dict[str, Any]]:
    """For each GPU, the readings of the case in which it was hottest. The hottest come first."""

    def heat(readings: dict[str, Any]) -> float:
        return float((readings["temperature_c"] or {}).get("most", 0))

    found: dict[str, dict[str, Any]] = {}
    for case in cases:
        for gpu, details in case.details.get("parts", {}).items():
            if readings := details.get("sensors"):
                both = [readings | {"case": case.spec.benchmark}, *filter(None, [found.get(gpu)])]
                found[gpu] = max(both, key=heat)
    return dict(sorted(found.items(), key=lambda item: -heat(item[1])))
