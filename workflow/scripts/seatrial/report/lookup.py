"""All that the page knows of each node, packed for templates/lookup.js."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from seatrial.analysis import health_checks, inventory
from seatrial.analysis.findings import Finding
from seatrial.analysis.series import Series
from seatrial.analysis.verdict import Verdict
from seatrial.report.entries import CONSEQUENCES
from seatrial.report.for_programs import effect_of
from seatrial.report.lookup_figures import Figures, Places, figures_of
from seatrial.report.packing import pack
from seatrial.report.summary import Summary

BUDGET_BYTES = 5_000_000  # of a page that has to stay under 15 MB


class Packed:
    """The nodes and as many of their figures as the budget allows."""

    def __init__(self, verdict: Verdict, summary: Summary) -> None:
        self._numbers = series_numbers(verdict.results.with_sensors)
        self._nodes = {node: number for number, node in enumerate(summary.nodes)}
        self._sets: dict[tuple[str, ...], int] = {}
        self._content = self._without_figures(verdict, summary)
        kept = every = figures_of(verdict)
        while len(text := self._with_figures(kept)) > BUDGET_BYTES and kept:
            kept = _first_share(kept, 0.9 * BUDGET_BYTES / len(text))
        self.text = text
        self.values = sum(len(x.levels) for x in every)
        self.values_left_out = self.values - sum(len(x.levels) for x in kept)

    def _set_of(self, nodes: Iterable[str]) -> int:
        """Many cases and facts have the same nodes, which are stored once."""
        return self._sets.setdefault(tuple(nodes), len(self._sets))

    def _without_figures(self, verdict: Verdict, summary: Summary) -> dict[str, Any]:
        plan = verdict.results.plan
        racks, groups = (
            {node: name for name, nodes in named.items() for node in nodes}
            for named in (plan.racks, plan.groups)
        )
        return {
            "nodes": [
                {"name": x, "state": state, "reason": summary.why[x]}
                | {"rack": racks.get(x), "group": groups.get(x)}
                for x, state in summary.nodes.items()
            ],
            "findings": [
                x | {"nodes": self._set_of(nodes)} for nodes, x in _findings(verdict, summary)
            ],
            "gaps": [x | {"nodes": self._set_of(nodes)} for nodes, x in _gaps(verdict)],
            "facts": [
                {
                    "name": name if part == inventory.NODE else f"{part}, {name}",
                    "is_main": part == inventory.NODE,
                    "values": [[value, self._set_of(nodes)] for value, nodes in having.items()],
                }
                for (part, name), having in verdict.facts.items()
            ],
        }

    def _with_figures(self, listed: Sequence[Figures]) -> str:
        places, known = Places(), self._nodes
        figures = [x.content | {"members": places.members(x, self._numbers)} for x in listed]
        content = self._content | {
            "figures": figures,
            "places": [[self._set_of(nodes), *rest] for nodes, *rest in places.places],
            "lists": list(places.lists),
        }
        content["sets"] = [[known[x] for x in nodes if x in known] for nodes in self._sets]
        return pack(content, [x.levels for x in listed])


def series_numbers(every: Sequence[Series]) -> dict[Series, int]:
    """How a heat map names its series in the packed data."""
    return {series: number for number, series in enumerate(every)}


def _first_share(listed: list[Figures], share: float) -> list[Figures]:
    room = share * sum(len(x.levels) for x in listed)
    return [x for x in listed if (room := room - len(x.levels)) >= 0]


def _findings(verdict: Verdict, summary: Summary) -> Iterator[tuple[Iterable[str], dict[str, str]]]:
    """The gravest come first, and those that are waived last."""

    def shown(x: Finding, effect: str, label: str, ending: str) -> dict[str, str]:
        kind = x.kind if x.node else f"{x.kind}, shared with other nodes"
        source = verdict.results.plan.shown(x.source)
        source = source.removesuffix(f"-{x.node}").removesuffix(f"/{x.node}")
        text = f"{x.text.rstrip('.')}. {ending}"
        return {
            "id": x.id,
            "effect": effect,
            "label": label,
            "about": f"{source} ({kind})",
            "text": text,
        }

    effects = {x.id: effect_of(verdict, x) for x in verdict.findings}
    for entry in summary.entries:
        for x in entry.findings:
            effect = effects[x.id]
            label = entry.consequence if effect == entry.effect else CONSEQUENCES[effect]
            yield x.nodes, shown(x, effect, label, entry.remedy)
    for x, decision in verdict.waived:
        yield x.nodes, shown(x, "waived", "Waived", decision.signature)


def _gaps(verdict: Verdict) -> Iterator[tuple[Iterable[str], dict[str, str]]]:
    """What is missing, why, and on which nodes."""
    results = verdict.results
    yield results.plan.excluded, {"what": "Every case", "why": "The node is excluded."}
    for case in results.cases:
        if case.is_missing:
            what = results.plan.shown(case.spec.folder)
            yield case.spec.nodes, {"what": what, "why": case.cause}
        elif case.awaits_readings:
            why = "Its first reading is suspect, and it is still to be measured again."
            yield case.spec.nodes, {"what": case.spec.folder, "why": why}
    unlinked = sorted(verdict.exempt.unlinked)
    yield unlinked, {"what": "Links", "why": "The links were measured without this node."}
    why = "Its health has not been checked since the last case."
    yield sorted(health_checks.overdue(results)), {"what": "Health check", "why": why}
    for judgement in verdict.judgements:
        for text, nodes in judgement.lacking.items():
            why = text.format("this node")
            yield sorted(nodes), {"what": str(judgement.criterion), "why": why[0].upper() + why[1:]}
