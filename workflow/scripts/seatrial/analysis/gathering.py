"""Gather a campaign's findings from all three kinds of evidence: limits, peers and health."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from seatrial.analysis import health, inventory, links, storage
from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.criteria import Judge
from seatrial.analysis.findings import Finding
from seatrial.analysis.limits import Judgement
from seatrial.analysis.noise import as_loss, as_share
from seatrial.analysis.outliers import of_collectives, outliers
from seatrial.analysis.peers import Fleet, symptoms
from seatrial.analysis.screening import SERIOUS, Rules
from seatrial.core.config.acceptance import REFERENCE, Criterion
from seatrial.core.config.quantities import share
from seatrial.core.document import digest
from seatrial.core.faults import Fault


class Gathered(NamedTuple):
    judgements: list[Judgement]
    findings: list[Finding]
    facts: inventory.Facts
    faults: list[Fault]
    remarks: list[str]


def gather(results: CampaignResults) -> Gathered:
    plan, facts, faults = results.plan, inventory.facts(results), health.recorded(results)
    judge = Judge(results, fleet := Fleet(results))
    judgements = [judge(criterion) for criterion in plan.acceptance.criteria]
    for judgement in judgements:
        judgement.findings = [_identified(results, x) for x in judgement.findings]
    reference = judge(Criterion(against=REFERENCE))
    peers = list(fleet.peers({x: list(range(len(x.column))) for x in results.series}))
    rules = Rules(as_loss(share(plan.acceptance.outliers.least_effect)), plan.racks)
    limited = [x.matched for x in judgements if not x.criterion.against]
    judged = {
        series.locations[index].spec.folder
        for judgement in judgements
        if judgement.criterion.against != REFERENCE  # It has no figures for storage.
        for series, chosen in judgement.matched.items()
        if series.suite == "storage"
        and (series.role == "result" or not judgement.criterion.against)
        for index in chosen
    }
    missed = [finding for judgement in judgements for finding in judgement.findings]
    found = [
        *health.of_faults(results, faults),
        *missed,
        *storage.of_floors(results),
        *health.of_dead_nodes(results),
        *storage.of_rulings(results, judged),
        *_below_the_reference(reference, judgements),
        *links.of_network(results),
        *of_collectives(results.series),
        *(_unless_read_again(results, x) for x in outliers(peers, rules).findings),
        *health.of_warnings(results),
        *health.of_counts(results, {series for matched in limited for series in matched}),
        *symptoms(peers),
        *inventory.outliers(facts, fleet.types),
    ]
    remarks = [reference.error] if reference.matched else []
    if not any(x.criterion.against == REFERENCE for x in judgements):
        remarks.append(replace(reference, unjudged="").gap)
    if failed := [case for case in results.cases if case.later_failure]:
        remarks.append(
            f"{len(failed):,} case(s) could not be measured again, such as "
            f"{failed[0].spec.folder}: {failed[0].later_failure}"
        )
    findings = [_identified(results, finding) for finding in found]
    return Gathered(judgements, findings, facts, faults, list(filter(None, remarks)))


def _unless_read_again(results: CampaignResults, finding: Finding) -> Finding:
    """A large loss is not accepted while the readings that would settle it are still due."""
    is_due = finding.remedy == "measure again" and results.plan.acceptance.confirm_s
    if (
        is_due
        and finding.loss >= as_share(SERIOUS)
        and results.by_folder[finding.source].subject == "node"
    ):
        return replace(finding, is_serious=True)
    return finding


def _below_the_reference(reference: Judgement, judgements: list[Judgement]) -> Iterator[Finding]:
    """A floor always warns. Where a criterion makes it reject, that is said only once."""
    own = (x for x in judgements if x.criterion.against == REFERENCE)
    rejected = {finding.evidence for judgement in own for finding in judgement.findings}
    for finding in reference.findings:
        if finding.evidence not in rejected:
            yield replace(finding, kind="reference")


def _identified(results: CampaignResults, finding: Finding) -> Finding:
    """A new result makes a new finding, so that a waiver covers only what its author saw."""
    if finding.id:
        return finding
    case = results.by_folder.get(finding.source)
    started = str(case.result.provenance.started) if case and case.result else ""
    what = finding.kind, finding.node, finding.part, finding.source, finding.about, started
    finding = replace(finding, id=digest([*what, finding.ends])[:8])
    retests = (
        x for x in results.record.decisions if x.entry == "retest" and finding.node in x.nodes
    )
    came_back = any(
        (x.kind, x.node) == (finding.kind, finding.node) and x.id != finding.id
        for decision in retests
        for x in decision.findings
    )
    is_tried = came_back and finding.remedy in ("reset", "reboot", "reseat", "check the cable")
    return (
        replace(finding, remedy="replace") if is_tried and finding.kind != "dead node" else finding
    )
