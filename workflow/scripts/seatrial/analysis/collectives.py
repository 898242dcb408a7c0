"""Benchmarks that ran on groups of nodes: the slow groups that nccl-search does not explain."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seatrial.analysis import collective_search, noise
from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.findings import Finding, tolerances, with_readings
from seatrial.analysis.parts import headlines
from seatrial.analysis.screening import GROSS, SERIOUS
from seatrial.analysis.series import Series
from seatrial.core.collective_search import Culprit
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import format_beside, format_share
from seatrial.core.groups import grouped
from seatrial.core.health import Remedy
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

    def text(self, allowed: Sequence[float]) -> str:
        evidence = self.series.evidence(self.position)
        value, usual = format_beside(evidence.value, self.usual, evidence.unit)
        text = f"{evidence.name} is {value}, and in healthy groups {usual}"
        text += f" ({format_share(abs(evidence.value / self.usual - 1), *allowed)} worse)"
        return with_readings(text, evidence) + self.crowding


class _Searches:
    """What the searches have named. A rail is left out, as it slows all groups alike."""

    def __init__(self, results: CampaignResults) -> None:
        self.nodes, self._culprits = set[str](), list[Culprit]()
        clears = [x for x in results.record.decisions if x.entry == "clear"]
        cleared = {(x.source, x.node) for decision in clears for x in decision.findings}
        for searched in collective_search.searches(results):
            self.nodes.update(searched.search.layout.nodes)
            self._culprits += [
                x
                for x in searched.search.conclusion.culprits
                if x.kind != "rail"
                # A wrong sum is a fault of the record, which may have been cleared.
                if x.symptom != "wrong" or (searched.case.spec.folder, x.nodes[0]) not in cleared
            ]

    def explain(self, group: _Reading) -> bool:
        """A slight fault does not explain a loss that is far greater."""
        own = (x for x in self._culprits if collective_search.is_in_the_way(x, group.spec.nodes))
        loss = max(map(collective_search.loss_of, own), default=None)
        if loss is None:
            return False
        if loss < noise.as_share(SERIOUS):  # A warning must not hide a serious loss.
            return group.loss < SERIOUS
        return loss >= noise.as_share(GROSS) or group.loss < 2 * noise.as_loss(loss) + _SLOW


def of_collectives(listed: Sequence[Series], results: CampaignResults) -> Iterator[Finding]:
    searches = _Searches(results)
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
        groups = [sorted(x, key=lambda x: x.loss)[rank(len(x))] for x in by_case]
        yield from _findings(groups, searches, tolerances(results.plan.acceptance))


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


def _findings(
    groups: list[_Reading], searches: _Searches, allowed: Sequence[float]
) -> Iterator[Finding]:
    """Two bad nodes can put a good one into slow groups only, so these name no node."""
    by_node: dict[str, list[_Reading]] = {}
    for group in groups:
        for node in group.spec.nodes:
            by_node.setdefault(node, []).append(group)
    slow = {x.spec.folder: x for x in groups if x.loss > _SLOW and not searches.explain(x)}
    in_slow = {
        node for node, own in by_node.items() if own[1:] and all(x.spec.folder in slow for x in own)
    }
    for group in slow.values():
        nodes = group.spec.nodes
        text = f"the group {fold(nodes)} is slow: {group.text(allowed)}"
        likely = in_slow.intersection(nodes)
        # Groups that ran at different times bear each other out, if each had the fabric alone.
        is_borne_out = any(not any(x.crowding for x in by_node[node]) for node in likely)
        remedy: Remedy = "run nccl-search"
        if likely:
            text += f"; the other groups of {fold(likely)} are slow too"
        # A search that passes clears no suspect: its small groups miss mild losses.
        if searches.nodes.issuperset(nodes):
            text, remedy = f"{text}; nccl-search does not explain it", "check the cable"
        yield Finding(
            *("network", "", text, group.spec.folder),
            remedy=remedy if group.is_confirmed else "measure again",
            ends=tuple(sorted(likely)) or nodes,
            is_confirmed=group.is_confirmed,
            is_serious=(group.is_confirmed or is_borne_out) and group.loss >= SERIOUS,
            evidence=group.series.evidence(group.position),
            loss=noise.as_share(group.loss),
            to_repeat=(group.spec.folder,),
            expected=group.usual,
            expected_is="the median of healthy groups",
        )
