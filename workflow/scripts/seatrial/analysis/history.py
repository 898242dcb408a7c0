"""The story of a campaign's repairs: what was found, what was done, and what is measured now."""

from collections.abc import Iterator
from typing import NamedTuple

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.verdict import Verdict
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import format_quantity
from seatrial.core.faults import Decision, PastFinding


class Change(NamedTuple):
    node: str
    before: str
    after: str
    is_resolved: bool


class Event(NamedTuple):
    title: str
    decision: Decision
    changes: list[Change]


def history(verdict: Verdict) -> Iterator[Event]:
    """Retests, cleared faults and ended waivers. One that holds is part of the verdict itself."""
    in_force = {id(x) for _, x in (*verdict.waived, *verdict.exempt.waived_nodes.items())}
    for decision in (x for x in verdict.results.record.decisions if id(x) not in in_force):
        changes = [_change(verdict, decision, x) for x in decision.findings]
        yield Event(_title(decision, verdict.results), decision, changes)


def _title(decision: Decision, results: CampaignResults) -> str:
    if decision.entry == "retest":
        return f"Retested {fold(decision.nodes)}"
    shown = results.plan.shown
    what = [*{f"{x.kind} of {x.node or x.part or shown(x.source)}": 0 for x in decision.findings}]
    what += [f"{fold(decision.nodes)} not fully tested"] if decision.nodes else []
    listed = f"{', '.join(what[:3])}{' and more' if what[3:] else ''}"
    return f"Cleared: {listed}" if decision.entry == "clear" else f"No longer waived: {listed}"


def _why_unknown(results: CampaignResults, was: PastFinding) -> str:
    """A finding that nothing could have found again is not resolved."""
    case = results.by_folder.get(was.source)
    if was.node and was.node not in results.plan.fingerprints:
        return "The node is now left out of the campaign."
    if was.evidence and not case:
        return "Its case is now left out of the campaign."
    if case and case.is_missing:
        return f"It has no new result. {case.cause}"
    return "It is still to be measured again." if was.source in results.unsettled else ""


def _change(verdict: Verdict, decision: Decision, was: PastFinding) -> Change:
    results = verdict.results
    standing = [*verdict.findings, *(finding for finding, _ in verdict.waived)]
    standing += [finding for judgement in verdict.judgements for finding in judgement.in_doubt]
    own = (x for x in standing if (x.node, x.source) == (was.node, was.source))
    # A measurement that missed a limit may now only trail its peers.
    alike = (x for x in own if x.kind == was.kind or (x.to_repeat and was.evidence))
    if decision.entry != "clear" and (unknown := _why_unknown(results, was)):
        return Change(was.node, was.text, unknown, False)
    if still := next((x for x in alike if x.part == was.part or not (x.part and was.part)), None):
        return Change(was.node, was.text, still.text, False)
    after = "It answers again." if was.kind == "dead node" else "It was not found again."
    if old := was.evidence:
        for series in (x for x in results.with_sensors if (x.name, x.unit) == (old.name, old.unit)):
            for location, value in zip(series.locations, series.column, strict=True):
                if (location.spec.folder, location.node, location.part) == (
                    old.case,
                    old.node,
                    old.part,
                ):
                    after = f"{old.part} {old.name} is {format_quantity(value, old.unit)}".strip()
                    if len(series.column) > 2:
                        after += f", and usually {format_quantity(series.median, old.unit)}"
    return Change(was.node, was.text, after, True)
