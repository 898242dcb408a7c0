"""What a trend says. The terminal, the page and the JSON take their words from here."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from seatrial.analysis.trend.changes import Change
from seatrial.analysis.trend.declines import LEAST_READINGS
from seatrial.analysis.trend.drift import LEAST_WITHOUT_PEERS, Finding, Trend
from seatrial.analysis.trend.snapshot import Metric, Snapshot
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted, format_quantity
from seatrial.core.groups import grouped

Outcome = Literal["declined", "unconfirmed", "steady", "too few"]
_MOST_PARTS, _MOST_NAMES = 4, 5


class Row(NamedTuple):
    where: str
    parts: str
    metric: str
    change: str
    since: str


def outcome(trend: Trend) -> Outcome:
    if trend.has_regressed:
        return "declined"
    if trend.unconfirmed:
        return "unconfirmed"
    return "steady" if trend.is_judged else "too few"


def day(snapshot: Snapshot) -> str:
    return f"{snapshot.time:%Y-%m-%d}"


def headline(trend: Trend) -> str:
    snapshots = trend.campaigns.snapshots
    span = counted(len(snapshots), f"{'smoke ' if snapshots[0].scale == 'smoke' else ''}campaign")
    first, last = day(snapshots[0]), day(snapshots[-1])
    span += f" on {first}" if first == last else f" from {first} to {last}"
    if outcome(trend) == "too few":
        return (
            f"Too few measurements to tell a drift from noise, in {span}. That takes "
            f"{LEAST_READINGS} campaigns with the same settings, or {LEAST_WITHOUT_PEERS} on fewer "
            "than three nodes. `seatrial compare` shows what changed between two."
        )
    if nodes := {x.worst.node for x in trend.drifts}:
        text = f"{counted(len(nodes), 'node drifts', 'nodes drift')} in {span}."
    elif not any(x.metric.node_type and x.is_judged for x in trend.courses):
        text = f"No single node was measured often enough to show a drift, in {span}."
    elif trend.unconfirmed:
        text = f"No drift is confirmed in {span}."
    else:
        text = f"No node drifts in {span}."
    if fallen := {x.worst.node for x in trend.unconfirmed}:
        text += f" {counted(len(fallen), 'node has', 'nodes have')} fallen too recently to be sure."
    if worse := {x.worst.metric.family for x in trend.shifts if x.worst.loss > 0}:
        text += f" The cluster as a whole has become worse in {counted(len(worse), 'benchmark')}."
    return text


def benchmark(metric: Metric) -> str:
    """The family's name, and the group of nodes if the cluster has groups."""
    name = metric.family.partition("/")[2].removesuffix("-*")
    if metric.family.startswith("burn_in/"):
        name = "burn-in"
    return (
        f"{name} ({metric.node_type.group})"
        if metric.node_type and metric.node_type.group
        else name
    )


def row(trend: Trend, finding: Finding) -> Row:
    x, parts = finding.worst, finding.parts
    metric = f"{benchmark(x.metric)} {x.metric.name}"
    if finding.metrics > 1:
        metric += f", and {counted(finding.metrics - 1, 'other metric')}"
    before, now = (format_quantity(value, x.metric.unit) for value in (x.before, x.now))
    change = f"{abs(x.share):.1%} {'worse' if x.loss > 0 else 'better'}: from {before} to {now}"
    first = trend.campaigns.snapshots[x.first]
    since = f"{'gradually since about' if x.is_gradual else 'since'} {day(first)}"
    if day(first) not in first.name:
        since += f" ({first.name})"
    if x.last < len(trend.campaigns.snapshots) - 1:
        since += f", last measured on {day(trend.campaigns.snapshots[x.last])}"
    if finding.ended_by:
        since += f"; {finding.ended_by}"
    listed = counted(len(parts), "part") if parts[_MOST_PARTS:] else ", ".join(parts)
    return Row(_where(x), listed, metric, change, since)


def _where(change: Change) -> str:
    if change.node or change.case:
        return change.node or change.case
    return "the fleet's median" if change.metric.node_type else "no single node"


def tables(trend: Trend) -> Iterator[tuple[str, list[Finding]]]:
    """Those that have rows, each with its title."""
    for title, findings in (
        ("Nodes that drift", trend.drifts),
        ("Declines that later campaigns have yet to confirm", trend.unconfirmed),
        ("Shifts of the whole fleet, the network or storage", trend.shifts),
        ("Earlier changes, which no longer count", trend.ended),
    ):
        if findings:
            yield title, findings


def notes(trend: Trend) -> list[str]:
    """All that limits what the trend could see."""
    campaigns, lines = trend.campaigns, []
    for why, folders in grouped(campaigns.left_out, campaigns.left_out.__getitem__).items():
        lines.append(f"Left out {_some([str(x) for x in folders])}: {why}")
    snapshots = campaigns.snapshots
    if bad := snapshots[-1].drain:  # One bad week is no drift, but the headline must not hide it.
        lines.append(
            f"The latest campaign, {snapshots[-1].name}, finds these nodes bad: {fold(bad)}."
        )
    if lacking := [x.name for x in reversed(snapshots) if x.missing]:
        lines.append(f"Some cases have no result in {_some(lacking)}.")
    if damaged := [x.name for x in reversed(snapshots) if x.damaged]:
        lines.append(f"Some results are damaged in {_some(damaged)}.")
    if copies := [x.name for x, copied in zip(snapshots, campaigns.copied, strict=True) if copied]:
        lines.append(f"Results that are copies of earlier ones do not count, in {_some(copies)}.")
    if repaired := {node for x in snapshots for _, nodes in x.repairs for node in nodes}:
        lines.append(f"These nodes were repaired and retested: {fold(repaired)}.")
    for first, names in _new_settings(trend).items():
        name = snapshots[first].name
        lines.append(
            f"{name} has new settings or hardware, so the history starts anew for {_some(names)}."
        )
    latest = [x for x in trend.courses if not np.isnan(x.median[-1])]
    if trend.is_judged and (young := [benchmark(x.metric) for x in latest if not x.is_judged]):
        lines.append(f"Measured too few times to show a drift: metrics of {_some(young)}.")
    if any(not x.worst.has_peers for x in (*trend.drifts, *trend.unconfirmed)):
        lines.append(
            "With fewer than three nodes there is no fleet to compare with, so the cause of a "
            "drift may also be the software or the room."
        )
    if snapshots[0].scale == "smoke":
        lines.append(
            "These are smoke runs, which show that the set-up works and judge no hardware."
        )
    return lines


def _new_settings(trend: Trend) -> dict[int, list[str]]:
    """The benchmarks whose settings or method changed, by the first campaign with the new ones."""
    found: dict[int, list[str]] = {}
    for own in grouped(trend.courses, lambda x: x.metric.whatever_the_settings).values():
        firsts = sorted({int(np.flatnonzero(~np.isnan(x.median))[0]) for x in own})
        for first in firsts[1:]:
            found.setdefault(first, []).append(benchmark(own[0].metric))
    return dict(sorted(found.items()))


def _some(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - _MOST_NAMES:,} more" if names[_MOST_NAMES:] else ""
    return ", ".join(names[:_MOST_NAMES]) + more
