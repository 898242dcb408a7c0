"""What the verdict says. Every output takes its words from here, so that all agree."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from seatrial.analysis.confirmation import repeats
from seatrial.analysis.history import history
from seatrial.analysis.verdict import Ruling, Verdict
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.core.groups import grouped
from seatrial.report.commands import commands
from seatrial.report.entries import Effect, Entry, Line, entries
from seatrial.report.headline import Wording
from seatrial.report.missed_floors import MissedFloor, missed_floors
from seatrial.report.node_states import NodeState, node_states

__all__ = ["Caveat", "Effect", "Entry", "Line", "NodeState", "Summary", "summarize"]

_LABELS = {"waiver": "Waived", "repair": "Repair", "warning": "Warning", "note": "Note"}


@dataclass(frozen=True)
class Caveat:
    """Something that qualifies the verdict without deciding it."""

    kind: Literal["waiver", "repair", "warning", "note"]
    text: str

    def __str__(self) -> str:
        return f"{_LABELS[self.kind]}: {self.text}"


@dataclass(frozen=True)
class Summary:
    """Its texts may hold `code` in backticks."""

    decision: Ruling
    headline: str  # whether to sign
    explanation: str
    reasons: list[str]  # why it is not an accept
    nodes: dict[str, NodeState]
    why: dict[str, str]  # each node's reason for its state, such as "excluded"
    counts: dict[NodeState, int]
    entries: list[Entry]  # the gravest first
    caveats: list[Caveat]
    next_step: str
    commands: dict[str, str]  # by their purpose
    missed_floors: list[MissedFloor]  # of storage runs, the worst first
    is_smoke: bool  # If so, a missed floor is no finding.
    shown: Callable[[str], str]  # a case's label, from its folder

    @property
    def tally(self) -> str:
        """The counts in a sentence, which also says why nodes are suspect or untested."""
        reasons = Counter((state, self.why[node]) for node, state in self.nodes.items())
        parts = []
        for state, count in self.counts.items():
            own = {why: n for (of, why), n in reasons.items() if of == state}
            if own and state in ("suspect", "untested"):
                listed = (why if n == count else f"{n:,} {why}" for why, n in own.items())
                parts.append(f"{count:,} {state} ({', '.join(listed)})")
            elif count or state in ("good", "bad", "untested"):
                parts.append(f"{count:,} {state}")
        return f"{counted(len(self.nodes), 'node')}: {', '.join(parts)}."


def summarize(verdict: Verdict) -> Summary:
    """Every output asks for it, so it is kept with the verdict, as by `cached_property`."""
    if "_summary" not in vars(verdict):
        vars(verdict)["_summary"] = _summarize(verdict)
    summary: Summary = vars(verdict)["_summary"]
    return summary


def _summarize(verdict: Verdict) -> Summary:
    states, found = node_states(verdict), entries(verdict)
    having = Counter(state for state, _ in states.values())
    counts: dict[NodeState, int] = {state: having[state] for state in get_args(NodeState)}
    wording = Wording(verdict, found, states)
    return Summary(
        decision=verdict.decision,
        headline=wording.headline(),
        explanation=wording.explanation(),
        reasons=verdict.decisive,
        nodes={node: state for node, (state, _) in states.items()},
        why={node: why for node, (_, why) in states.items()},
        counts=counts,
        entries=found,
        caveats=_caveats(verdict),
        next_step=wording.next_step(),
        commands=commands(verdict),
        missed_floors=missed_floors(verdict.results),
        is_smoke=verdict.results.plan.scale == "smoke",
        shown=verdict.results.plan.shown,
    )


def _caveats(verdict: Verdict) -> list[Caveat]:
    events = [(x.decision.entry, f"{x.title}. {x.decision.signature}") for x in history(verdict)]
    return [
        *(Caveat("waiver", text) for text in verdict.waivers),
        *(Caveat("repair", text) for entry, text in events if entry != "waive"),
        *(Caveat("warning", text) for text in verdict.warnings),
        *(Caveat("note", text) for entry, text in events if entry == "waive"),
        *(Caveat("note", text) for text in (*_cleared(verdict), *_ruled(verdict), *verdict.notes)),
    ]


def _ruled(verdict: Verdict) -> list[str]:
    """The notes of storage rulings, and why a case is outside the rules. A set has its runs'."""
    cases = verdict.results.measured("storage")
    summed = {run for case in cases if case.spec.is_set for run in case.needs}
    warned = {text for case in cases if case.result for text in case.result.warnings}
    said = (
        (reason["text"], verdict.results.plan.shown(case.spec.folder))
        for case in cases
        if case.spec.folder not in summed and not case.spec.is_warm_up
        for reason in case.details.get("rules", {}).get("reasons", ())
        if reason.get("is_note") or reason["division"] == "WHATIF"
        if reason["text"] not in warned  # A warning is a note already.
    )
    return [
        f"{text} ({own[0][1]}{f' and {len(own) - 1:,} more' if own[1:] else ''})"
        for text, own in grouped(said, lambda x: x[0]).items()
    ]


def _cleared(verdict: Verdict) -> list[str]:
    """Suspects whose later readings were healthy."""
    names = {x.evidence.node or x.evidence.case for x in repeats(verdict) if x.is_cleared}
    if not (names := names - verdict.suspects.keys()):
        return []
    cases = sorted(name for name in names if "/" in name)
    listed = filter(None, [fold(names.difference(cases)), *cases])
    return [f"Measured again, and found healthy: {', '.join(listed)}."]
