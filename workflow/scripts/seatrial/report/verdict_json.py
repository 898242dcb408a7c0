"""`verdict.json`. docs/outputs.md describes every key."""

from typing import Any

from seatrial import __version__
from seatrial.analysis.finding_evidence import evidence_of
from seatrial.analysis.findings import Finding
from seatrial.analysis.limits import Judgement
from seatrial.analysis.verdict import Gap, Verdict
from seatrial.core.faults import Decision
from seatrial.report.for_programs import effect_of, iso_time, measured_between, strict_json
from seatrial.report.missed_floors import MissedFloor
from seatrial.report.summary import Entry, Summary

VERSION = 1  # Raise it if a key goes or changes its meaning, and not for a new key.
_MOST_IN_FULL = 5_000  # findings of each list, the gravest first
_SHORTENED = "The file has no room for the rest of this evidence; `seatrial evidence` gives it."


def verdict_json(verdict: Verdict, summary: Summary) -> str:
    plan, times = verdict.results.plan, measured_between(verdict.results)
    standing = (finding for entry in summary.entries for finding in entry.findings)
    return strict_json(
        {
            "version": VERSION,
            "seatrial": __version__,
            "campaign": plan.campaign,
            "scale": plan.scale,
            "started": times and iso_time(times[0]),
            "finished": times and iso_time(times[1]),
            "verdict": summary.decision,
            "headline": summary.headline,
            "explanation": summary.explanation,
            "reasons": summary.reasons,
            "caveats": [{"kind": x.kind, "text": x.text} for x in summary.caveats],
            "next_step": summary.next_step,
            "commands": [{"purpose": x, "command": y} for x, y in summary.commands.items()],
            "drain": sorted(verdict.drain),
            "suspects": sorted(verdict.suspects),
            "counts": summary.counts,
            "nodes": summary.nodes,
            "criteria": [_criterion(x) for x in verdict.judgements],
            "causes": [_cause(entry) for entry in summary.entries],
            "findings": [
                _finding(verdict, x, number, effect=effect_of(verdict, x))
                for number, x in enumerate(standing)
            ],
            "missed_floors": [_missed_floor(x) for x in summary.missed_floors],
            "waived": [
                _finding(verdict, x, number, waiver=_waiver(by))
                for number, (x, by) in enumerate(verdict.waived)
            ],
            "waived_nodes": [
                {"node": node, "waiver": _waiver(by)}
                for node, by in verdict.exempt.waived_nodes.items()
            ],
            "gaps": [_gap(gap) for gap in verdict.gaps],
        }
    )


def _finding(verdict: Verdict, finding: Finding, number: int, **more: Any) -> dict[str, Any]:
    evidence = evidence_of(verdict, finding).as_json()
    if number >= _MOST_IN_FULL:
        evidence |= {"hardware": [], "commands": [], "notes": [_SHORTENED]}
    return {
        "id": finding.id,
        "node": finding.node or None,
        "part": finding.part or None,
        "kind": finding.kind,
        "remedy": finding.remedy,
        **more,
        "text": finding.text,
        "nodes": finding.nodes,
        "parts": finding.parts or ((finding.part,) if finding.part else ()),
        "evidence": evidence,
    }


def _cause(entry: Entry) -> dict[str, Any]:
    return {
        "cause": entry.cause,
        "how_far": entry.how_far,
        "instruction": entry.remedy,
        "effect": entry.effect,
        "is_shared": entry.is_shared,
        "nodes": entry.nodes,
        "parts": entry.parts,
        "findings": [finding.id for finding in entry.findings],
    }


def _missed_floor(found: MissedFloor) -> dict[str, Any]:
    missed = found.missed
    return {
        "case": found.case,
        "au": missed.au,
        "au_mean_of_epochs": found.au and found.au.mean,
        "floor": missed.floor,
        "needed_bytes_per_second": missed.needed_bytes_per_s,
        "bytes_per_second": missed.got_bytes_per_s,
        "limit": missed.limit,
        "text": " ".join(found.lines),
    }


def _criterion(judgement: Judgement) -> dict[str, Any]:
    return {
        "name": judgement.criterion.name,
        "rule": judgement.criterion.rule,
        "status": judgement.status,
        "checked": judgement.checked,
        "missed": judgement.missed,
        "worst": judgement.worst or None,
        "problem": judgement.error or judgement.gap or None,
        "notes": judgement.notes,
        "findings": [finding.id for finding in judgement.findings],
    }


def _waiver(decision: Decision) -> dict[str, Any]:
    return {"reason": decision.reason, "user": decision.user, "time": iso_time(decision.time)}


def _gap(gap: Gap) -> dict[str, Any]:
    return {
        "family": gap.family,
        "status": gap.status,
        "cause": gap.cause,
        "cases": len(gap.cases),
        "nodes": sorted({node for case in gap.cases for node in case.spec.nodes}),
    }
