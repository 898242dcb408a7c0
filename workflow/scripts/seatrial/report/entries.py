"""The findings by cause: a line for each node, and an entry for all lines with one cause."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from seatrial.analysis.findings import Finding
from seatrial.analysis.verdict import Ruling, Verdict, heading
from seatrial.core.config.acceptance import Criterion
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.core.groups import grouped
from seatrial.core.health import Remedy
from seatrial.report.companions import addition, companions
from seatrial.report.remedies import instruction

Effect = Literal["rejects", "blocks", "warns"]
_EFFECTS: dict[Ruling, Effect] = {"reject": "rejects", "incomplete": "blocks", "accept": "warns"}
_REMEDIES: tuple[Remedy, ...] = get_args(Remedy)  # the mildest first
CONSEQUENCES = {"rejects": "Rejects", "blocks": "Blocks signing", "warns": "Warning"}
_MOST_BENCHMARKS = 2  # that a cause names; a line names all
_MOST_CASES = 3  # that say where an entry is; its lines name all
_OF_PERFORMANCE = ("criterion", "reference", "outlier")
# A number after these words says what went wrong. Any other only says how much, where or when.
_NUMBER = re.compile(r"(\b(?:S?Xid|signal|code|status|error) -?\d+)|\d(?:[\d,.]*\d)?")


@dataclass(frozen=True)
class Line:
    """One cause on one node, or on one link, rack or file system."""

    node: str  # empty for a shared finding
    nodes: tuple[str, ...]  # that one; for a shared finding its ends, which may be none
    parts: tuple[str, ...]
    text: str  # what was found there; for a measurement, how far off it is
    findings: list[Finding]  # the gravest first


@dataclass(frozen=True)
class Entry:
    nodes: tuple[str, ...]
    parts: tuple[str, ...]
    cause: str
    how_far: str  # that of the worst line; empty if the cause says all
    remedy: str  # an instruction
    effect: Effect  # on the cluster's verdict
    is_shared: bool  # whether it is the fault of a link, a rack or a file system, and no one node
    is_spared: bool  # whether it would do more than warn, were it not for `nodes_passing`
    lines: list[Line]  # the worst first
    cases: tuple[str, ...]  # of its findings, by their labels

    @property
    def findings(self) -> list[Finding]:
        return [finding for line in self.lines for finding in line.findings]

    @property
    def where(self) -> str:
        """Its nodes in their short form, or else its parts or its cases."""
        if named := fold(self.nodes) or ", ".join(self.parts):
            return named
        cases = self.cases
        if more := len(cases[_MOST_CASES:]):
            return f"{', '.join(cases[:_MOST_CASES])} and {counted(more, 'more case')}"
        return ", ".join(cases)

    @property
    def consequence(self) -> str:
        """Its effect in words."""
        return "Allowed by nodes_passing" if self.is_spared else CONSEQUENCES[self.effect]


def entries(verdict: Verdict) -> list[Entry]:
    """The gravest first. Each standing finding is in exactly one."""
    return _Causes(verdict).entries()


class _Causes:
    def __init__(self, verdict: Verdict) -> None:
        self._verdict = verdict
        self._as_found = {x.id: x for x in verdict.findings if x.id in verdict.held_up}
        self._criteria: dict[str, Criterion] = {
            finding.id: x.criterion for x in verdict.judgements for finding in x.findings
        }
        shown = (verdict.held_up.get(x.id, x) for x in verdict.findings)
        self._ordered = sorted(shown, key=self._order)
        self._companions = companions(self._ordered, self._gravity)

    def entries(self) -> list[Entry]:
        taken = {x.id for own in self._companions.values() for x in own}
        leads = (x for x in self._ordered if x.id not in taken)
        lines = (self._line(own) for own in grouped(leads, self._line_key).values())
        alike = [self._entry(own) for own in grouped(lines, self._entry_key).values()]
        return sorted(alike, key=lambda x: (self._gravity(x.lines[0].findings[0]), x.is_spared))

    def _gravity(self, finding: Finding) -> int:
        """0 is the gravest. A node that `nodes_passing` spares is no less at fault."""
        return 0 if self._verdict.rejects(finding) else 1 if finding.is_serious else 2

    def _effect(self, finding: Finding) -> Effect:
        return _EFFECTS[self._verdict.effect(self._as_found.get(finding.id, finding))]

    def _order(self, x: Finding) -> tuple[int, bool, bool, float]:
        is_excused = self._effect(x) == "warns"
        return self._gravity(x), x.kind != "criterion", is_excused, -x.loss

    def _benchmark(self, finding: Finding) -> str:
        case = self._verdict.results.by_folder.get(finding.source)
        if not case:
            return finding.source.replace("burn_in", "the burn-in")
        return str(case.details.get("of", case.spec.benchmark))

    def _line_key(self, x: Finding) -> object:
        """A part that is slow has one cause, however many benchmarks show it.

        A whole node may be slow for as many causes as there are benchmarks. Heat and counts of
        errors are causes of their own.
        """
        if x.kind in ("network", "collective") and x.node and x.part:
            return x.node, x.part
        if not _is_of_performance(x):
            return id(x)
        if not x.node:
            return x.source, x.part, x.ends, x.evidence or id(x)
        evidence = x.evidence or x.measured
        other = evidence.unit if evidence and evidence.unit in ("errors", "°C", "W") else ""
        return x.node, _parts(x) or self._benchmark(x), other

    def _line(self, own: list[Finding]) -> Line:
        first, text = own[0], own[0].text
        # A measurement of many nodes starts with its case, which mostly names the benchmark.
        if _is_of_performance(first) and not text.startswith(f"{self._benchmark(first)}-"):
            text = f"{self._benchmark(first)}: {text}"
        if others := {self._benchmark(x) for x in own} - {self._benchmark(first)}:
            text = f"{text.rstrip('.')}; it also falls short in {_listed(others)}"
        for more in filter(None, map(addition, self._with(own))):
            text = f"{text.rstrip('.')}. {more}"
        return Line(first.node, first.nodes, _parts(first), text, own)

    def _with(self, own: Sequence[Finding]) -> list[Finding]:
        return [x for finding in own for x in self._companions.get(finding.id, ())]

    def _in_full(self, line: Line) -> Line:
        """With its companions, and with each finding as the verdict has it."""
        every = [*line.findings, *self._with(line.findings)]
        return replace(line, findings=[self._as_found.get(x.id, x) for x in every])

    def _gravest(self, own: Sequence[Finding]) -> list[Finding]:
        """A part that misses a criterion is named for that, whatever else it trails."""
        return [x for x in own if self._order(x)[:2] == self._order(own[0])[:2]]

    def _cause(self, line: Line) -> str:
        """Empty if only the findings' own texts tell it."""
        if not _is_of_performance(line.findings[0]):
            return ""
        own = self._gravest(line.findings)
        named = set(map(self._benchmark, own))
        benchmarks = _listed(named) if len(named) <= _MOST_BENCHMARKS else "several benchmarks"
        if criteria := {
            str(self._criteria[x.id]): self._criteria[x.id] for x in own if x.id in self._criteria
        }:
            what = "criteria" if len(criteria) > 1 else "criterion"
            names = _listed(f"“{x.name or x.rule}”" for x in criteria.values())
            is_named = all(x.benchmark and not x.name for x in criteria.values())
            return f"Misses the {what} {names}{'' if is_named else f' in {benchmarks}'}"
        kinds = {x.kind for x in own}
        if kinds == {"reference"}:
            return f"Misses the reference floor in {benchmarks}"
        if "reference" in kinds:
            return f"Trails its peers or the reference floor in {benchmarks}"
        is_confirmed = any(x.is_confirmed for x in own)
        return f"Trails its peers in {benchmarks}{'' if is_confirmed else ' (not confirmed)'}"

    def _remedy(self, line: Line) -> str:
        gravest = self._gravest(line.findings)
        return instruction(max(gravest, key=lambda x: _REMEDIES.index(x.remedy)))

    def _entry_key(self, line: Line) -> object:
        first = line.findings[0]
        effect = self._gravity(first), self._effect(first)
        sort_of_part = frozenset(re.sub(r"\d+", "", part) for part in line.parts)
        cause = self._cause(line) or (first.kind, _pattern(first))
        return effect, bool(first.node), cause, sort_of_part, self._remedy(line)

    def _entry(self, lines: list[Line]) -> Entry:
        worst, first = lines[0], lines[0].findings[0]
        cause, how_far = self._cause(worst), worst.text
        if not cause and len({line.text for line in lines}) == 1:
            cause, how_far = worst.text, ""
        elif not cause:
            cause = heading(first)
        if how_far and lines[1:]:
            lead = f"Worst of {len(lines):,}" if first.loss else f"One of {len(lines):,}"
            how_far = f"{lead}{f', on {first.node}' if first.node else ''}: {how_far}"
        effect = self._effect(first)
        sources = dict.fromkeys(finding.source for line in lines for finding in line.findings)
        return Entry(
            cases=tuple(map(self._verdict.results.plan.shown, sources)),
            nodes=tuple(sorted({node for line in lines for node in line.nodes})),
            parts=tuple(sorted({part for line in lines for part in line.parts})),
            cause=cause,
            how_far=how_far,
            remedy=self._remedy(worst),
            effect=effect,
            is_shared=not first.node,
            is_spared=effect == "warns" and self._gravity(first) < 2,
            lines=[self._in_full(line) for line in lines],
        )


def _is_of_performance(finding: Finding) -> bool:
    is_of_a_slot = finding.kind == "outlier" and not finding.node
    return finding.kind in _OF_PERFORMANCE and not is_of_a_slot


def _parts(finding: Finding) -> tuple[str, ...]:
    return finding.parts or ((finding.part,) if finding.part else ())


def _listed(names: Iterable[str]) -> str:
    *others, last = sorted(set(names))
    return f"{', '.join(others)} and {last}" if others else last


def _pattern(finding: Finding) -> str:
    """Its text without what differs from node to node when the cause is the same."""
    nodes = set(finding.nodes)
    text = re.sub(r"[\w.-]*\w", lambda word: "" if word[0] in nodes else word[0], finding.text)
    if finding.kind in ("inventory", "symptom"):  # Their numbers are versions and sizes.
        return text
    text = re.sub(r" \((?:[\da-fA-F:.]+|[\da-fA-F:., ]*serial [^()]*)\)", "", text)
    text = _NUMBER.sub(lambda number: number[1] or "", text)
    return re.sub(r"s\b", "", text)  # "1 element differs" is as "2 elements differ".
