"""Accept, reject or incomplete; why; and which nodes are to blame."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from seatrial.analysis import health_checks, inventory
from seatrial.analysis.burn_in.tables import hours, progress
from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.exemptions import Exemptions, exemptions
from seatrial.analysis.findings import Finding, Kind, on_nodes, rejects
from seatrial.analysis.gathering import gather
from seatrial.analysis.limits import Judgement
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.config.hosts import fold
from seatrial.core.faults import Decision, Fault
from seatrial.core.groups import grouped

Ruling = Literal["accept", "reject", "incomplete"]
HEADLINES: dict[Kind, str] = {
    "wrong result": "A wrong result or corrupt data was recorded",
    "missing hardware": "Hardware is missing",
    "failed check": "A health check found a fault",
    "AU floor": "Storage does not hold a workload's AU floor",
    "disagreement": "The seeded training is in doubt",
    "dead node": "A node does not respond",
    "short burn-in": "The burn-in is short of its hours",
    "burn-in": "The whole fleet changed during the burn-in",
    "health": "The hardware gave warnings",
    "invalid run": "The storage rules call a run INVALID",
    "client": "The client kept a run below its AU floor, so storage was not judged",
    "reference": "Performance is below the hardware's reference figures",
    "rack": "A rack is slower than the others",
    "outlier": "Performance outliers",
    "network": "The network is slower than elsewhere",
    "collective": "Not all collectives passed",
    "symptom": "A transport or another condition differs from that of the other nodes",
    "inventory": "The inventory differs from that of the other nodes",
}


@dataclass(frozen=True)
class Gap:
    """Cases of one family that were not measured, for one cause."""

    family: str
    status: str
    cause: str
    cases: list[CaseRecord]

    @property
    def nodes(self) -> str:
        return fold({node for case in self.cases for node in case.spec.nodes})


@dataclass(frozen=True)
class Verdict:
    results: CampaignResults
    judgements: list[Judgement]
    findings: list[Finding]  # without those that are waived
    facts: inventory.Facts
    exempt: Exemptions
    faults: list[Fault]  # all that were ever recorded
    remarks: list[str] = field(default_factory=list)  # warnings that blame nobody
    is_stale: bool = False  # whether the campaign's file now asks for other work
    reference: Judgement | None = None  # against the reference floors, which always warn

    @property
    def decision(self) -> Ruling:
        if self.reasons:
            return "reject"
        return "incomplete" if self.shortfalls or self.errors else "accept"

    @property
    def decisive(self) -> list[str]:
        """Why it is not an accept."""
        return [*self.reasons, *self.errors, *self.shortfalls]

    @property
    def has_criteria(self) -> bool:
        """`nodes_passing` alone holds no measurement to anything."""
        return any(not judgement.criterion.nodes_passing for judgement in self.judgements)

    @property
    def waived(self) -> list[tuple[Finding, Decision]]:
        return self.exempt.waived

    def rejects(self, finding: Finding) -> bool:
        """Whether it rejects its node, or else the cluster."""
        return rejects(finding, self.results.plan.acceptance)

    def effect(self, finding: Finding) -> Ruling:
        """The best verdict that is possible while it stands."""
        if finding.node in self.exempt.may_fail:
            return "accept"
        return (
            "reject" if self.rejects(finding) else "incomplete" if finding.is_serious else "accept"
        )

    @cached_property
    def reasons(self) -> list[str]:
        """Why it rejects."""
        lines = []
        for x in (x for x in self.judgements if x.status == "not met"):
            own = [finding for finding in x.findings if self.effect(finding) == "reject"]
            lines.append(f"{x.worst}. {x.criterion} is not met{on_nodes(own)}.")
        return lines + self._summed_up("reject")

    @cached_property
    def warnings(self) -> list[str]:
        lines = [
            f"{x.criterion} is not met{on_nodes(own)}, which nodes_passing allows."
            for x in self.judgements
            if (own := [each for each in x.findings if each.node in self.exempt.may_fail])
        ]
        if (
            untested := self.exempt.untested
            & self.exempt.may_fail - self.exempt.waived_nodes.keys()
        ):
            lines.append(f"Not fully tested, which nodes_passing allows: {fold(untested)}.")
        lines += [line for judgement in self.judgements for line in judgement.warnings]
        return [*lines, *self._summed_up("accept"), *self.remarks]

    def _summed_up(self, effect: Ruling) -> list[str]:
        lines = []
        for kind, headline in HEADLINES.items():
            if listed := [x for x in self.findings if x.kind == kind and self.effect(x) == effect]:
                example = f": {listed[0].text.rstrip('.')}" if len(listed) == 1 else ""
                lines.append(f"{headline}{on_nodes(listed)}{example}.")
        return lines

    @cached_property
    def waivers(self) -> list[str]:
        """What is accepted on someone's word."""
        lines = []
        for decision in (x for x in self.results.record.decisions if x.entry == "waive"):
            own = [finding for finding, by in self.waived if by is decision]
            what = [x.sentence for x in own[:3]]
            what += [f"{len(own) - 3:,} more finding(s){on_nodes(own[3:])}"] if own[3:] else []
            if nodes := [x for x, by in self.exempt.waived_nodes.items() if by is decision]:
                what.append(f"{fold(nodes)} not fully tested")
            if what:
                lines.append(f"{'; '.join(what)}. {decision.signature}")
        return lines

    @cached_property
    def notes(self) -> list[str]:
        """The cases' own warnings, of which those that differ only in numbers are given once."""
        warned = [
            (case, text)
            for case in self.results.cases
            if case.result and not case.spec.is_warm_up
            for text in case.result.warnings
            if all(text != warning.text for warning in case.result.health)
        ]
        lines = []
        for (case, text), *alike in grouped(
            warned, lambda x: re.sub(r"[\d.,]+", "", x[1])
        ).values():
            others = len({x.spec.folder for x, _ in alike} - {case.spec.folder})
            lines.append(f"{text} ({case.spec.folder}{f' and {others:,} more' if others else ''})")
        return lines + health_checks.notes(self.results)

    @cached_property
    def gaps(self) -> list[Gap]:
        found: dict[tuple[str, str, str], Gap] = {}
        for case in (case for case in self.results.cases if case.is_missing):
            family = case.spec.family_folder
            key = family, case.status, case.cause.replace(case.spec.nodes[0], "")
            found.setdefault(key, Gap(family, case.status, case.cause, [])).cases.append(case)
        return sorted(found.values(), key=lambda gap: gap.status)

    @cached_property
    def untested(self) -> list[str]:
        """What is still to be measured or judged."""
        plan, excused = self.results.plan, self.exempt.excused
        cases = (x for gap in self.gaps for x in gap.cases if x.own_node not in excused)
        words = {"failed": "failed", "not run": "could not be run", "waiting": "have no result yet"}
        counts = Counter(case.status for case in cases)
        lines = [f"{count:,} case(s) {words[status]}." for status, count in counts.items()]
        if self.results.burn_in.is_unfinished:
            lines.append(f"The burn-in is not finished: {progress(self.results.burn_in)}.")
        wide = (x for gap in self.gaps for x in gap.cases if len(x.spec.nodes) > 1)
        stuck = {node for case in wide if case.spec.suite != BURN_IN for node in case.spec.nodes}
        if dead := plan.dead.keys() & stuck:
            lines.append(f"To run the cases of many nodes, add {fold(dead)} to cluster.exclude.")
        awaiting = (x for x in self.results.cases if x.awaits_readings)
        if count := sum(case.own_node not in excused for case in awaiting):
            lines.append(f"{count:,} suspect case(s) are still to be measured again.")
        if self.is_stale:
            lines.append("More than its criteria have changed in the campaign file; run it again.")
        lines += [case.cause for case in self.results.cases if case.is_damaged][:5]
        lines += self._unscored
        lines += [
            f"A rerun of {x.spec.folder} failed, so its earlier result is in doubt. Delete its "
            f"result.json and run again. The cause: {rerun.cause}"
            for x in self.results.cases
            if (rerun := x.failed_rerun) and is_in_doubt(x)
            if x.own_node not in excused
        ][:5]
        if excluded := set(plan.excluded) - excused:
            lines.append(f"Excluded, and so untested: {fold(excluded)}.")
        if unchecked := health_checks.overdue(self.results) - excused:
            lines.append(
                f"The health of {fold(unchecked)} has not been checked since the last case. Run "
                "the campaign again."
            )
        if unlinked := self.exempt.unlinked - excused:
            lines.append(f"The links were measured without {fold(unlinked)}.")
        return lines + [
            f"The criterion '{x.criterion}' is not fully judged. {x.gap}"
            for x in self.judgements
            if x.gap
        ]

    @cached_property
    def shortfalls(self) -> list[str]:
        """What keeps it from being accepted, if nothing rejects it."""
        lines = [*self._summed_up("incomplete"), *self.untested]
        if not self.has_criteria:
            other = " but nodes_passing" if self.judgements else ""
            lines.append(f"The campaign has no criteria under `accept`{other}.")
        if self.results.plan.is_partial:
            lines.append("A run with --only judges no cluster; use `seatrial retest`.")
        if self.results.plan.scale == "smoke":
            lines.append("A smoke run judges no hardware; set `scale: full`.")
        return lines

    @cached_property
    def _unscored(self) -> list[str]:
        """Training that did not converge. A run of a set counts through its set."""
        cases = self.results.cases
        summed = {run for case in cases if case.spec.is_set for run in case.needs}
        unscored = (x for x in cases if x.spec.folder not in summed and x.details.get("no_score"))
        return [f"{x.spec.folder} has no score. {x.details['no_score']}" for x in unscored]

    @cached_property
    def errors(self) -> list[str]:
        return [
            f"The criterion {x.criterion} is wrong. {x.error}" for x in self.judgements if x.error
        ]

    @property
    def summary(self) -> str:
        cases = sum(not case.prepares for case in self.results.cases)
        measured = f"all {cases:,} cases were measured, and their checks held"
        if self.decision == "reject":
            return "The cluster does not deliver what it must."
        if self.decision == "accept" and (self.waivers or self.exempt.failing):
            return "The criteria are met, with the exceptions below."
        if self.decision == "accept":
            burned = f" {hours(self.results.burn_in)}" if self.results.burn_in else ""
            return f"Every criterion is met on every node: {measured}.{burned}"
        if self._summed_up("incomplete"):
            return "A finding stands in the way until it is repaired or waived."
        if self.gaps or self.untested or self.errors:
            return "Nothing that was measured rejects the cluster, but not all of it was judged."
        return f"{measured.capitalize()}." if self.findings else f"All went well: {measured}."

    @cached_property
    def suspects(self) -> dict[str, list[Finding]]:
        """Each node's findings from all suites. The gravest come first, as do their nodes."""
        found: dict[str, list[Finding]] = {}
        for finding in self._gravest_first:
            for node in () if finding.are_ends_sound else finding.nodes:
                found.setdefault(node, []).append(finding)
        return found

    @cached_property
    def shared(self) -> list[Finding]:
        """The findings that are not one node's fault."""
        return [finding for finding in self._gravest_first if not finding.node]

    @cached_property
    def _gravest_first(self) -> list[Finding]:
        return sorted(self.findings, key=lambda x: (not self.rejects(x), not x.is_serious))

    @cached_property
    def drain(self) -> set[str]:
        return {x.node for x in self.findings if x.node and self.rejects(x)}


def is_in_doubt(case: CaseRecord) -> bool:
    """Whether a rerun failed, for a cause that is neither an interruption nor a recorded fault."""
    rerun = case.failed_rerun
    return bool(rerun and not (rerun.cut_short or rerun.defect or case.prepares))


def judge(results: CampaignResults) -> Verdict:
    found = gather(results)
    exempt = exemptions(results, found.judgements, found.findings)
    waived = {finding.id for finding, _ in exempt.waived}
    standing = [finding for finding in found.findings if finding.id not in waived]
    return Verdict(
        *(results, found.judgements, standing, found.facts, exempt, found.faults, found.remarks),
        reference=found.reference,
    )
