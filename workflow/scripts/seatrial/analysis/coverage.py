"""Where a criterion should have been judged and was not: a missing measurement is no pass."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import median_high

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.peers import NodeType
from seatrial.analysis.series import Matched, locations_of
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.groups import grouped


def _of_its_families(cases: Iterable[CaseRecord], matched: Matched) -> list[CaseRecord]:
    families = {(series.suite, series.family) for series in matched}
    return [case for case in cases if (case.spec.suite, case.spec.family) in families]


class Coverage:
    def __init__(self, results: CampaignResults, types: Mapping[str, NodeType]) -> None:
        self._gpus = {node: len(survey["gpus"]) for node, survey in results.surveys.items()}
        self._burn_in = results.burn_in
        self._kinds = {node: (types[node], count) for node, count in self._gpus.items()}

    def lacking(self, cases: Iterable[CaseRecord], matched: Matched) -> dict[str, set[str]]:
        """The nodes that lack a measurement that others of their family gave, by a sentence."""
        cases = list(cases)
        none, short = self._without(_of_its_families(cases, matched), matched)
        none |= self._without_burn_in(cases, matched)
        return {
            "{} gave no such measurement.": none,
            "Not every GPU of {} gave it.": short,
            "{} gave fewer such measurements than their peers.": self._fewer(matched, by_part=False)
            - short,
        }

    def lacking_parts(self, cases: Iterable[CaseRecord], matched: Matched) -> dict[str, set[str]]:
        """For a criterion on all metrics, of which a healthy node may well lack one."""
        locations = locations_of(matched)
        gave = {location.spec.folder for location in locations}
        own = (x for x in _of_its_families(cases, matched) if x.own_node and x.status == "measured")
        short = self._fewer(matched, by_part=True)
        for peers in grouped(own, lambda x: (x.spec.family, self._kinds.get(x.own_node))).values():
            if any(case.spec.folder in gave for case in peers):
                short |= {case.own_node for case in peers if case.spec.folder not in gave}
        return {"Fewer parts were measured on {} than on the peers.": short}

    def _without_burn_in(self, cases: Iterable[CaseRecord], matched: Matched) -> set[str]:
        """Its series are of all segments. A node that was never under load has its own finding."""
        own = [x for x in matched if x.suite == BURN_IN and x.locations[0].node]
        gave = {x.locations[index].node for x in own for index in matched[x]}
        models = {x.conditions["device"] for x in own}
        timelines = (x for (kind, _), x in self._burn_in.timelines.items() if kind.model in models)
        loaded = {x for timeline in timelines for x, _ in timeline.rows if x not in gave}
        asked = (case.spec.nodes for case in cases if loaded and case.spec.suite == BURN_IN)
        counted = {node for node, hours in self._burn_in.hours.items() if hours.loaded_s}
        return loaded & counted & set().union(*asked)

    def _without(self, cases: Iterable[CaseRecord], matched: Matched) -> tuple[set[str], set[str]]:
        seen: dict[str, dict[str, set[str]]] = {}
        by_gpu = set()
        for series in matched:
            part = series.locations[0].part
            if re.fullmatch(r"gpu\d+", part) and part not in series.metric:
                by_gpu.add(series.family)
        for found in locations_of(matched):
            seen.setdefault(found.spec.folder, {}).setdefault(found.node, set()).add(found.part)
        lacking, short = set[str](), set[str]()
        for case in cases:
            parts = seen.get(case.spec.folder, {})
            nodes = (node for node, ranks in case.spec.ranks_by_node().items() if ranks)
            for node in () if "" in parts else nodes:
                if node not in parts:
                    lacking.add(node)
                elif case.spec.family in by_gpu and len(parts[node]) < self._gpus.get(node, 0):
                    short.add(node)
        return lacking, short

    def _fewer(self, matched: Matched, *, by_part: bool) -> set[str]:
        """A node may lack a port, a disk or a pair of GPUs. Ranks are dealt out unevenly."""
        own = (x for x in matched if x.locations[0].subject != "storage" and x.locations[0].node)
        given = locations_of({x: matched[x] for x in own})
        counts = Counter[tuple[str, str, str]]()
        for location, count in given.items():
            counts[location.spec.family, location.spec.case, location.node] += (
                1 if by_part else count
            )
        short: set[str] = set()
        for peers in grouped(counts, lambda key: (key[0], self._kinds.get(key[2]))).values():
            usual = median_high(counts[key] for key in peers)
            short |= {key[2] for key in peers if counts[key] < usual}
        return short
