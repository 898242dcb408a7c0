"""Which nodes are good, suspect, bad, untested or waived. docs/verdict.md gives the rules."""

from collections.abc import Iterator
from typing import Literal

from seatrial.analysis.verdict import Verdict, is_in_doubt

NodeState = Literal["good", "suspect", "bad", "untested", "waived"]
UNJUDGED = "not shown to meet any criterion"


def node_states(verdict: Verdict) -> dict[str, tuple[NodeState, str]]:
    """Each node's state and the reason for it, which reads as the end of a sentence.

    The bad nodes are those of drain.txt. With the suspect ones, they are those of suspects.txt.
    """
    plan, found = verdict.results.plan, dict[str, tuple[NodeState, str]]()
    for nodes, state, reason in _rules(verdict):
        for node in nodes - found.keys():
            found[node] = state, reason
    # A fault on the record outlives its node's place in the campaign.
    listed = dict.fromkeys([*plan.fingerprints, *plan.excluded, *sorted(verdict.suspects)])
    return {node: found[node] for node in listed}


def _rules(verdict: Verdict) -> Iterator[tuple[set[str], NodeState, str]]:
    """The first that names a node decides."""
    results, exempt = verdict.results, verdict.exempt
    plan, suspects = results.plan, set(verdict.suspects)
    every = {*plan.fingerprints, *plan.excluded}
    yield verdict.drain, "bad", "rejected by a finding"
    yield {x.node for x in verdict.findings if x.kind == "dead node"}, "suspect", "not responding"
    serious = {x.node for x in verdict.findings if x.is_serious}
    yield suspects & serious, "suspect", "with a serious finding"
    yield suspects - {x.node for x in verdict.findings}, "suspect", "named in a shared finding"
    yield suspects, "suspect", "with a warning"
    yield set(exempt.waived_nodes), "waived", "accepted without all tests"
    yield set(plan.excluded), "untested", "excluded"
    in_doubt = {x.own_node for x in results.cases if is_in_doubt(x)}
    yield (
        exempt.untested | in_doubt | results.burn_in.unfinished_nodes,
        "untested",
        "not fully tested",
    )
    if plan.scale == "smoke":
        yield every, "untested", "given only a smoke run"
    if plan.is_partial:
        yield every, "untested", "given only a run with --only"
    if verdict.is_stale:
        yield every, "untested", "measured before the campaign file changed"
    waived = {node for x, _ in verdict.waived if not x.are_ends_sound for node in x.nodes}
    yield waived, "waived", "accepted with a waived finding"
    yield _judged(verdict), "good", "judged by the criteria, with no finding"
    yield every, "untested", UNJUDGED


def _judged(verdict: Verdict) -> set[str]:
    """The nodes with a measurement that a criterion judged, and that speaks for them.

    A file system's rate says nothing of its clients. Nor does a result of many nodes speak for
    any of them if it has a finding that names none.
    """
    every = [*verdict.findings, *(finding for finding, _ in verdict.waived)]
    unexplained = {x.source for x in every if not x.nodes}
    locations = {x for judgement in verdict.judgements for x in judgement.judged}
    counted = (x for x in locations if x.subject != "storage" and x.spec.folder not in unexplained)
    return {node for x in counted for node in ((x.node,) if x.node else x.spec.nodes)}
