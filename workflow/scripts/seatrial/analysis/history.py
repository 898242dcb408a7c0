"""The story of a campaign's repairs: what was found, what was done, and what is measured now."""

from collections.abc import Iterator
from typing import NamedTuple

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
    """Retests and cleared faults. A waiver is part of the verdict itself."""
    for decision in verdict.results.record.decisions:
        if decision.entry != "waive":
            title = f"Retested {fold(decision.nodes)}"
            if decision.entry == "clear":
                what = {f"{x.kind} of {x.node or x.part or x.source}": 0 for x in decision.findings}
                title = f"Cleared: {', '.join([*what][:3])}{' and more' if len(what) > 3 else ''}"
            yield Event(title, decision, [_change(verdict, decision, x) for x in decision.findings])


def _change(verdict: Verdict, decision: Decision, was: PastFinding) -> Change:
    results = verdict.results
    standing = [*verdict.findings, *(finding for finding, _ in verdict.waived)]
    alike = (x for x in standing if (x.kind, x.node, x.source) == (was.kind, was.node, was.source))
    case = results.by_folder.get(was.source)
    if decision.entry == "retest" and case and case.is_missing:
        return Change(was.node, was.text, f"It has no new result. {case.cause}", False)
    if still := next((x for x in alike if x.part == was.part or not (x.part and was.part)), None):
        return Change(was.node, was.text, still.text, False)
    after = "It answers again." if was.kind == "dead node" else "It was not found again."
    if old := was.evidence:
        for series in (x for x in results.series if x.name == old.name and x.unit == old.unit):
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
