"""Commands to suggest to the user, by their purpose. Seatrial never runs them."""

import shlex
from collections.abc import Sequence
from contextlib import suppress

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.findings import Finding
from seatrial.analysis.verdict import Verdict
from seatrial.core.config.hosts import fold, fold_for_slurm
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.launch import Launch
from seatrial.core.plan import LAUNCH


def commands(verdict: Verdict) -> dict[str, str]:
    plan, folder, found = verdict.results.plan, str(verdict.results.folder), {}
    campaign, cases = plan.run_with or ("campaign.yaml",), verdict.results.cases
    is_unfinished = any(
        x.awaits_readings or (x.is_missing and x.status == "waiting") for x in cases
    )
    is_unfinished |= any(finding.kind == "short burn-in" for finding in verdict.findings)
    if is_unfinished and not plan.is_partial:
        found["To finish the campaign"] = ["seatrial", "run", *campaign]
    if verdict.drain and _may_have_slurm(verdict.results):
        nodes = f"NodeName={fold_for_slurm(verdict.drain)}"
        reason = f"Reason=seatrial {plan.campaign}"
        found["To drain the nodes at fault"] = ["scontrol", "update", nodes, "State=DRAIN", reason]
    grave = [x for x in verdict.findings if verdict.rejects(x) or x.is_serious]
    own = [x for x in grave if x.node and x.kind != "short burn-in"]
    worst = max(own or grave, key=lambda x: (verdict.rejects(x), x.loss), default=None)
    if own and worst:
        words = ["seatrial", "evidence", folder, worst.node]
        found["To collect a node's evidence for its vendor"] = words
    # A retest would set the hours of a node that is only short of them to zero.
    shown = [x for x in grave or verdict.findings if x.kind != "short burn-in"]
    # To retest an uplink or a rail, one of its nodes is enough: that repeats the search.
    named = {node for x in shown for node in (x.nodes[:1] if x.are_ends_sound else x.nodes)}
    nodes = fold(named.intersection(plan.fingerprints)) or _taking_part(verdict, grave)
    if nodes and not plan.is_partial:
        purpose = "To measure them again after a repair" if grave else "To measure them again"
        found[purpose] = ["seatrial", "retest", campaign[0], nodes, *campaign[1:], "--reason", "…"]
    listed = {*plan.fingerprints, *plan.excluded}  # A retest ends the faults of these.
    if others := [x for x in grave if x.kind == "wrong result" and x.node not in listed]:
        words = ["seatrial", "clear", folder, others[0].id, "--reason", "…"]
        found["To clear a wrong result, once its cause is gone"] = words
    untested = verdict.exempt.untested - verdict.exempt.excused
    if worst and verdict.decision != "accept":
        words = ["seatrial", "waive", folder, worst.node or worst.id, "--reason", "…"]
        found["To accept a node's findings as they are, or one by its id"] = words
    elif set(plan.excluded) & untested and not plan.is_partial:
        words = ["seatrial", "waive", folder, fold(set(plan.excluded) & untested), "--reason", "…"]
        found["To accept the cluster without the excluded nodes"] = words
    return {purpose: shlex.join(words) for purpose, words in found.items()}


def _taking_part(verdict: Verdict, findings: Sequence[Finding]) -> str:
    """One node of each case. `run` keeps a result that falls short, but a retest replaces it."""
    shared = (x for x in findings if not x.nodes and x.kind != "wrong result")
    cases = filter(None, (verdict.results.by_folder.get(x.source) for x in shared))
    return fold({case.spec.nodes[0] for case in cases})


def _may_have_slurm(results: CampaignResults) -> bool:
    """No plan says how its cases were started, but the files beside each case do."""
    for case in results.cases:
        with suppress(OSError, SeatrialError):
            return Launch.load(results.folder / case.spec.folder / LAUNCH).transport == "slurm"
    started = [x.result.provenance.command for x in results.cases if x.result]
    return not any(started) or any("srun" in command for command in started)
