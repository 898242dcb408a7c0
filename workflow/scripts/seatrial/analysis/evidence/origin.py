"""Where a finding comes from: the case and the attempt at it, or the health check."""

import json
import math
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.evidence.earlier_results import earlier_results
from seatrial.analysis.findings import Finding
from seatrial.core.attempts import read_attempts
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.check.options import Options
from seatrial.core.config.hosts import parse_hosts
from seatrial.core.config.units import counted
from seatrial.core.confirmation import LATER_READINGS, case_of, reading_folder
from seatrial.core.errors import SeatrialError
from seatrial.core.faults import Fault
from seatrial.core.groups import grouped
from seatrial.core.plan import RESULT, SPEC, inventory_folder, result_digest, spec_digest
from seatrial.core.result import Result
from seatrial.core.spec import Spec

HEALTH_STATE = "health-state.json"
_OPTIONS = TypeAdapter(Options)
_TIME = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) UTC")


@dataclass(frozen=True)
class Origin:
    case: str = ""  # the folder that holds its spec; empty if no case found it
    spec: Spec | None = None
    time: datetime | None = None  # when the attempt began, or when the health check was made
    log_folder: str = ""  # empty if no one attempt found it
    result: Result | None = None  # of that attempt
    is_health_check: bool = False
    notes: tuple[str, ...] = ()


class Origins:
    def __init__(self, results: CampaignResults, faults: list[Fault]) -> None:
        self._results, self._faults = results, {fault.id: fault for fault in faults}
        self._earlier: dict[tuple[str, datetime], Origin] = {}
        self._checks: dict[str, dict[str, Any]] = {}

    def of(self, finding: Finding, node: str) -> Origin:
        """Of a finding that rests on many cases, it gives that of `node`, if there is one."""
        if fault := self._faults.get(finding.id):
            return self._of_fault(fault)
        if finding.source == inventory_folder(finding.node) and finding.kind == "health":
            return self._of_health_check(finding)
        if finding.source == inventory_folder(finding.node) and finding.kind == "dead node":
            return Origin(notes=("The node did not answer, so nothing ran on it.",))
        if finding.source.partition("/")[0] == BURN_IN:
            return self._of_burn_in(finding, node)
        if case := self._results.by_folder.get(finding.source):
            return self._of_case(case, finding)
        return self._of_family(finding, node)

    def last_check(self, node: str) -> dict[str, Any]:
        """The time and the options of the node's latest health check. Empty if there is none."""
        if node not in self._checks:
            self._checks[node] = {}
            path = self._results.folder / inventory_folder(node) / HEALTH_STATE
            with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
                stored = json.loads(path.read_bytes())
                kept = ("bus_id", "name", "model", "serial", "uuid")
                self._checks[node] = {
                    "time": datetime.fromisoformat(stored["time"]),
                    "options": asdict(_OPTIONS.validate_python(stored.get("options", {}))),
                } | {
                    kind: [{key: x.get(key) for key in kept} for x in stored["state"][kind]]
                    for kind in ("gpus", "ports")
                }
        return self._checks[node]

    def _of_case(self, case: CaseRecord, finding: Finding) -> Origin:
        if case.spec.is_set and (runs := [self._results.by_folder[x] for x in case.needs]):
            note = f"{case.label} is a set of runs. The command and log are the last run's."
            return replace(self._of_case(runs[-1], finding), notes=(note,))
        warned = (x for x in case.later if any(y.text == finding.text for y in x.health))
        if not (result := [case.result, *warned][-1]):
            return Origin(case.spec.folder, case.spec)
        started = result.provenance.started
        return Origin(case.spec.folder, case.spec, started, self._folder_of(case, result), result)

    def _folder_of(self, case: CaseRecord, result: Result) -> str:
        if result is case.result:
            return case.spec.folder
        digest = result_digest(self._results.folder / case.spec.folder) or ""
        folders = (reading_folder(case.spec.folder, digest, x) for x in LATER_READINGS)
        taken = [x for x in folders if (self._results.folder / x / RESULT).exists()]
        pairs = zip(taken, case.later, strict=False)
        return next((x for x, each in pairs if each is result), "") if taken else ""

    def _of_fault(self, fault: Fault) -> Origin:
        if fault.check and fault.case == inventory_folder(fault.node):
            return Origin(time=fault.time, is_health_check=True)
        if case := self._results.by_folder.get(case_of(fault.case)):
            for result in filter(None, [case.result, *case.later]):
                if result.provenance.started == fault.time:
                    return Origin(case.spec.folder, case.spec, fault.time, fault.case, result)
        # Many nodes may have a fault from one attempt.
        if (key := (fault.case, fault.time)) not in self._earlier:
            self._earlier[key] = self._of_earlier_attempt(fault, case.spec if case else None)
        return self._earlier[key]

    def _of_earlier_attempt(self, fault: Fault, planned: Spec | None) -> Origin:
        name = case_of(fault.case)
        spec, notes = self._stored_spec(name) or planned, []
        attempts = read_attempts(self._results.folder / fault.case)
        then = next((x for x in attempts if x.started == fault.time), None)
        if not spec:
            notes.append(f"The spec of {name} is gone, so no command can repeat that case.")
        elif then and set(then.hosts) != set(spec.nodes):
            spec = None
            notes.append(f"{name} is now planned on other nodes, so no command repeats it.")
        elif then and then.spec != spec_digest(spec):
            notes.append("The case's settings have changed since. The command uses the new ones.")
        if attempts and attempts[-1].started > fault.time:
            notes.append("The case has run again since. This is the attempt that found the fault.")
        return Origin(
            *(name, spec, fault.time, fault.case, self._earlier_result(fault)),
            notes=tuple(notes),
        )

    def _stored_spec(self, folder: str) -> Spec | None:
        with suppress(OSError, SeatrialError):
            return Spec.load(self._results.folder / folder / SPEC)
        return None

    def _earlier_result(self, fault: Fault) -> Result | None:
        path = self._results.folder / fault.case / RESULT
        with suppress(OSError, SeatrialError):
            if (result := Result.load(path)).provenance.started == fault.time:
                return result
        earlier = earlier_results(path)
        return next((x for x in earlier if x.provenance.started == fault.time), None)

    def _of_health_check(self, finding: Finding) -> Origin:
        health = self._results.health.get(finding.node)
        events = (x for x in (health.events if health else ()) if x.warning.part == finding.part)
        times = [x.time for x in events if finding.text.endswith(f" UTC: {x.warning.text}")]
        time = max(times) if times else self.last_check(finding.node).get("time")
        return Origin(time=time, is_health_check=True)

    @cached_property
    def _segments(self) -> list[tuple[CaseRecord, frozenset[str]]]:
        """Each with its nodes, in the order in which they ran."""
        shared: dict[tuple[str, ...], frozenset[str]] = {}
        cases = [x for x in self._results.measured(BURN_IN) if not x.prepares]
        cases.sort(key=lambda x: x.starts)
        return [(x, shared.setdefault(x.spec.nodes, frozenset(x.spec.nodes))) for x in cases]

    @cached_property
    def _warned_in(self) -> dict[tuple[str, str], CaseRecord]:
        return {
            (warning.node, warning.text): case
            for case, _ in self._segments
            for warning in (case.result.health if case.result else ())
        }

    def _of_burn_in(self, finding: Finding, node: str) -> Origin:
        if case := self._warned_in.get((finding.node, finding.text)):
            return self._of_case(case, finding)
        node = finding.node or node or next(iter(finding.ends), "")
        burn_in, own = self._results.burn_in, []
        repaired = burn_in.repaired.get(node, datetime.min.replace(tzinfo=UTC))
        # A segment also lists a node that was down and never joined it.
        last_s = burn_in.hours[node].last_loaded if node in burn_in.hours else math.inf
        for case, nodes in self._segments:
            if case.result and (not node or node in nodes):
                started = case.result.provenance.started
                own += [case] if started > repaired and started.timestamp() <= last_s else []
        if not own:
            return Origin(notes=("No segment of the burn-in counts for this node.",))
        case, which = own[-1], "the last one"
        # A part may have been slow, hot or faulty for a while, and healthy in the last segment.
        if finding.kind != "short burn-in" and (times := _TIME.findall(finding.text)):
            first = datetime.fromisoformat(min(times)).replace(tzinfo=UTC, microsecond=999_999)
            begun = [x for x in own if x.result and x.result.provenance.started <= first]
            case = (begun or own[:1])[-1]
            which = f"{case.spec.case}, in which it was first seen"
        origin = self._of_case(case, finding)
        if not own[1:]:
            return origin
        note = (
            f"This finding rests on {len(own):,} segments of the burn-in, from "
            f"{own[0].spec.case} to {own[-1].spec.case}. The time, the command and the log are "
            f"those of {which}."
        )
        return replace(origin, notes=(note,))

    @cached_property
    def _families(self) -> dict[str, list[CaseRecord]]:
        measured = (case for case in self._results.cases if case.result)
        return grouped(measured, lambda case: case.spec.family_folder)

    def _of_family(self, finding: Finding, node: str) -> Origin:
        nodes = set(finding.nodes)
        if finding.kind == "disagreement" and finding.about:  # It names the group there.
            nodes = set(parse_hosts(finding.about))
        cases = self._families.get(finding.source, [])
        if not (cases := [x for x in cases if not nodes or nodes.intersection(x.spec.nodes)]):
            return Origin(notes=(f"The results hold no case of {finding.source}.",))
        case = next((x for x in cases if node in x.spec.nodes), cases[0])
        note = (
            f"This finding rests on {counted(len(cases), 'case')}. The time, the command and the "
            f"log are those of {case.spec.case}."
        )
        return replace(self._of_case(case, finding), notes=(note,))
