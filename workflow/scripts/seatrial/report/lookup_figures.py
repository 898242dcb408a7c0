"""Every node's figures beside those of its peers, for the look-up and the heat maps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from seatrial.analysis.conditions import in_words
from seatrial.analysis.noise import Values
from seatrial.analysis.peers import Fleet, NodeType, Peers, is_compared
from seatrial.analysis.series import Location, Series
from seatrial.analysis.verdict import Verdict
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.config.units import format_beside, format_quantity
from seatrial.core.groups import grouped
from seatrial.core.result import shared_conditions
from seatrial.report.levels import levels_of
from seatrial.report.packing import Codes

_UNKNOWN = NodeType("")
_ROLES = ("result", "detail", "sensor", "context")  # A page that is too large drops the last first.


@dataclass(frozen=True)
class Figures:
    """One metric of parts that ought to be alike."""

    content: dict[str, Any]  # as the page reads it
    members: list[tuple[Series, list[int]]]
    levels: Codes  # of each value, member by member


def figures_of(verdict: Verdict) -> list[Figures]:
    """Those that matter most come first: with a finding, and then by their role."""
    names = {x.evidence.name for x in verdict.findings if x.evidence}
    every = list(_peers(verdict))
    every.sort(key=lambda x: (x.first.name not in names, _ROLES.index(x.first.role)))
    return [_figures(peers, verdict) for peers in every]


def nodes_of(location: Location) -> tuple[str, ...]:
    """The nodes that a value says something about. A client says nothing about its storage."""
    if location.owner:
        return (location.owner,)
    return () if location.subject == "storage" else location.spec.nodes


def _peers(verdict: Verdict) -> Iterator[Peers]:
    """The peers of the outlier analysis, and the like for the series that it leaves alone."""
    results = verdict.results
    fleet = Fleet(results)
    yield from fleet.peers({x: x.indexes() for x in results.series})
    for series in results.with_sensors:
        is_done = series.role != "sensor" and is_compared(series)
        is_of_all_nodes = len(series.locations) == 1 and not series.locations[0].owner
        if not is_done and not is_of_all_nodes:
            yield from _by_node_type(series, fleet)


def _by_node_type(series: Series, fleet: Fleet) -> Iterator[Peers]:
    """Rails may differ by design, so each is compared with the same rail of the other nodes."""
    locations = series.locations
    by_rail = locations[0].subject == "cluster" and series.suite != BURN_IN

    def key(index: int) -> tuple[NodeType, str]:
        x = locations[index]
        return fleet.types.get(x.node or x.spec.nodes[0], _UNKNOWN), x.part if by_rail else ""

    for (kind, _), chosen in grouped(range(len(locations)), key).items():
        yield Peers([(series, chosen)], kind)


def _figures(peers: Peers, verdict: Verdict) -> Figures:
    first = peers.first
    values = np.concatenate([series.values[chosen] for series, chosen in peers.members])
    limits = np.concatenate([_missed_limits(x, verdict)[chosen] for x, chosen in peers.members])
    median = float(np.median(values))
    levels, codes = levels_of(values, first.unit, median, limits)
    content = {
        "benchmark": "burn-in" if first.suite == BURN_IN else first.benchmark,
        "family": first.family,
        "name": first.name if len({x.name for x, _ in peers.members}) == 1 else first.common_metric,
        "conditions": _as_text(shared_conditions([series for series, _ in peers.members])),
        # The direction that is better. Context and sensors are not judged against peers.
        "sign": first.sign if first.role in ("result", "detail") else 0,
        "count": len(values),
        "median": _median_text(median, values, limits, first.unit),
        "least": levels.texts[codes[values.argmin()]],
        "most": levels.texts[codes[values.argmax()]],
        "levels": levels._asdict(),
    }
    return Figures(content, peers.members, codes)


def _median_text(median: float, values: Values, limits: Values, unit: str) -> str:
    """If the middle value misses a limit, the median must not be rounded to that limit either."""
    limit = float(limits[np.abs(values - median).argmin()])
    return (
        format_quantity(median, unit) if np.isnan(limit) else format_beside(median, limit, unit)[0]
    )


def _missed_limits(series: Series, verdict: Verdict) -> Values:
    """For each value, the limit that it misses, or NaN. Of several, it is the nearest."""
    values, found = series.values, np.full(len(series.column), np.nan)
    if series.floor is not None:
        found[values < series.floor] = series.floor
    for judgement in filter(None, [*verdict.judgements, verdict.reference]):
        if missed := judgement.missed_limits.get(series):
            indexes, limits = missed
            own = values[indexes]
            is_nearer = ~(np.abs(found[indexes] - own) <= np.abs(limits - own))
            found[indexes[is_nearer]] = limits[is_nearer]
    return found


def _as_text(conditions: dict[str, Any]) -> dict[str, str]:
    return {key: in_words(key, value) for key, value in conditions.items()}


class Places:
    """Numbers the parts that were measured, and the lists of them that most series share."""

    def __init__(self) -> None:
        self.places: dict[tuple[tuple[str, ...], str, str], int] = {}  # by nodes, part and label
        self.lists: dict[tuple[int, ...], int] = {}
        self._known: dict[Location, int] = {}
        self._last: tuple[list[Location], list[int], int] = [], [], 0

    def members(self, figures: Figures, numbers: dict[Series, int]) -> list[dict[str, Any]]:
        return [
            {
                "series": numbers[series],
                "name": series.name,
                "metric": series.metric,
                "conditions": _as_text(series.conditions),
                "places": self._list_of(series.locations, chosen),
            }
            for series, chosen in figures.members
        ]

    def _list_of(self, locations: list[Location], chosen: list[int]) -> int:
        if self._last[:2] != (locations, chosen):
            places = tuple(self._place_of(locations[index]) for index in chosen)
            self._last = locations, chosen, self.lists.setdefault(places, len(self.lists))
        return self._last[2]

    def _place_of(self, location: Location) -> int:
        if location not in self._known:
            where = location.node or location.label.removesuffix(location.part).strip()
            place = nodes_of(location), location.part, where
            self._known[location] = self.places.setdefault(place, len(self.places))
        return self._known[location]
