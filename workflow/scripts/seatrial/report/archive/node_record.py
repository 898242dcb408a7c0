"""All that a campaign knows about one node, without what it knows about the others."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from seatrial.analysis.evidence.hardware import Identity
from seatrial.analysis.evidence.reproduction import Command, from_an_archive, of_health_check
from seatrial.analysis.family import LEAST_PEERS
from seatrial.analysis.finding_evidence import FindingEvidence, evidence_of, sources_of
from seatrial.analysis.findings import Finding
from seatrial.analysis.verdict import Verdict
from seatrial.core.confirmation import case_of
from seatrial.core.groups import grouped
from seatrial.core.node_health import read_health
from seatrial.report.remedies import instruction

_MOST_FINDINGS = 200


@dataclass(frozen=True)
class NodeRecord:
    verdict: Verdict
    node: str

    @cached_property
    def waived(self) -> set[str]:
        return {finding.id for finding, _ in self.verdict.waived}

    @cached_property
    def findings(self) -> list[Finding]:
        """Its own come first, and then those of its links and groups; each the gravest first."""
        verdict = self.verdict
        every = {x.id: x for x in (*verdict.findings, *(x for x, _ in verdict.waived))}.values()
        return sorted(
            (finding for finding in every if self.node in finding.nodes),
            key=lambda x: (
                not x.node,
                x.id in self.waived,
                not verdict.rejects(x),
                not x.is_serious,
            ),
        )

    @cached_property
    def evidence(self) -> list[FindingEvidence]:
        listed = self.findings[:_MOST_FINDINGS]
        return [
            replace(x, commands=tuple(from_an_archive(x.commands, x.origin.case, x.origin.spec)))
            for x in (evidence_of(self.verdict, x, for_node=self.node) for x in listed)
        ]

    @property
    def distinct(self) -> list[FindingEvidence]:
        """A measurement that misses a limit often trails its peers too. That is said once."""
        alike = grouped(self.evidence, lambda x: x.finding.evidence or x.finding.id)
        return [own[0] for own in alike.values()]

    @property
    def cases(self) -> dict[str, datetime | None]:
        """Those that its findings rest on, each with the start of the attempt if that is known."""
        first_readings = (x for x in self.evidence[::-1] if x.origin.log_folder == x.origin.case)
        found = {x.origin.case: x.time for x in first_readings}
        ordered = [x.origin.case for x in self.evidence if x.origin.case]
        ordered += [case_of(case) for x in self.evidence for case in x.finding.found_by]
        return {case: found.get(case) for case in ordered}

    @cached_property
    def hardware(self) -> list[Identity]:
        """From its latest inventory: the node, and then its parts."""
        hardware = sources_of(self.verdict).hardware
        inventory = hardware.inventory(self.node, None)
        time = inventory.time if inventory else None
        return [hardware.node(self.node, time), *hardware.parts(self.node, time)]

    @cached_property
    def commands(self) -> list[Command]:
        options = sources_of(self.verdict).origins.last_check(self.node).get("options", {})
        every = [command for each in self.evidence for command in each.commands]
        return list(dict.fromkeys([*every, *of_health_check(self.node, options)]))

    def effect(self, finding: Finding) -> str:
        if finding.id in self.waived:
            return "waived"
        if self.verdict.rejects(finding):
            return "rejects"
        return "blocks" if finding.is_serious else "warns"

    def findings_json(self) -> list[dict[str, Any]]:
        return [
            {"id": x.id, "kind": x.kind, "node": x.node or None, "part": x.part or None}
            | {"text": x.sentence, "effect": self.effect(x), "remedy": x.remedy}
            | {"instruction": instruction(x), "evidence": each.as_json()}
            for each in self.evidence
            for x in [each.finding]
        ]

    def inventory_json(self) -> dict[str, Any]:
        inventory = sources_of(self.verdict).hardware.inventory(self.node, None)
        return {
            "time": inventory and inventory.time.isoformat(),
            "hardware": [identity.as_json() for identity in self.hardware],
            "details": inventory and inventory.details,
        }

    def health_json(self) -> dict[str, Any]:
        stored = read_health(self.verdict.results.folder)
        own = stored.nodes.get(self.node)
        time = sources_of(self.verdict).origins.last_check(self.node).get("time")
        return {
            "was_checked": bool(own),
            "time": time and time.isoformat(),
            "skipped": list(stored.skipped),
            "limits": stored.limits,
        } | (own.model_dump(mode="json") if own else {})

    def measurements_json(self) -> list[dict[str, Any]]:
        """Each beside the median of all that were measured in the same way."""
        return [
            {"case": at.spec.folder, "metric": x.name, "part": at.part, "unit": x.unit}
            | {"value": x.column[index], "readings": list(x.readings.get(index, ()))}
            | {"better": x.better, "conditions": x.conditions}
            | {"median": x.median if len(x.column) >= LEAST_PEERS else None}
            for x in self.verdict.results.with_sensors
            for index, at in enumerate(x.locations)
            if at.owner == self.node
        ]

    @cached_property
    def history(self) -> list[dict[str, Any]]:
        """Its faults and repairs, the earliest first. Why a finding was waived is left out."""
        events = sorted(self._events(), key=lambda event: event[0])
        return [{"time": time.isoformat(), **event} for time, event in events]

    def _events(self) -> Iterator[tuple[datetime, dict[str, Any]]]:
        own = [x for x in self.verdict.faults if self.node in (x.node, *x.among)]
        for x in own:
            fault = {"event": "fault", "id": x.id, "kind": x.kind, "part": x.part, "case": x.case}
            yield x.time, fault | {"text": x.text}
        ids = {fault.id for fault in own}
        for decision in self.verdict.results.record.decisions:
            found = [x for x in decision.findings if x.node == self.node or x.id in ids]
            if decision.entry != "waive" and (found or self.node in decision.nodes):
                before = [{"id": x.id, "part": x.part, "text": x.text} for x in found]
                event = {"event": decision.entry, "text": decision.reason, "findings": before}
                yield decision.time, event
