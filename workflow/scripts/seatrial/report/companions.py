"""Findings that tell more of another finding's cause, and so are shown in that finding's line."""

from collections.abc import Callable, Sequence

from seatrial.analysis.findings import Finding
from seatrial.analysis.physical_causes import OF_SPEED, PHYSICAL
from seatrial.core.groups import grouped

_MISSED_FLOORS = ("AU floor", "client", "reader setting")


def companions(
    ordered: Sequence[Finding], gravity: Callable[[Finding], int]
) -> dict[str, list[Finding]]:
    """By the id of the finding that they go with. The gravest come first in `ordered`.

    None goes with a milder finding than itself, whose entry would understate its effect.
    """
    found: dict[str, list[Finding]] = {}
    for own in grouped(ordered, lambda x: x.node or x.source).values():
        leads = [x for x in own if x.kind in (*OF_SPEED, *_MISSED_FLOORS, "dead node")]
        for x in (x for x in own if x.kind not in OF_SPEED):
            lead = next((y for y in leads if _goes_with(x, y)), None)
            if lead and gravity(lead) <= gravity(x):
                found.setdefault(lead.id, []).append(x)
    return found


def _goes_with(finding: Finding, lead: Finding) -> bool:
    if finding.kind == "short burn-in":
        return lead.kind == "dead node"
    if finding.kind == "invalid run":
        return lead.kind in _MISSED_FLOORS
    if finding.remedy not in PHYSICAL:
        return False
    part = finding.about.rpartition(", ")[0] if finding.kind == "inventory" else finding.part
    return finding.remedy == lead.remedy and part in lead.explained_by


def addition(companion: Finding) -> str:
    """What it adds to the line."""
    if companion.kind == "inventory":  # The health warning gives the same count of lanes.
        return ""
    text = companion.text.rstrip(".")
    if companion.kind == "invalid run":
        return f"The storage rules call the run INVALID: {text.partition(': ')[2] or text}"
    return text
