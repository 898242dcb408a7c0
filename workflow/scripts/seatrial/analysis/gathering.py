"""Gather a campaign's findings from all three kinds of evidence: limits, peers and health."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from seatrial.analysis import (
    collective_search,
    fsdp,
    health,
    health_checks,
    inventory,
    links,
    reader_settings,
    seeded_training,
    storage,
)
from seatrial.analysis.burn_in.findings import of_burn_in, over_segments
from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.collectives import of_collectives
from seatrial.analysis.criteria import Judge
from seatrial.analysis.findings import Finding, beside_limit, tolerances
from seatrial.analysis.limits import Judgement
from seatrial.analysis.noise import as_loss, as_share
from seatrial.analysis.outliers import outliers
from seatrial.analysis.peers import Fleet, symptoms
from seatrial.analysis.physical_causes import with_physical_remedies
from seatrial.analysis.screening import SERIOUS, Rules
from seatrial.core.config.acceptance import FLEET, REFERENCE, Criterion
from seatrial.core.config.quantities import share
from seatrial.core.config.units import counted
from seatrial.core.document import digest
from seatrial.core.faults import Fault

_FIRST_REMEDIES = ("reset", "reboot", "reseat", "check the cable")


class Gathered(NamedTuple):
    judgements: list[Judgement]
    findings: list[Finding]
    facts: inventory.Facts
    faults: list[Fault]
    remarks: list[str]
    reference: Judgement


def gather(results: CampaignResults) -> Gathered:
    plan, facts, faults = results.plan, inventory.facts(results), health.recorded(results)
    judge = Judge(results, fleet := Fleet(results))
    judgements = [judge(criterion) for criterion in plan.acceptance.criteria]
    crowded = (x.spec.folder for x in results.cases if results.confirms and x.lacks_readings_alone)
    awaited = results.unsettled.union(crowded)
    held = (x for each in judgements if not each.criterion.against for x in each.findings)
    limits = {x.evidence: x.expected if x.evidence else None for x in held}
    for judgement in judgements:
        _suspend(judgement, awaited)
        if judgement.criterion.against == FLEET:
            judgement.findings = [
                beside_limit(x, limits.get(x.evidence)) for x in judgement.findings
            ]
        judgement.findings = [_identified(results, x) for x in judgement.findings]
    reference = judge(Criterion(against=REFERENCE))
    peers = list(fleet.peers({x: x.indexes() for x in results.series}))
    rules = Rules(as_loss(share(plan.acceptance.outliers.least_effect)), plan.racks)
    limited = {
        (series, index)
        for judgement in judgements
        for series, chosen in (() if judgement.criterion.against else judgement.matched.items())
        if series.better == "lower" and (series.is_a_count or series.median == 0)
        for index in chosen
    }
    judged = {
        series.locations[index].spec.folder
        for judgement in judgements
        if judgement.criterion.against not in (REFERENCE, FLEET)  # These judge no file system.
        for series, chosen in judgement.matched.items()
        if series.suite == "storage"
        and (series.role == "result" or not judgement.criterion.against)
        for index in chosen
    }
    missed = [finding for judgement in judgements for finding in judgement.findings]
    on_record, warnings = list(health.of_faults(results, faults)), list(health.of_warnings(results))
    of_segments = list(over_segments(results.burn_in, warnings))
    burned = of_burn_in(results, [*on_record, *of_segments])
    slow = [
        *burned.slow,
        *links.of_network(results),
        *collective_search.findings(results),
        *of_collectives(results.series, results),
        *outliers(peers, rules, tolerances(plan.acceptance)).findings,
    ]
    slow = [beside_limit(x, limits.get(x.evidence)) for x in slow]
    slow = fsdp.without_those_that_waited(results, slow)
    slow = [_unconfirmed(x) if awaited.intersection(x.to_repeat) else x for x in slow]
    found = [
        *on_record,
        *seeded_training.findings(results, on_record),
        *missed,
        *reader_settings.excused(results, storage.of_floors(results)),
        *health.of_dead_nodes(results),
        *storage.of_rulings(results, judged),
        *_below_the_reference(reference, judgements),
        *(_serious_until_read_again(results, x) for x in _not_said_yet(slow, judgements)),
        *of_segments,
        *burned.others,
        *health_checks.findings(results, warnings),
        *health.of_counts(results, limited),
        *symptoms(peers),
        *inventory.outliers(facts, fleet.types),
    ]
    remarks = [reference.error] if reference.matched else []
    if not any(x.criterion.against == REFERENCE for x in judgements):
        remarks.append(replace(reference, unjudged="").gap)
    remarks.append(storage.unproven_eviction(results))
    remarks += burned.remarks
    remarks += seeded_training.remarks(results)
    remarks += collective_search.remarks(results)
    remarks += [*health_checks.remarks(results), *plan.acceptance.caveats]
    if failed := [case for case in results.cases if case.later_failure]:
        remarks.append(
            f"{counted(len(failed), 'case')} could not be measured again, such as "
            f"{plan.shown(failed[0].spec.folder)}: {failed[0].later_failure}"
        )
    if kept := [x for x in results.cases if x.failed_rerun and x.failed_rerun.cut_short]:
        remarks.append(
            f"{counted(len(kept), 'case keeps its', 'cases keep their')} earlier result, as a "
            f"rerun was cut short, such as {plan.shown(kept[0].spec.folder)}."
        )
    findings = with_physical_remedies(results, [_identified(results, x) for x in found])
    return Gathered(judgements, findings, facts, faults, list(filter(None, remarks)), reference)


def _suspend(judgement: Judgement, awaited: set[str]) -> None:
    """A miss does not count while a run is still to take the readings that settle it."""
    if not (waiting := [x for x in judgement.findings if awaited.intersection(x.to_repeat)]):
        return
    judgement.findings = [x for x in judgement.findings if not awaited.intersection(x.to_repeat)]
    judgement.worst = max(judgement.findings or waiting, key=lambda x: x.loss).sentence
    judgement.missed = judgement.missed if judgement.findings else 0
    cause = "missed it in a first reading, and the later ones are still to be taken."
    judgement.lacking[f"{{}} {cause}"] = {finding.node for finding in waiting} - {""}
    for finding in (finding for finding in waiting if not finding.node):
        judgement.unjudged = f"{finding.source} {cause}"


def _unconfirmed(finding: Finding) -> Finding:
    return replace(finding, is_confirmed=False, remedy="measure again")


def _not_said_yet(slow: list[Finding], judgements: list[Judgement]) -> Iterator[Finding]:
    """A criterion against the fleet turns these very findings into its own."""
    own = (x for x in judgements if x.criterion.against == FLEET)
    said = {(x.node, x.source, x.ends, x.evidence or x.text) for each in own for x in each.findings}
    return (x for x in slow if (x.node, x.source, x.ends, x.evidence or x.text) not in said)


def _serious_until_read_again(results: CampaignResults, finding: Finding) -> Finding:
    """A large loss is not accepted while the readings that would settle it are still due."""
    is_crowded = any(results.by_folder[name].lacks_readings_alone for name in finding.to_repeat)
    is_due = finding.remedy == "measure again" and (results.plan.acceptance.confirm_s or is_crowded)
    if (
        is_due
        and finding.loss >= as_share(SERIOUS)
        and all(results.by_folder[name].subject == "node" for name in finding.to_repeat)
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
    """A new result or reading makes a new finding, so a waiver covers only what its author saw."""
    if finding.id:
        return finding
    if not (case := results.by_folder.get(finding.source)):  # It is of a whole family.
        own = (x for x in results.cases if x.spec.family_folder == finding.source)
        cases = [x for x in own if not finding.nodes or set(finding.nodes) & set(x.spec.nodes)]
    started = [time for x in ([case] if case else cases) for time in x.starts]
    what = finding.kind, finding.node, finding.part, finding.source
    finding = replace(finding, id=digest([*what, finding.about, finding.ends, started])[:8])
    retests = (x for x in results.record.decisions if x.entry == "retest")
    earlier = (x for decision in retests for x in decision.findings if x.id != finding.id)
    came_back = finding.node and any((x.kind, x.node, x.part, x.source) == what for x in earlier)
    if came_back and finding.remedy in _FIRST_REMEDIES and finding.kind != "dead node":
        return replace(finding, remedy="replace")
    return finding
