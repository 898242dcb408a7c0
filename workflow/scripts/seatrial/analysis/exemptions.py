"""What does not count against the cluster: waivers, and nodes that `nodes_passing` spares."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from seatrial.analysis import health_checks, links
from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.criteria import nodes_of
from seatrial.analysis.findings import Finding, rejects
from seatrial.analysis.limits import Judgement
from seatrial.core.config import quantities
from seatrial.core.config.hosts import fold
from seatrial.core.document import digest
from seatrial.core.faults import Decision
from seatrial.core.groups import grouped

_EXCLUDED = "excluded"


@dataclass(frozen=True)
class Exemptions:
    waived: list[tuple[Finding, Decision]]
    waived_nodes: dict[str, Decision]  # that are not fully tested
    gaps: dict[str, set[str]]  # for all that are not, waived or not: what each lacks
    unlinked: set[str]  # those of them that `links` went on without
    may_fail: set[str]  # by `nodes_passing`
    failing: set[str]  # those of them that do not pass

    @property
    def untested(self) -> set[str]:
        return set(self.gaps)

    @property
    def excused(self) -> set[str]:
        """The nodes that need not be tested."""
        return self.may_fail | self.waived_nodes.keys()


def exemptions(
    results: CampaignResults, judgements: Sequence[Judgement], findings: Sequence[Finding]
) -> Exemptions:
    """This also judges `nodes_passing`, and takes what is excused out of the other judgements."""
    unlinked, acceptance = links.left_out(results), results.plan.acceptance
    untested = set(gaps := _gaps(results, judgements, unlinked))
    by_id, by_node = _waivers(results, gaps)
    standing = (finding for finding in findings if finding.node and finding.id not in by_id)
    grave = [x for x in standing if x.is_serious or rejects(x, acceptance)]
    failed = {x.node for x in grave if x.remedy != "measure again"}
    unfinished = untested | results.burn_in.unfinished_nodes
    undecided = (unfinished - by_node.keys() | {x.node for x in grave}) - failed
    may_fail: set[str] = set()
    for judgement in (x for x in judgements if x.criterion.nodes_passing and not x.error):
        nodes = nodes_of(results, judgement.criterion)
        _count_passing(judgement, nodes, nodes & failed, nodes & undecided)
        may_fail |= set() if judgement.missed else nodes
    found = Exemptions(
        waived=[(finding, by_id[finding.id]) for finding in findings if finding.id in by_id],
        waived_nodes={node: decision for node, decision in by_node.items() if node in untested},
        gaps=gaps,
        unlinked=unlinked,
        may_fail=may_fail,
        failing=may_fail & (failed | undecided),
    )
    for judgement in (x for x in judgements if not x.criterion.nodes_passing):
        had_exceptions = judgement.findings or judgement.gap
        count = len(judgement.findings)
        judgement.findings = [x for x in judgement.findings if x.id not in by_id]
        if 0 < len(left := [x for x in judgement.findings if x.node not in may_fail]) < count:
            judgement.worst = max(left, key=lambda finding: finding.loss).sentence
        judgement.lacking = {x: nodes - found.excused for x, nodes in judgement.lacking.items()}
        is_met = all(finding.node in may_fail for finding in judgement.findings)
        judgement.is_excused = bool(had_exceptions) and is_met
    return found


def _gaps(
    results: CampaignResults, judgements: Sequence[Judgement], unlinked: set[str]
) -> dict[str, set[str]]:
    found = [(node, _EXCLUDED) for node in results.plan.excluded]
    found += [(node, "links") for node in unlinked]
    found += [(node, "health") for node in health_checks.overdue(results)]
    by_node = grouped((case for case in results.cases if case.own_node), lambda x: x.own_node)
    for node, cases in by_node.items():
        found += [(node, _why_missing(results, x)) for x in cases if x.is_missing]
        found += [(node, f"readings of {x.spec.folder}") for x in cases if x.awaits_readings]
    for judgement in judgements:
        for text, nodes in judgement.lacking.items():
            for node in nodes:  # A new result may lack more, in the same words.
                starts = digest([case.starts for case in by_node.get(node, ())])[:8]
                found.append((node, f"{judgement.criterion.rule}: {text} {starts}"))
    return {node: {x for _, x in own} for node, own in grouped(found, lambda x: x[0]).items()}


def _why_missing(results: CampaignResults, case: CaseRecord) -> str:
    """Without its numbers, such as a job's id, a cause reads the same in the next run."""
    cause = "dead" if case.own_node in results.plan.dead else re.sub(r"\d", "", case.cause)
    return f"{case.spec.folder}: {cause}"


def _waivers(
    results: CampaignResults, gaps: dict[str, set[str]]
) -> tuple[dict[str, Decision], dict[str, Decision]]:
    """By finding, and by untested node. A retest ends a node's waiver."""
    by_id, by_node = dict[str, Decision](), dict[str, Decision]()
    for decision in results.record.decisions:
        if decision.entry == "waive":
            by_id |= {finding.id: decision for finding in decision.findings}
            dead = {finding.node for finding in decision.findings if finding.kind == "dead node"}
            for node, seen in decision.gaps.items():
                # A dead node has to be excluded before the cases of many nodes can run.
                if gaps.get(node, set()) <= {*seen, *([_EXCLUDED] if node in dead else [])}:
                    by_node[node] = decision
        elif decision.entry == "retest":
            by_node = {x: waiver for x, waiver in by_node.items() if x not in decision.nodes}
            for finding in decision.findings:
                by_id.pop(finding.id, None)
    return by_id, by_node


def _count_passing(
    judgement: Judgement, nodes: set[str], failed: set[str], open_: set[str]
) -> None:
    """`open_` holds the nodes that could still pass or fail."""
    value, unit = quantities.parse(judgement.criterion.nodes_passing or "")
    needed = math.ceil(round(value * len(nodes) / 100, 9)) if unit == "%" else int(value)
    passing = len(nodes) - len(failed) - len(open_)
    judgement.checked = len(nodes)
    judgement.worst = f"{passing:,} of {len(nodes):,} nodes pass"
    if failed:
        judgement.worst += f", and {fold(failed)} {'fails' if len(failed) == 1 else 'fail'}"
    if passing + len(open_) < needed:
        judgement.missed = needed - passing - len(open_)
    elif passing < needed:
        judgement.unjudged = f"{judgement.worst}; not fully tested: {fold(open_)}."
