"""Accept, reject or incomplete; why; and which nodes are to blame."""

import itertools
import re
import shlex
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from seatrial.analysis import findings, inventory
from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.criteria import Judge
from seatrial.analysis.findings import FAULTS, Finding
from seatrial.analysis.limits import Judgement
from seatrial.analysis.outliers import outliers
from seatrial.core.config.hosts import fold
from seatrial.core.config.quantities import share

Decision = Literal["accept", "reject", "incomplete"]
_HEADLINES = {
    "wrong result": "A wrong result or corrupt data was recorded",
    "missing hardware": "Hardware is missing",
    "AU floor": "Storage does not hold a workload's AU floor",
    "outlier": "Performance outliers",
    "inventory": "The inventory differs from that of the other nodes",
    "network": "The network is slower than elsewhere",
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
    findings: list[Finding]
    facts: inventory.Facts
    is_stale: bool = False  # whether the campaign's file now asks for other work

    @property
    def decision(self) -> Decision:
        if self.reasons:
            return "reject"
        return "incomplete" if self.shortfalls or self.errors else "accept"

    def rejects(self, finding: Finding) -> bool:
        return finding.kind in FAULTS or self.results.plan.acceptance.outliers.reject

    @cached_property
    def reasons(self) -> list[str]:
        """Why it rejects."""
        unmet = (x for x in self.judgements if x.missed)
        lines = [f"{x.worst}. {x.criterion} is not met{_on(x.findings)}." for x in unmet]
        return lines + self._summed_up(rejecting=True)

    @cached_property
    def warnings(self) -> list[str]:
        return self._summed_up(rejecting=False)

    def _summed_up(self, *, rejecting: bool) -> list[str]:
        lines = []
        for kind, headline in _HEADLINES.items():
            listed = [x for x in self.findings if x.kind == kind and self.rejects(x) == rejecting]
            if listed:
                example = f": {listed[0].text.rstrip('.')}" if len(listed) == 1 else ""
                lines.append(f"{headline}{_on(listed)}{example}.")
        return lines

    @cached_property
    def gaps(self) -> list[Gap]:
        found: dict[tuple[str, str, str], Gap] = {}
        for case in self.results.cases:
            # A preparing step that nothing waits for may be out of date; that is no gap.
            if case.status == "failed" or (case.status != "measured" and not case.prepares):
                family = case.spec.family_folder
                key = family, case.status, case.cause.replace(case.spec.nodes[0], "")
                found.setdefault(key, Gap(family, case.status, case.cause, [])).cases.append(case)
        return sorted(found.values(), key=lambda gap: gap.status)

    @cached_property
    def shortfalls(self) -> list[str]:
        """What keeps it from being accepted, if nothing rejects it."""
        plan, counts = self.results.plan, Counter[str]()
        for gap in self.gaps:
            counts[gap.status] += len(gap.cases)
        words = {"failed": "failed", "not run": "could not be run", "waiting": "have no result yet"}
        lines = [f"{count:,} case(s) {words[status]}." for status, count in counts.items()]
        if self.is_stale:
            lines.append("More than its criteria have changed in the campaign file; run it again.")
        lines += [case.cause for case in self.results.cases if case.is_damaged][:5]
        lines += self._unscored
        if plan.excluded:
            lines.append(f"Excluded, and so untested: {fold(plan.excluded)}.")
        lines += [f"{x.criterion} is not fully judged. {x.gap}" for x in self.judgements if x.gap]
        if not self.judgements:
            lines.append("The campaign has no criteria under `accept`.")
        if plan.scale == "smoke":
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
        if self.decision == "accept":
            return f"Every criterion is met on every node: {measured}."
        if self.decision == "reject":
            return "The cluster does not deliver what it must."
        unjudged = any(judgement.status != "met" for judgement in self.judgements)
        if self.gaps or unjudged or self._unscored or self.is_stale or self.results.plan.excluded:
            return "Nothing that was measured rejects the cluster, but not all of it was judged."
        return f"All went well: {measured}."

    @cached_property
    def suspects(self) -> dict[str, list[Finding]]:
        """Each node's findings from all suites. Those that reject come first, as do their nodes."""
        found: dict[str, list[Finding]] = {}
        for finding in sorted(self.findings, key=lambda x: not self.rejects(x)):
            for node in filter(None, [finding.node, *finding.ends]):
                found.setdefault(node, []).append(finding)
        return found

    @cached_property
    def shared(self) -> list[Finding]:
        """The findings that are not one node's fault."""
        return [finding for finding in self.findings if not finding.node]

    @cached_property
    def drain(self) -> set[str]:
        return {x.node for x in self.findings if x.node and self.rejects(x)}

    @property
    def drain_command(self) -> str:
        words = ["scontrol", "update", f"NodeName={fold(self.drain)}", "State=DRAIN"]
        reason = f"Reason=seatrial {self.results.plan.campaign}"
        return shlex.join([*words, reason]) if self.drain else ""

    @cached_property
    def again_command(self) -> str:
        """Under a name that no campaign has yet, so that the first results stay."""
        plan, nodes = self.results.plan, list(self.suspects)
        if not nodes:
            return ""
        if any(finding.kind == "network" for finding in self.findings):
            # A slow link shows only beside healthy ones, which have to be the most.
            nodes += [x for x in plan.fingerprints if x not in self.suspects][: len(nodes) + 1]
        stem = re.sub(r"-again\d*$", "", plan.campaign)[:90]
        names = (f"{stem}-again{number}" for number in itertools.count(1))
        name = next(x for x in names if not (self.results.folder.parent / x).exists())
        return shlex.join(["seatrial", "run", *plan.run_with, "--only", fold(nodes), "--as", name])


def _on(listed: list[Finding]) -> str:
    nodes = {finding.node for finding in listed} - {""}
    if len(names := fold(nodes)) > 80:
        names = f"{len(nodes):,} nodes"
    return names and f" on {names}"


def judge(results: CampaignResults) -> Verdict:
    acceptance, facts = results.plan.acceptance, inventory.facts(results)
    judgements = list(map(Judge(results), acceptance.criteria))
    found = [
        *findings.of_defects(results),
        *(finding for judgement in judgements for finding in judgement.findings),
        *findings.of_floors(results),
        *findings.of_network(results),
        *outliers(results.series, share(acceptance.outliers.least_effect)),
        *inventory.outliers(facts),
    ]
    return Verdict(results, judgements, found, facts)
