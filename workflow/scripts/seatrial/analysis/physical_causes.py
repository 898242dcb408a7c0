"""A part that is hot, or lacks PCIe lanes, gets that remedy in every finding about it."""

from collections.abc import Sequence
from dataclasses import replace

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.findings import Finding
from seatrial.core.health import Remedy

_PHYSICAL = ("reseat", "check cooling and power")
_OF_SPEED = ("criterion", "reference", "outlier", "network", "collective")
_GUESSES = ("reset", "reboot", "check the cable")  # for a slow part of which no more is known


def with_physical_remedies(results: CampaignResults, findings: Sequence[Finding]) -> list[Finding]:
    """A reset does not help a GPU that is slow because it is hot. No id rests on a remedy."""
    known: dict[tuple[str, str], Remedy] = {
        (x.node, x.part): x.remedy
        for x in findings
        if x.kind in ("health", "failed check") and x.node and x.part and x.remedy in _PHYSICAL
    }

    def cause(finding: Finding, part: str) -> Remedy | None:
        # system-info names a GPU by its bus id, and a port with its kind.
        names = part, f"GPU {_bus_id(results, finding, part)}", f"RDMA {part}"
        return next(filter(None, (known.get((finding.node, name)) for name in names)), None)

    def remedy(x: Finding) -> Remedy:
        part, _, fact = x.about.rpartition(", ")
        if (x.kind, fact) == ("inventory", "PCIe width"):
            return "reseat" if known.get((x.node, part)) == "reseat" else x.remedy
        if x.kind not in _OF_SPEED or x.remedy not in _GUESSES:
            return x.remedy
        causes = [cause(x, name) for name in x.parts or [x.part]]
        return (all(causes) and causes[0]) or x.remedy

    nodes = {node for node, _ in known}
    return [replace(x, remedy=remedy(x)) if x.node in nodes else x for x in findings]


def _bus_id(results: CampaignResults, finding: Finding, part: str) -> str:
    """As the finding's own case recorded it, since another case may number the GPUs otherwise."""
    case = results.by_folder.get(finding.source)
    parts = case.details.get("parts") if case else None
    own = parts.get(f"{finding.node} {part}") if isinstance(parts, dict) else None
    return str(own.get("bus_id", "")) if isinstance(own, dict) else ""  # A plugin's may differ.
