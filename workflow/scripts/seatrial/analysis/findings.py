"""What is wrong with a cluster, one piece of evidence at a time."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from seatrial.core.config.acceptance import Acceptance
from seatrial.core.config.hosts import fold
from seatrial.core.config.quantities import share
from seatrial.core.config.units import format_beside, format_number, format_quantity, format_share
from seatrial.core.faults import Evidence
from seatrial.core.health import Remedy

Kind = Literal[
    "criterion",
    "wrong result",
    "missing hardware",
    "failed check",
    "AU floor",
    "dead node",
    "short burn-in",
    "burn-in",
    "disagreement",
    "health",
    "invalid run",
    "client",
    "reader setting",
    "reference",
    "rack",
    "outlier",
    "network",
    "collective",
    "symptom",
    "inventory",
]
_MOST_PARTS_NAMED = 6
_ALWAYS_REJECT: tuple[Kind, ...] = (
    "criterion",
    "wrong result",
    "missing hardware",
    "failed check",
    "AU floor",
)


@dataclass(frozen=True)
class Finding:
    kind: Kind
    node: str  # empty if the fault is that of a link, a rack, a file system or the fabric
    text: str
    source: str  # the folder of its case, or of that case's family
    remedy: Remedy
    part: str = ""
    ends: tuple[str, ...] = ()  # of a link, or the nodes of a rack
    is_confirmed: bool = False  # If so, `outliers.reject` lets it reject.
    is_serious: bool = False  # If so, no verdict accepts until it is repaired or waived.
    evidence: Evidence | None = None
    loss: float = 0  # as a share of what it should give
    to_repeat: tuple[str, ...] = ()  # the cases whose second reading could confirm or clear it
    about: str = ""  # what tells it from others of its kind, part and case
    id: str = ""
    parts: tuple[str, ...] = ()  # all that it covers, if it sums up several measurements
    found_by: tuple[str, ...] = ()  # for recorded faults: every case that saw one of them
    are_ends_sound: bool = False  # They only suffer from the fault, so they are no suspects.
    expected: float | None = None  # what its value was held against, in the same unit
    expected_is: str = ""  # in words, such as "the limit"
    measured: Evidence | None = None  # its value, where no series holds that as `evidence`
    explained_by: tuple[str, ...] = ()  # its parts, as named by findings of heat or lost lanes

    @property
    def names_its_node(self) -> bool:
        """A node may be called gpu1, as one of its GPUs is."""
        is_named = self.node in re.findall(r"[\w.-]*\w|$", self.text)
        return is_named and not (self.node and self.node in (self.part, *self.parts))

    @property
    def sentence(self) -> str:
        """Its text, with its node if the text does not name that."""
        text = self.text.rstrip(".")
        return text if self.names_its_node else f"{self.node} {text}"

    @property
    def nodes(self) -> tuple[str, ...]:
        return (self.node,) if self.node else self.ends


def rejects(finding: Finding, acceptance: Acceptance) -> bool:
    return finding.kind in _ALWAYS_REJECT or (finding.is_confirmed and acceptance.outliers.reject)


def tolerances(acceptance: Acceptance) -> tuple[float, ...]:
    """The losses that its criteria allow. A finding must not round a loss to one of them."""
    return tuple(share(x.within) for x in acceptance.criteria if x.within)


def readings_of(evidence: Evidence, limit: float | None = None) -> str:
    if limit is None:
        return ", ".join(format_quantity(value, evidence.unit) for value in evidence.readings)
    return ", ".join(format_beside(value, limit, evidence.unit)[0] for value in evidence.readings)


def with_readings(text: str, evidence: Evidence, limit: float | None = None) -> str:
    return f"{text} (readings: {readings_of(evidence, limit)})" if evidence.readings else text


def beside_limit(finding: Finding, limit: float | None) -> Finding:
    """An outlier that also misses a limit, with the digits that tell its value from that limit."""
    if limit is None or not (x := finding.evidence) or finding.expected is None:
        return finding
    old, new = (format_beside(x.value, y, x.unit)[0] for y in (finding.expected, limit))
    text = finding.text.replace(f"{x.name} is {old}", f"{x.name} is {new}", 1)
    return replace(finding, text=text.replace(with_readings("", x), with_readings("", x, limit)))


def past(value: float, limit: float, unit: str, limit_is: str = "the limit") -> tuple[str, str]:
    """The value, and how far off it is, as in `25% below the limit of 650 TFLOP/s`.

    A percentage of a percentage or of a temperature would mislead, so those have none.
    """
    shown, bound = format_beside(value, limit, unit)
    how_far = f"{'below' if value < limit else 'above'} {limit_is} of {bound}"
    if limit and unit not in ("%", "°C"):
        how_far = f"{format_share(abs(value / limit - 1))} {how_far}"
        if times := many_times(value, limit):
            how_far = f"{times} {limit_is} of {bound}"
    return shown, how_far


def many_times(value: float, expected: float) -> str:
    """`750 times`, which reads better than 74,900%. Empty below ten times."""
    return f"{format_number(value / expected)} times" if 0 < 10 * expected <= value else ""


def remedy_for(part: str) -> Remedy:
    """The first thing to try for a part that is slow."""
    if part.startswith("gpu"):
        return "reset"
    return "check the cable" if "/" in part.lstrip("/") else "reboot"


def on_parts(parts: Sequence[str]) -> str:
    if len(parts) > _MOST_PARTS_NAMED:
        return f", on {len(parts):,} parts"
    return f", on {', '.join(parts)}" if parts[1:] else ""


def on_nodes(findings: Iterable[Finding]) -> str:
    nodes = {finding.node for finding in findings} - {""}
    if len(names := fold(nodes)) > 80:
        names = f"{len(nodes):,} nodes"
    return names and f" on {names}"
