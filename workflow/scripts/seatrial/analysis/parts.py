"""The node suite's figures, each set beside the same figure of the other nodes and parts."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median, median_high
from typing import Any

from seatrial.analysis.campaign import CaseRecord
from seatrial.core.hosts import fold
from seatrial.core.result import Conditions, Measurement

_SLOW = 0.85  # of the other groups' bus bandwidth


@dataclass
class Figure:
    """Measurements of one metric under equal conditions."""

    by_place: dict[str, Measurement] = field(default_factory=dict)

    @property
    def first(self) -> Measurement:
        return next(iter(self.by_place.values()))

    @property
    def name(self) -> str:
        """SuperBench's names for operator shapes run to 300 characters."""
        m = self.first
        return str(m.conditions["shape"]) if m.metric.startswith("name_") else m.metric

    @property
    def median(self) -> float:
        return median(m.value for m in self.by_place.values())

    @property
    def worst(self) -> tuple[str, Measurement]:
        choose = min if self.first.better == "higher" else max
        return choose(self.by_place.items(), key=lambda item: item[1].value)

    def standing(self) -> dict[str, float]:
        """Each place's figure over the median, such that less is worse. Counts of 0 have none."""
        typical, is_rate = self.median, self.first.better == "higher"
        values = {place: m.value for place, m in self.by_place.items() if m.value and typical}
        return {place: x / typical if is_rate else typical / x for place, x in values.items()}


def figures(cases: Iterable[CaseRecord]) -> list[Figure]:
    found: dict[tuple[object, ...], Figure] = {}
    for case in cases:
        for m in case.result.measurements if case.result else ():
            part = "" if m.part in m.metric else m.part
            place = f"{m.node or fold(case.spec.nodes)} {part}".strip()
            found.setdefault((m.metric, *m.conditions.items()), Figure()).by_place[place] = m
    return list(found.values())


def curves(listed: Iterable[Figure]) -> dict[tuple[object, ...], list[Figure]]:
    """The figures that are points of a sweep over sizes."""
    found: dict[tuple[object, ...], list[Figure]] = {}
    for figure in (x for x in listed if "operation" in x.first.conditions):
        m = figure.first
        rest = (item for item in m.conditions.items() if item[0] != "size_bytes")
        found.setdefault((re.sub(r"_\d+", "", m.metric), *rest), []).append(figure)
    return found


def headlines(cases: Iterable[CaseRecord]) -> list[Figure]:
    """Of a sweep over sizes, only the largest."""
    listed = figures(cases)
    smaller = {id(figure) for curve in curves(listed).values() for figure in curve[:-1]}
    return [figure for figure in listed if id(figure) not in smaller]


def are_comparable(listed: Iterable[Figure]) -> bool:
    return any(len(figure.standing()) > 1 for figure in listed)


def places(listed: Iterable[Figure]) -> list[str]:
    return list(dict.fromkeys(place for figure in listed for place in figure.by_place))


def shared_conditions(listed: Sequence[Figure]) -> Conditions:
    items = listed[0].first.conditions.items()
    return {k: v for k, v in items if all(x.first.conditions.get(k) == v for x in listed)}


def dragging_nodes(cases: Iterable[CaseRecord]) -> list[str]:
    """Those whose every group was slow. A group is compared within its own division."""
    divisions: dict[tuple[object, ...], dict[tuple[str, ...], float]] = {}
    for case in cases:
        rates = [m for m in headlines([case]) if m.first.metric.endswith("_busbw")]
        if rates and (division := re.search(r"\d+nodes-[ab](?=\d+$)", case.spec.case)):
            m = rates[0].first
            key = (division[0], m.metric, m.conditions["ranks"])
            divisions.setdefault(key, {})[case.spec.nodes] = m.value
    slow, every = Counter[str](), Counter[str]()
    for groups in (groups for groups in divisions.values() if len(groups) > 1):
        usual = median_high(groups.values())
        for nodes, rate in groups.items():
            every.update(nodes)
            slow.update(nodes if rate < _SLOW * usual else ())
    return [node for node, count in slow.items() if count == every[node] > 1]


def sensors(cases: Iterable[CaseRecord]) -> dict[str, dict[str, Any]]:
    """For each GPU, the readings of the case in which it was hottest."""
    found: dict[str, dict[str, Any]] = {}
    for case in cases:
        for place, details in case.result.details.get("parts", {}).items() if case.result else ():
            if readings := details.get("sensors"):
                both = [readings | {"case": case.spec.benchmark}, *filter(None, [found.get(place)])]
                found[place] = max(both, key=lambda x: (x["temperature_c"] or {}).get("most", 0))
    return found


def facts(cases: Sequence[CaseRecord]) -> Iterator[tuple[str, str, dict[str, list[str]]]]:
    """Each part and fact of system-info, with the nodes that have each value."""
    systems = {x.spec.nodes[0]: x.result.details["system"] for x in cases if x.result}
    names = ((part, name) for own in systems.values() for part in own for name in own[part])
    for part, name in sorted(dict.fromkeys(names), key=lambda x: (x[0] != "System" and x[0]) or ""):
        nodes: dict[str, list[str]] = {}
        for node, system in systems.items():
            value = system[part].get(name) if part in system else "absent"
            nodes.setdefault("unknown" if value is None else str(value), []).append(node)
        yield part, name, nodes
