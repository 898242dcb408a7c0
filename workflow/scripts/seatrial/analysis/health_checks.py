"""What the checks before and after a run add to the verdict, besides recorded faults."""

from collections.abc import Iterable, Iterator

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.findings import Finding
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import format_number
from seatrial.core.document import digest
from seatrial.core.groups import grouped
from seatrial.core.node_health import read_health
from seatrial.core.plan import inventory_folder

_MOST_UNREAD_SHOWN, _MOST_EVENTS_SHOWN = 5, 3


def findings(results: CampaignResults, of_cases: Iterable[Finding]) -> Iterator[Finding]:
    """`of_cases` are the warnings in results. A rise during a case is reported with that case."""
    said = {(x.node, x.part, x.about) for x in of_cases}
    for node, health in results.health.items():
        listed = [(x, x.text) for x in health.standing]
        for key, own in grouped(health.events, lambda x: (x.warning.part, x.warning.topic)).items():
            if (node, *key) not in said:
                times = (f"{x.time:%Y-%m-%d %H:%M} UTC: {x.warning.text}" for x in own)
                listed.append((own[-1].warning, " ".join(list(times)[-_MOST_EVENTS_SHOWN:])))
        for x, text in listed:
            yield Finding(
                *("health", node, text, inventory_folder(node), x.remedy, x.part),
                is_serious=x.is_fault,
                id=digest([node, x.part, x.check, text])[:8],
            )


def overdue(results: CampaignResults) -> set[str]:
    """The nodes that lack nothing but the check after their cases."""
    if not (due := {node for node, health in results.health.items() if health.is_due}):
        return due
    return due.difference(case.own_node for case in results.cases if case.is_missing)


def notes(results: CampaignResults) -> list[str]:
    """What the checks could not read, so that their silence is not taken for health."""
    lines = []
    pairs = ((text, node) for node, health in results.health.items() for text in health.unread)
    unread = sorted(grouped(pairs, lambda pair: pair[0]).items(), key=lambda x: -len(x[1]))
    for text, own in unread[:_MOST_UNREAD_SHOWN]:
        lines.append(f"The health check of {fold(node for _, node in own)} is partial. {text}")
    if rest := {node for _, own in unread[_MOST_UNREAD_SHOWN:] for _, node in own}:
        lines.append(f"health.json lists more that could not be read on {fold(rest)}.")
    return lines


def remarks(results: CampaignResults) -> list[str]:
    stored, lines = read_health(results.folder), []
    if stored.skipped:
        lines.append(f"The campaign skips these health checks: {', '.join(stored.skipped)}.")
    if stored.limits:
        limits = ", ".join(f"{name} {format_number(x)}" for name, x in stored.limits.items())
        lines.append(f"The campaign changes the limits of health checks: {limits}.")
    return lines
