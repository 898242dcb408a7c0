"""The nodes that drift, and the shifts that are no one node's."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from seatrial.analysis.family import LEAST_PEERS
from seatrial.analysis.noise import Values, as_loss, middle
from seatrial.analysis.trend.campaigns import Campaigns
from seatrial.analysis.trend.changes import Change, Search
from seatrial.analysis.trend.declines import LEAST_READINGS
from seatrial.analysis.trend.snapshot import Metric
from seatrial.analysis.trend.tables import Table, tables_of
from seatrial.core.groups import grouped

LEAST_WITHOUT_PEERS = 5  # campaigns
_STEEP = 3  # times the least effect. A large healthy fleet always has some smaller pair of dips.


class Course(NamedTuple):
    """One metric in each campaign, over all parts. NaN where it was not measured."""

    metric: Metric
    median: Values
    lowest: Values
    highest: Values
    parts: int
    is_judged: bool  # whether it has enough readings to show a drift


@dataclass(frozen=True)
class Finding:
    """The changes of one node, or of none, in one family of cases."""

    worst: Change
    parts: list[str]
    metrics: int
    ended_by: str = ""  # why it no longer counts


@dataclass(frozen=True)
class Trend:
    campaigns: Campaigns
    least_effect: float
    courses: list[Course]
    changes: list[Change]
    findings: list[Finding]  # the greatest loss first
    # Of nodes that do not drift: steep declines that may yet be a few bad readings.
    unconfirmed: list[Finding]

    @cached_property
    def drifts(self) -> list[Finding]:
        return [x for x in self.findings if x.worst.node and not x.ended_by]

    @cached_property
    def shifts(self) -> list[Finding]:
        return [x for x in self.findings if not x.worst.node and not x.ended_by]

    @cached_property
    def ended(self) -> list[Finding]:
        return [x for x in self.findings if x.ended_by]

    @property
    def has_regressed(self) -> bool:
        return any(x.worst.loss > 0 for x in (*self.drifts, *self.shifts))

    @property
    def is_judged(self) -> bool:
        """Whether the latest measurements have a long enough history, and those of nodes too."""
        of_nodes = [x for x in self.courses if x.metric.node_type]
        return _is_judged(self.courses) and (not of_nodes or _is_judged(of_nodes))


def _is_judged(courses: list[Course]) -> bool:
    lasts = [np.flatnonzero(~np.isnan(x.median))[-1] for x in courses]
    latest = max(lasts, default=0)
    return any(x.is_judged and last == latest for x, last in zip(courses, lasts, strict=True))


def trend_of(campaigns: Campaigns, least_effect: float) -> Trend:
    sizes = {
        metric: sum(len(x.parts) for x in own)
        for snapshot in campaigns.snapshots
        for metric, own in snapshot.readings.items()
    }
    search = Search(as_loss(least_effect), sum(sizes.values()), len(sizes), repairs(campaigns))
    hasty = replace(search, least_loss=_STEEP * search.least_loss, allows_for_dips=False)
    courses, changes, recent = [], list[Change](), list[Change]()
    for table in tables_of(campaigns):
        has_peers = bool(np.median(table.nodes[table.nodes > 0][-3:]) >= LEAST_PEERS)
        changes += search.in_fleet(table) if has_peers else search.alone(table)
        if table.metric.node_type:
            recent += hasty.in_fleet(table) if has_peers else hasty.alone(table)
        courses.append(_course(table, LEAST_READINGS if has_peers else LEAST_WITHOUT_PEERS))
    findings = _findings(changes, courses, campaigns)
    drifting = {x.worst.node for x in findings if not x.ended_by}
    recent = [x for x in recent if x.node and x.node not in drifting]
    unconfirmed = [x for x in _findings(recent, courses, campaigns) if not x.ended_by]
    return Trend(campaigns, least_effect, courses, changes, findings, unconfirmed)


def repairs(campaigns: Campaigns) -> dict[str, int]:
    """For each retested node, the first campaign that measured it after its last repair."""
    times, found = [x.time for x in campaigns.snapshots], dict[str, int]()
    for own, snapshot in enumerate(campaigns.snapshots):
        for time, nodes in snapshot.repairs:
            after = bisect_left(times, time)
            # The retest's readings stand in its own campaign, unless others have run in between.
            first = own if after == own + 1 else after
            found |= {node: max(first, found.get(node, 0)) for node in nodes}
    return found


def _course(table: Table, least_readings: int) -> Course:
    values = table.values
    return Course(
        *(table.metric, middle(values, axis=0), np.fmin.reduce(values), np.fmax.reduce(values)),
        parts=len(values),
        is_judged=bool(np.sum(~np.isnan(table.scores), axis=1).max() >= least_readings),
    )


def _findings(changes: list[Change], courses: list[Course], campaigns: Campaigns) -> list[Finding]:
    spans = {x.metric: np.flatnonzero(~np.isnan(x.median)) for x in courses}
    last_begun: dict[tuple[object, ...], int] = {}
    latest: dict[str, int] = {}  # the last campaign that ran each family
    for metric, columns in spans.items():
        latest[metric.family] = max(latest.get(metric.family, 0), int(columns[-1]))
        key = metric.whatever_the_settings
        last_begun[key] = max(last_begun.get(key, 0), int(columns[0]))

    def ended_by(change: Change) -> str:
        nodes = campaigns.snapshots[latest[change.metric.family]].nodes
        if change.node and change.node not in nodes:
            return "the benchmark's latest campaign does not have the node"
        if last_begun[change.metric.whatever_the_settings] > change.last:
            return "later campaigns have other settings or hardware"
        return ""

    found = []
    for (*_, why), own in grouped(
        changes, lambda x: (x.node, x.case, x.metric.family, x.loss > 0, ended_by(x))
    ).items():
        worst = max(own, key=lambda change: abs(change.loss))
        parts = sorted({change.part for change in own} - {""})
        found.append(Finding(worst, parts, len({change.metric for change in own}), str(why)))
    return sorted(found, key=lambda finding: -finding.worst.loss)
