"""A finding's own evidence: its readings, its hardware, its log, and how to reproduce it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from seatrial.analysis.evidence import reproduction
from seatrial.analysis.evidence.hardware import Hardware, Identity, of_file_systems
from seatrial.analysis.evidence.log import MOST_LINES, LogEnd, Logs
from seatrial.analysis.evidence.origin import Origin, Origins
from seatrial.analysis.evidence.parts_named import NamedParts
from seatrial.analysis.evidence.readings import Measured, Measurements
from seatrial.analysis.evidence.reproduction import Command
from seatrial.analysis.findings import Finding
from seatrial.analysis.verdict import Verdict
from seatrial.core.plan import LOG

_ENDS_OF_A_LINK = 2


@dataclass(frozen=True)
class FindingEvidence:
    finding: Finding
    origin: Origin
    measured: Measured | None
    hardware: tuple[Identity, ...]  # each node, followed by its parts
    commands: tuple[Command, ...]
    notes: tuple[str, ...]  # what was not recorded, and what has changed since
    logs: Logs = field(repr=False)

    @property
    def time(self) -> datetime | None:
        return self.origin.time

    @property
    def statement(self) -> str:
        """The finding's text, for a place that gives its node and its time apart."""
        text = self.finding.text.rstrip(".")
        return text.removeprefix(f"{self.time:%Y-%m-%d %H:%M} UTC: ") if self.time else text

    @property
    def log_file(self) -> str:
        """Relative to the campaign's folder. Empty if no case found it."""
        return self.origin.log_folder and f"{self.origin.log_folder}/{LOG}"

    def log_end(self, most_lines: int = MOST_LINES) -> LogEnd:
        """This reads the file. Secrets are removed, since the evidence is for passing on."""
        origin = self.origin
        if not (origin.log_folder and origin.time):
            subject = "A health check" if origin.is_health_check else "This finding"
            return LogEnd("", f"{subject} has no log.")
        specs = filter(None, [origin.spec, origin.result.spec if origin.result else None])
        return self.logs.end(origin.log_folder, origin.time, specs, most_lines)

    def as_json(self) -> dict[str, Any]:
        """Without the log's text, which `log_end` reads."""
        return {
            "time": self.time and self.time.isoformat(),
            "case": self.origin.case or None,
            "measured": self.measured and self.measured.as_json(),
            "hardware": [identity.as_json() for identity in self.hardware],
            "commands": [{"purpose": x.purpose, "command": x.line} for x in self.commands],
            "log": self.log_file or None,
            "notes": list(self.notes),
        }


class Sources:
    """What the findings of one verdict share, so that each file is read only once."""

    def __init__(self, verdict: Verdict) -> None:
        self.origins = Origins(verdict.results, verdict.faults)
        self.hardware = Hardware(verdict.results, self.origins)
        self.parts = NamedParts(verdict.results, self.hardware)
        waived = (finding for finding, _ in verdict.waived)
        self.measurements = Measurements(verdict.results, [*verdict.findings, *waived])
        self.folder = verdict.results.folder
        self.logs = Logs(self.folder)
        self.gathered: dict[tuple[Finding, str], FindingEvidence] = {}


def sources_of(verdict: Verdict) -> Sources:
    """Kept with the verdict, in the way of `cached_property`."""
    if "_evidence_sources" not in vars(verdict):
        vars(verdict)["_evidence_sources"] = Sources(verdict)
    sources: Sources = vars(verdict)["_evidence_sources"]
    return sources


def evidence_of(verdict: Verdict, finding: Finding, *, for_node: str = "") -> FindingEvidence:
    """With `for_node`, a finding of several nodes gives only that node's hardware and case."""
    sources = sources_of(verdict)
    if not (known := sources.gathered.get(key := (finding, for_node))):
        known = sources.gathered[key] = _gather(sources, finding, for_node)
    return known


def _gather(sources: Sources, finding: Finding, for_node: str) -> FindingEvidence:
    measured, origin, hardware, notes = None, Origin(), list[Identity](), list[str]()
    with _noting_errors(notes, "The readings"):
        measured = sources.measurements.of(finding)
    with _noting_errors(notes, "The files of its case"):
        origin = sources.origins.of(finding, for_node or (measured.slowest if measured else ""))
    notes += origin.notes
    nodes = (for_node,) if for_node else finding.nodes
    if not for_node and (len(nodes) > _ENDS_OF_A_LINK or finding.are_ends_sound or not nodes):
        nodes = ()
        notes.append("This finding singles out no node, so it gives no serial number.")
    with _noting_errors(notes, "The serial numbers"):
        for node in nodes:
            hardware.append(sources.hardware.node(node, origin.time))
            hardware += sources.parts.of(finding, node, origin)
        if origin.result and origin.result.spec.suite == "storage":
            hardware += of_file_systems(origin.result)
    commands = []
    if origin.spec:
        commands = reproduction.of_case(sources.folder, origin.case, origin.spec, finding.node)
    if finding.node and finding.kind in ("failed check", "health", "dead node", "missing hardware"):
        options = sources.origins.last_check(finding.node).get("options", {})
        commands += reproduction.of_health_check(finding.node, options)
    if not origin.time:
        notes.append("The time was not recorded.")
    return FindingEvidence(
        finding, origin, measured, tuple(hardware), tuple(commands), tuple(notes), sources.logs
    )


@contextmanager
def _noting_errors(notes: list[str], what: str) -> Iterator[None]:
    """Evidence reads files and details that the verdict does not. None may cost the report."""
    try:
        yield
    except Exception as error:
        notes.append(f"{what} could not be read: {error}")
