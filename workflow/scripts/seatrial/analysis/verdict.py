"""Accept, reject or incomplete; why; and which nodes are to blame."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from seatrial.analysis import fsdp, health_checks, inventory
from seatrial.analysis.burn_in.tables import progress
from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.exemptions import Exemptions, exemptions
from seatrial.analysis.findings import Finding, Kind, on_nodes, rejects
from seatrial.analysis.gathering import gather
from seatrial.analysis.limits import Judgement
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.core.faults import Decision, Fault
from seatrial.core.groups import grouped
from seatrial.core.system.garbage import without_garbage_collection

Ruling = Literal["accept", "reject", "incomplete"]
_HEADINGS: dict[Kind, str] = {
    "wrong result": "A wrong result or corrupt data was recorded",
    "missing hardware": "Hardware is missing",
    "failed check": "A health check found a fault",
    "AU floor": "Storage is too slow for a workload's AU floor",
    "disagreement": "The seeded training is in doubt",
    "dead node": "There was no sign of life",
    "short burn-in": "The burn-in was shorter than asked",
    "burn-in": "The whole fleet changed during the burn-in",
    "health": "The hardware gave warnings",
    "invalid run": "The storage rules call a run INVALID",
    "client": "The client kept a run below its AU floor, so storage was not judged",
    "reader setting": "Some reader settings of a sweep miss an AU floor that others hold",
    "reference": "Performance is below the hardware's reference figures",
    "rack": "A rack is slower than the others",
    "outlier": "Performance outliers",
    "network": "The network is slower than elsewhere",
    "collective": "Not all collectives passed",
    "symptom": "A transport or another condition differs from that of the other nodes",
    "inventory": "The inventory differs from that of the other nodes",
}
_MOST_CASES_NAMED = 5
_MISSING = {
    "failed": ("case failed", "cases failed"),
    "not run": ("case could not be run", "cases could not be run"),
    "waiting": ("case has no result yet", "cases have no result yet"),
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
    def summary(self) -> str:
        """The decision in a sentence, for plugins' templates. The report has its own `summary`."""
        if self.decision == "reject":
            return "The cluster does not deliver what it must."
        if self.decision == "incomplete":
            return "Nothing rejects the cluster, but it cannot be accepted yet."
        if self.waivers or self.exempt.failing:
            return "The criteria are met, with exceptions."
        return "Every criterion is met."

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
            lines.append(f"The criterion '{x.criterion}' is not met{on_nodes(own)}. {_worst(x)}")
        return lines + self._summed_up("reject")

    @cached_property
    def warnings(self) -> list[str]:
        lines = [
            f"The criterion '{x.criterion}' is not met{on_nodes(own)}, which nodes_passing allows."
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
        for kind in _HEADINGS:
            if listed := [x for x in self.findings if x.kind == kind and self.effect(x) == effect]:
                gravest = max(listed, key=lambda x: x.is_serious)
                lines.append(f"{heading(gravest)}{_where_and_what(listed)}.")
        return lines

    @cached_property
    def waivers(self) -> list[str]:
        """What is accepted on someone's word."""
        lines = []
        for decision in (x for x in self.results.record.decisions if x.entry == "waive"):
            own = [finding for finding, by in self.waived if by is decision]
            what = [x.sentence for x in own[:3]]
            if more := own[3:]:
                what.append(f"{counted(len(more), 'more finding')}{on_nodes(more)}")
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
            shown = self.results.plan.shown(case.spec.folder)
            lines.append(f"{text} ({shown}{f' and {others:,} more' if others else ''})")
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
        counts = Counter(case.status for case in cases)
        lines = [f"{counted(count, *_MISSING[status])}." for status, count in counts.items()]
        if self.results.burn_in.is_unfinished:
            lines.append(f"The burn-in is not finished: {progress(self.results.burn_in)}.")
        wide = (x for gap in self.gaps for x in gap.cases if len(x.spec.nodes) > 1)
        stuck = {node for case in wide if case.spec.suite != BURN_IN for node in case.spec.nodes}
        if dead := plan.dead.keys() & stuck:
            lines.append(f"To run the cases of many nodes, add {fold(dead)} to cluster.exclude.")
        awaiting = (x for x in self.results.cases if x.awaits_readings)
        if count := sum(case.own_node not in excused for case in awaiting):
            suspects = counted(count, "suspect case is", "suspect cases are")
            lines.append(f"{suspects} still to be measured again.")
        if self.is_stale:
            lines.append("The campaign file has changed in more than its criteria; run it again.")
        damaged = [case.cause for case in self.results.cases if case.is_damaged]
        lines += _first(damaged, "more result is damaged", "more results are damaged")
        lines += self._unscored
        reruns = [
            f"A rerun of {plan.shown(x.spec.folder)} failed, so its earlier result is in doubt. "
            f"Delete {x.spec.folder}/result.json and run again. The cause: {rerun.cause}"
            for x in self.results.cases
            if (rerun := x.failed_rerun) and is_in_doubt(x)
            if x.own_node not in excused
        ]
        lines += _first(reruns, "more rerun failed", "more reruns failed")
        if excluded := set(plan.excluded) - excused:
            lines.append(f"Excluded, and so untested: {fold(excluded)}.")
        if unchecked := health_checks.overdue(self.results) - excused:
            lines.append(
                f"The health of {fold(unchecked)} has not been checked since the last case. Run "
                "the campaign again."
            )
        if unlinked := self.exempt.unlinked - excused:
            lines.append(f"The links were measured without {fold(unlinked)}.")
        for gap, own in grouped((x for x in self.judgements if x.gap), lambda x: x.gap).items():
            names = ", ".join(f"'{x.criterion}'" for x in own)
            which = f"criteria {names} are" if own[1:] else f"criterion {names} is"
            lines.append(f"The {which} not fully judged. {gap}")
        return lines

    @cached_property
    def shortfalls(self) -> list[str]:
        """What keeps it from being accepted, if nothing rejects it."""
        lines = [*self._summed_up("incomplete"), *self.untested]
        if not self.has_criteria:
            other = " but nodes_passing" if self.judgements else ""
            lines.append(f"The campaign has no criteria under `accept`{other}.")
        if self.results.plan.is_partial:
            lines.append("A run with --only cannot accept a cluster; use `seatrial retest`.")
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
            f"The criterion '{x.criterion}' cannot be applied. {x.error}"
            for x in self.judgements
            if x.error
        ]

    @cached_property
    def suspects(self) -> dict[str, list[Finding]]:
        """Each node's findings from all suites. The gravest come first, as do their nodes."""
        found: dict[str, list[Finding]] = {}
        for finding in self._gravest_first:
            nodes = self.held_up.get(finding.id, finding).nodes
            for node in () if finding.are_ends_sound else nodes:
                found.setdefault(node, []).append(finding)
        return found

    @cached_property
    def shared(self) -> list[Finding]:
        """The findings that are not one node's fault."""
        return [x for x in self._gravest_first if not x.node and x.id not in self.held_up]

    @cached_property
    def held_up(self) -> dict[str, Finding]:
        """Misses of a group that one of its nodes explains: by id, each as that node's."""
        return fsdp.held_up(self.results, self.findings)

    @cached_property
    def _gravest_first(self) -> list[Finding]:
        return sorted(self.findings, key=lambda x: (not self.rejects(x), not x.is_serious))

    @cached_property
    def drain(self) -> set[str]:
        return {x.node for x in self.findings if x.node and self.rejects(x)}


def _first(lines: list[str], singular: str, plural: str) -> list[str]:
    if more := len(lines[_MOST_CASES_NAMED:]):
        return [*lines[:_MOST_CASES_NAMED], f"{counted(more, singular, plural)}."]
    return lines


def _worst(judgement: Judgement) -> str:
    lead = "The worst: " if judgement.missed > 1 and judgement.findings else ""
    named = f"{judgement.criterion.benchmark} {judgement.criterion.metric}: "
    if judgement.worst.startswith(named):  # The criterion has just said that.
        return f"{'The worst is' if lead else 'It measured'} {judgement.worst.removeprefix(named)}."
    return f"{lead}{judgement.worst}."


def _where_and_what(findings: list[Finding]) -> str:
    """A lone finding is quoted, without the time at which it was recorded."""
    if findings[1:]:
        return on_nodes(findings)
    text = re.sub(r"^[\d-]+ [\d:]+ UTC: ", "", findings[0].text.rstrip("."))
    return f"{'' if findings[0].names_its_node else on_nodes(findings)}: {text}"


def heading(finding: Finding) -> str:
    """What its kind of finding is called in a verdict."""
    if finding.kind == "health" and finding.is_serious:
        return "A serious health problem was found"
    return _HEADINGS.get(finding.kind, "A criterion is not met")


def is_in_doubt(case: CaseRecord) -> bool:
    """Whether a rerun failed, for a cause that is neither an interruption nor a recorded fault."""
    rerun = case.failed_rerun
    return bool(rerun and not (rerun.cut_short or rerun.defect or case.prepares))


@without_garbage_collection()
def judge(results: CampaignResults) -> Verdict:
    found = gather(results)
    exempt = exemptions(results, found.judgements, found.findings)
    waived = {finding.id for finding, _ in exempt.waived}
    standing = [finding for finding in found.findings if finding.id not in waived]
    return Verdict(
        *(results, found.judgements, standing, found.facts, exempt, found.faults, found.remarks),
        reference=found.reference,
    )
