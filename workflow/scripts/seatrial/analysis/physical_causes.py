"""A part that is hot, or lacks PCIe lanes, gets that remedy in every finding about it."""

from collections.abc import Sequence
from dataclasses import replace

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.findings import Finding
from seatrial.core.health import Remedy

PHYSICAL = ("reseat", "check cooling and power")
OF_SPEED = ("criterion", "reference", "outlier", "network", "collective")
_GUESSES = ("reset", "reboot", "check the cable")  # for a slow part of which no more is known


def with_physical_remedies(results: CampaignResults, findings: Sequence[Finding]) -> list[Finding]:
    """A reset does not help a GPU that is slow because it is hot. No id rests on a remedy."""
    known: dict[tuple[str, str], Remedy] = {
        (x.node, x.part): x.remedy
        for x in findings
        if x.kind in ("health", "failed check") and x.node and x.part and x.remedy in PHYSICAL
    }

    def known_as(finding: Finding, part: str) -> str:
        # system-info names a GPU by its bus id, and a port with its kind.
        names = part, f"GPU {_bus_id(results, finding, part)}", f"RDMA {part}"
        return next((name for name in names if (finding.node, name) in known), "")

    def explained(x: Finding) -> Finding:
        part, _, fact = x.about.rpartition(", ")
        if (x.kind, fact, known.get((x.node, part))) == ("inventory", "PCIe width", "reseat"):
            return replace(x, remedy="reseat")
        if x.kind not in OF_SPEED or x.remedy not in _GUESSES:
            return x
        if not all(names := tuple(known_as(x, name) for name in x.parts or [x.part])):
            return x
        return replace(x, remedy=known[x.node, names[0]], explained_by=names)

    nodes = {node for node, _ in known}
    return [explained(x) if x.node in nodes else x for x in findings]


def _bus_id(results: CampaignResults, finding: Finding, part: str) -> str:
    """As the finding's own case recorded it, since another case may number the GPUs otherwise."""
    case = results.by_folder.get(finding.source)
    parts = case.details.get("parts") if case else None
    own = parts.get(f"{finding.node} {part}") if isinstance(parts, dict) else None
    return str(own.get("bus_id", "")) if isinstance(own, dict) else ""  # A plugin's may differ.
