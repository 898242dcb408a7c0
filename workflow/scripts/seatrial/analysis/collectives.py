"""Benchmarks that ran on groups of nodes: which groups are slow, and which node they share."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seatrial.analysis import noise
from seatrial.analysis.findings import Finding, with_readings
from seatrial.analysis.parts import headlines
from seatrial.analysis.screening import GROSS, SERIOUS
from seatrial.analysis.series import Series
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import format_quantity
from seatrial.core.groups import grouped
from seatrial.core.spec import Spec

_SLOW = noise.as_loss(0.15)
_NOTHING = 1e-9  # of the best rate, in place of a rate of zero


class _Reading(NamedTuple):
    """How one group stands among those of its division."""

    loss: float
    usual: float
    series: Series
    position: int

    @property
    def spec(self) -> Spec:
        return self.series.locations[self.position].spec

    @property
    def crowding(self) -> str:
        return self.series.crowding(self.position)

    @property
    def is_confirmed(self) -> bool:
        return self.series.is_repeated(self.position) or (self.loss > GROSS and not self.crowding)

    @property
    def text(self) -> str:
        evidence = self.series.evidence(self.position)
        value, usual = (format_quantity(x, evidence.unit) for x in (evidence.value, self.usual))
        text = f"{evidence.name} is {value}, and in healthy groups {usual}"
        return with_readings(text, evidence) + self.crowding


def of_collectives(listed: Sequence[Series]) -> Iterator[Finding]:
    of_groups = [
        series
        for series in listed
        if series.family.endswith("nodes-*") and series.role == "result"
        if series.locations[0].subject == "node" and not series.locations[0].node
    ]
    for own in grouped(headlines(of_groups), lambda x: (x.suite, x.family)).values():
        rates = [series for series in own if series.metric.endswith("_busbw")]
        by_case = grouped(_readings(rates or own), lambda reading: reading.spec.folder).values()
        # Each operation takes another path. Other programs' metrics are judged together.
        rank = (lambda count: -1) if rates else (lambda count: (count - 1) // 2)
        yield from _findings([sorted(x, key=lambda x: x.loss)[rank(len(x))] for x in by_case])


def _readings(listed: list[Series]) -> Iterator[_Reading]:
    """The two divisions are compared apart, as the groups of one cross more switches."""
    places = [(series, index) for series in listed for index in range(len(series.column))]

    def division(place: tuple[Series, int]) -> tuple[object, ...]:
        series, index = place
        size = series.conditions.get("size_bytes")
        return series.metric, size, series.locations[index].spec.case.rstrip("0123456789")

    for groups in grouped(places, division).values():
        values, sign = np.array([series.column[x] for series, x in groups]), groups[0][0].sign
        if len(values) < 2 or values.max() <= 0:
            continue
        firsts = np.array([series.first_reading(x) for series, x in groups])
        speeds, first_speeds = sign * np.log(np.maximum([values, firsts], _NOTHING * values.max()))
        # Peers that have since been measured alone are no standard for a group that has not.
        of_all, of_crowded = _usual(speeds), _usual(first_speeds)
        for (series, index), speed in zip(groups, speeds.tolist(), strict=True):
            usual = of_crowded if series.is_crowded(index) else of_all
            yield _Reading(usual - speed, float(np.exp(sign * usual)), series, index)


def _usual(speeds: noise.Values) -> float:
    healthy = np.sort(speeds[noise.healthy(speeds, _SLOW / 2)])
    return float(healthy[len(healthy) // 2])


def _findings(groups: list[_Reading]) -> Iterator[Finding]:
    """Two bad nodes can put a good one into slow groups only, so that alone blames no node."""
    by_node: dict[str, list[_Reading]] = {}
    for group in groups:
        for node in group.spec.nodes:
            by_node.setdefault(node, []).append(group)
    in_slow = {x for x, own in by_node.items() if own[1:] and all(g.loss > _SLOW for g in own)}
    blamed = {
        node
        for node in in_slow
        if any(len(in_slow.intersection(group.spec.nodes)) == 1 for group in by_node[node])
    }
    for node in sorted(blamed):
        least = min(by_node[node], key=lambda group: group.loss)
        # Its groups ran at different times, and confirm each other if each had the fabric alone.
        is_confirmed = not any(group.crowding for group in by_node[node])
        yield Finding(
            *("outlier", node, f"each of its groups is slow: {least.text}"),
            *(least.spec.family_folder, "check the cable" if is_confirmed else "measure again"),
            is_confirmed=is_confirmed,
            is_serious=is_confirmed and least.loss >= SERIOUS,
            loss=noise.as_share(least.loss),
            to_repeat=tuple(group.spec.folder for group in by_node[node]),
        )
    for group in (x for x in groups if x.loss > _SLOW and blamed.isdisjoint(x.spec.nodes)):
        nodes, text = group.spec.nodes, f"the group {fold(group.spec.nodes)} is slow: {group.text}"
        if likely := in_slow.intersection(nodes):
            text += f"; the other groups of {fold(likely)} are slow too"
        yield Finding(
            *("network", "", text, group.spec.folder),
            remedy="check the cable" if group.is_confirmed else "measure again",
            ends=tuple(sorted(likely)) or nodes,
            is_confirmed=group.is_confirmed,
            is_serious=group.is_confirmed and group.loss >= SERIOUS,
            evidence=group.series.evidence(group.position),
            loss=noise.as_share(group.loss),
            to_repeat=(group.spec.folder,),
        )
