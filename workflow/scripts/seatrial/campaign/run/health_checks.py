"""A run's checks of its nodes' health: with the preflight, and after the last case."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import Field

from seatrial.campaign.run.preflight import Preflight
from seatrial.campaign.site import Site
from seatrial.campaign.suites import benchmark_of
from seatrial.core import faults
from seatrial.core.attempts import read_attempts
from seatrial.core.check.evidence import Evidence
from seatrial.core.check.findings import Finding, judge
from seatrial.core.check.options import Options
from seatrial.core.check.port_rules import rails_of
from seatrial.core.check.reading import FORMAT
from seatrial.core.check.state_file import carried_on
from seatrial.core.check.table import CHECKS, RISE, found
from seatrial.core.document import DamagedFileError, Document
from seatrial.core.files import holds, write_whole
from seatrial.core.health import HealthWarning
from seatrial.core.node_health import HEALTH, CampaignHealth, Event, NodeHealth, read_health
from seatrial.core.plan import Case, inventory_folder
from seatrial.core.result import now

_MOST_EVENTS = 200  # of one node
_PARTS = {"gpu-count": "GPUs on its bus", "port-state": "active rails"}


class Reading(Document):
    """A node's last state, from which the next check counts what has risen."""

    time: datetime  # by the driver's clock
    state: dict[str, Any]
    options: Options = Options()  # by which it was judged
    most_parts: dict[str, int] = Field(default_factory=dict)  # in any boot, by the check for them


class HealthChecks:
    def __init__(self, site: Site, say: Callable[[str], None]) -> None:
        self._site, self._say, self._folder = site, say, site.folder
        self._nodes = dict(read_health(site.folder).nodes)
        self._expected: dict[str, tuple[tuple[str, ...], int]] = {}  # nodes and earlier attempts
        self._were_due: set[str] = set()

    def record(self, findings: Preflight) -> None:
        """Judge the states that the nodes have just given."""
        record, time = faults.read_record(self._folder), now()
        ended = {x.id for each in record.decisions if each.entry != "waive" for x in each.findings}
        latest = {(x.node, x.part, x.check, x.topic): x for x in record.faults}.values()
        standing = {(x.node, x.text) for x in latest if x.id not in ended}
        retests = (x for x in record.decisions if x.entry == "retest")
        repaired = {node: decision.time for decision in retests for node in decision.nodes}
        readings = {}
        for node, state in findings.health.items():
            stored = _stored(path := self._folder / inventory_folder(node) / "health-state.json")
            options = self._site.campaign.health.options(self._site.rail_names(node))
            evidence = Evidence(state, options, stored.state if stored else None)
            is_repaired = bool(stored and repaired.get(node, stored.time) > stored.time)
            seen = self._judge(node, evidence, stored, time, is_repaired=is_repaired)
            new = [x for x, is_event in seen if is_event or (node, x.text) not in standing]
            for fault in faults.of_health(new, inventory_folder(node), time):
                self._say(f"Health check: {fault.node}: {fault.text}")
                faults.append(self._folder, fault)
            earlier = stored.most_parts if stored else {}
            most = {x: max(n, earlier.get(x, 0)) for x, n in _parts(evidence).items()}
            kept = carried_on(state, evidence.before)
            readings[path] = Reading(
                time=time, state=kept, options=options, most_parts=earlier | most
            )
        self._were_due = {node for node, health in self._nodes.items() if health.is_due}
        self._save()
        # Last, so that a run which is killed here finds the same rises again.
        for path, reading in readings.items():
            write_whole(path, reading.model_dump_json(), durable=False)

    def _judge(
        self,
        node: str,
        evidence: Evidence,
        stored: Reading | None,
        time: datetime,
        *,
        is_repaired: bool,
    ) -> list[tuple[HealthWarning, bool]]:
        """Keep the node's warnings. Gives its faults, each with whether it is an event."""
        options = evidence.options
        judgement = judge(evidence.state, options, evidence.before)
        findings, events = judgement.findings, self._nodes.get(node, NodeHealth()).events
        if stored:
            findings = list(dict.fromkeys([*findings, *_judged_anew(evidence, stored.options)]))
        if is_repaired:
            findings, events = _after_a_repair(findings, evidence), ()
        if stored and not any(x.is_fault and x.check in _PARTS for x in findings):
            findings += self._lost_parts(node, evidence, stored.most_parts)
        events = tuple(x for x in events if x.warning.check not in options.skip)
        standing = [
            HealthWarning(node=node, text=text, remedy="check the set-up", is_fault=True)
            for text in judgement.cannot_tell
        ]
        of_hardware = []
        for finding in findings:
            if (warning := HealthWarning.of(node, finding)).fails_the_node:
                of_hardware.append((warning, finding.is_event))
            elif finding.is_event or CHECKS[finding.check].is_counter:  # A total is judged once.
                events += (Event(time=time, warning=warning),)
            else:
                standing.append(warning)
        self._nodes[node] = NodeHealth(
            standing=tuple(standing),
            events=events[-_MOST_EVENTS:],
            unread=tuple(x for x in judgement.unread if x not in judgement.cannot_tell),
        )
        return of_hardware

    def _lost_parts(self, node: str, evidence: Evidence, most: dict[str, int]) -> list[Finding]:
        """A check forgets them at a reboot, which is the very remedy for a part that has gone."""
        expect = self._site.expect_of(node)
        stated = {"gpu-count": expect.gpus, "port-state": expect.rdma_ports}
        for check, count in _parts(evidence).items():
            if count < most.get(check, 0) and stated[check] is None:
                text = f"has {count} {_PARTS[check]}, and had {most[check]} earlier in the campaign"
                return [found(check, {"part": "the node"}, text, remedy="reseat")]
        return []

    def expect(self, cases: Mapping[str, Case]) -> None:
        """These cases, by their folders, are about to run. No verdict accepts until `record`."""
        for name, case in cases.items():
            if not benchmark_of(case.spec).on_driver and name not in self._expected:
                self._expected[name] = case.spec.nodes, len(read_attempts(self._folder / name))
        self._mark({node for nodes, _ in self._expected.values() for node in nodes}, is_due=True)

    def due(self) -> list[str]:
        """The nodes on which a case has started since `expect`. Each is given only once."""
        expected, self._expected, used = self._expected, {}, set[str]()
        for name, (nodes, earlier) in expected.items():
            # The driver records a case that never started with no duration.
            attempts = () if used.issuperset(nodes) else read_attempts(self._folder / name)
            if any(x.finished != x.started for x in attempts[earlier:]):
                used.update(nodes)
        idle = {node for nodes, _ in expected.values() for node in nodes} - used
        self._mark(idle - self._were_due, is_due=False)
        return [node for node in self._site.nodes if node in used]

    def _mark(self, nodes: set[str], *, is_due: bool) -> None:
        for node in nodes & self._nodes.keys():
            self._nodes[node] = self._nodes[node].model_copy(update={"is_due": is_due})
        self._save()

    def _save(self) -> None:
        """Unchanged, the file keeps its time, and so the report stays current."""
        options = self._site.campaign.health.options()
        health = CampaignHealth(nodes=self._nodes, skipped=options.skip, limits=options.limits)
        if not holds(self._folder / HEALTH, text := health.text()):
            write_whole(self._folder / HEALTH, text)


def _stored(path: Path) -> Reading | None:
    """Without one, a node's totals are judged, which misses nothing."""
    with suppress(FileNotFoundError, DamagedFileError):
        if (reading := Reading.load(path)).state.get("format") == FORMAT:
            return reading
    return None


def _parts(evidence: Evidence) -> dict[str, int]:
    """How many the node has. Rails with names need no count, as each is missed by its name."""
    counts = {}
    if evidence.was_read("bus"):
        counts["gpu-count"] = len(evidence.state["gpus"])
    if evidence.was_read("ports") and not evidence.options.rails:
        counts["port-state"] = sum(x["active"] for x in rails_of(evidence).rails)
    return {check: n for check, n in counts.items() if check not in evidence.options.skip}


def _judged_anew(evidence: Evidence, earlier: Options) -> list[Finding]:
    """What a check passed over while it was skipped or had another limit would never rise again."""
    now = evidence.options
    limits = {x for x, _ in now.limits.items() ^ earlier.limits.items()}
    changed = {x.removesuffix(RISE) for x in limits} | ({*earlier.skip} - {*now.skip})
    findings = judge(evidence.state, now).findings if changed else []
    return [x for x in findings if x.check in changed]


def _after_a_repair(findings: list[Finding], evidence: Evidence) -> list[Finding]:
    """The repair itself takes links down. But a count that is a fault must have been cleared."""
    if not evidence.same_boot:
        return findings
    totals = (x for x in judge(evidence.state, evidence.options).findings if x.is_fault)
    return [x for x in dict.fromkeys([*findings, *totals]) if not x.is_event]
