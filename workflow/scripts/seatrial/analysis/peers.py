"""Which measurements ought to be alike. A symptom takes no part out of the comparison."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.family import LEAST_PEERS, Pool
from seatrial.analysis.findings import Finding
from seatrial.analysis.series import Location, Matched, Series
from seatrial.core.groups import grouped

T = TypeVar("T")
_NOTHING = 1e-9  # of the usual rate, in place of a rate of zero


class NodeType(NamedTuple):
    group: str
    cpu: str = ""
    gpus: tuple[str, ...] = ()  # their models


def _commonest(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def node_types(results: CampaignResults) -> dict[str, NodeType]:
    """A node without an inventory is taken for its group's usual type."""
    groups = {node: name for name, nodes in results.plan.groups.items() for node in nodes}
    known = {
        node: NodeType(
            groups.get(node, ""),
            survey["cpu"]["model"],
            tuple(sorted({gpu["model"] for gpu in survey["gpus"]})),
        )
        for node, survey in results.surveys.items()
    }
    usual = {x: _commonest(own) for x, own in grouped(known.values(), lambda x: x.group).items()}
    unknown = {x: groups.get(x, "") for x in results.plan.fingerprints if x not in known}
    return known | {node: usual.get(group, NodeType(group)) for node, group in unknown.items()}


def usual_rates(
    results: CampaignResults, types: Mapping[str, NodeType]
) -> dict[tuple[NodeType, str], float]:
    """The Gb/s at which each port runs on most nodes of a type. A port that is down has no rate."""
    ports = (
        ((types[node], port["name"]), port["rate_gbps"])
        for node, survey in results.surveys.items()
        for port in survey["rdma_ports"]
        if "name" in port and port["active"]
    )
    by_slot = grouped(ports, lambda port: port[0])
    return {slot: _commonest(rate for _, rate in own) for slot, own in by_slot.items()}


def is_compared(series: Series) -> bool:
    """A cluster's links have an analysis of their own, which knows of switches."""
    first = series.locations[0]
    if series.role == "context" or first.subject == "cluster" or not first.node:
        return False
    return not series.is_a_count


@dataclass(eq=False)
class Peers:
    """The values of one metric that are compared with each other."""

    members: list[tuple[Series, list[int]]]
    kind: NodeType
    turn: int = 0  # which of its groups, for a part that ran in several

    @property
    def first(self) -> Series:
        return self.members[0][0]

    def at(self, position: int) -> tuple[Series, int]:
        for series, chosen in self.members:
            if position < len(chosen):
                return series, chosen[position]
            position -= len(chosen)
        raise IndexError(position)

    def pool(self) -> Pool | None:
        """None if they are too few, or if their usual value is zero and so gives no ratio."""
        first, locations = self.first, list[Location]()
        repeated, scatter = list[int](), []
        for series, chosen in self.members:
            whole = len(chosen) == len(series.locations)
            for position, index in enumerate(chosen, len(locations)) if series.readings else ():
                if series.is_repeated(index) and min(later := series.readings[index][1:]) > 0:
                    repeated.append(position)
                    scatter.append(abs(np.log(later[0] / later[1])))
            locations += series.locations if whole else [series.locations[x] for x in chosen]
        # The ranks of one client say nothing about that client.
        is_storage = first.locations[0].subject == "storage"
        count = len({x.node for x in locations} if is_storage else locations)
        values = np.concatenate([series.values[chosen] for series, chosen in self.members])
        working = values[values != 0] if first.sign > 0 and values.any() else values
        if count < LEAST_PEERS or (usual := float(np.median(working))) <= 0:
            return None
        values = np.where(values > 0, values, usual * _NOTHING if first.sign > 0 else usual)
        is_repeated = np.zeros(len(values), bool)
        is_repeated[repeated] = True
        # The first reading was chosen for being odd, so only the later ones show the noise.
        noise = float(np.median(scatter)) if len(scatter) >= LEAST_PEERS else 0
        family = first.suite, first.family, first.role, self.turn
        return Pool(self.kind, family, locations, first.sign * np.log(values), is_repeated, noise)


class Fleet:
    def __init__(self, results: CampaignResults) -> None:
        self.types = node_types(results)
        self._rates = usual_rates(results, self.types)
        self._last: tuple[list[Location], list[int], dict[tuple[NodeType, str], list[int]]]
        self._last = [], [], {}

    def peers(self, matched: Matched) -> Iterator[Peers]:
        compared = filter(is_compared, matched)
        for listed in grouped(
            compared, lambda x: (x.suite, x.family, x.common_metric, x.unit)
        ).values():
            for alike in _by_workload(listed):
                for turn, own in enumerate(_by_turn({series: matched[series] for series in alike})):
                    yield from self._by_hardware(own, turn)

    def _by_hardware(self, alike: Matched, turn: int) -> Iterator[Peers]:
        """A part is what the same slot holds in most nodes, whatever it reports itself."""
        slots = {series: self._slots(series, chosen) for series, chosen in alike.items()}
        devices: dict[tuple[NodeType, str], Counter[object]] = {}
        for series, own in slots.items():
            for slot, chosen in own.items():
                devices.setdefault(slot, Counter())[series.conditions.get("device")] += len(chosen)
        found: dict[tuple[NodeType, object, object], dict[Series, list[int]]] = {}
        for series, own in slots.items():
            for (kind, part), chosen in own.items():
                key = kind, devices[kind, part].most_common(1)[0][0], self._rates.get((kind, part))
                found.setdefault(key, {}).setdefault(series, []).extend(chosen)
        for (kind, _, _), members in found.items():
            yield Peers([(x, sorted(chosen)) for x, chosen in members.items()], kind, turn)

    def _slots(self, series: Series, chosen: list[int]) -> dict[tuple[NodeType, str], list[int]]:
        locations = series.locations
        if self._last[:2] != (locations, chosen):  # Most series have the same locations.
            slots = grouped(chosen, lambda x: (self.types[locations[x].node], locations[x].part))
            self._last = locations, chosen, slots
        return self._last[2]


def _by_turn(alike: Matched) -> list[Matched]:
    """A part that ran in several groups of nodes has a value from each. They are compared apart."""
    if not next(iter(alike)).family.endswith("nodes-*"):
        return [alike]
    seen, turns = Counter[tuple[str, str]](), dict[int, Matched]()
    for series, chosen in alike.items():
        for index in chosen:
            key = series.locations[index].node, series.locations[index].part
            turns.setdefault(seen[key], {}).setdefault(series, []).append(index)
            seen[key] += 1
    return list(turns.values())


def _by_workload(listed: Sequence[Series]) -> Iterable[list[Series]]:
    """Grouped by the conditions that tell one part's measurements apart, as a size does.

    All cases of a family have the same settings, so any other difference is a symptom.
    """
    keys: set[str] = set()
    for own in grouped(listed, lambda series: series.locations[0]).values():
        for series in own[1:]:
            keys.update(key for key, _ in series.conditions.items() ^ own[0].conditions.items())
    return grouped(listed, lambda x: tuple(map(x.conditions.get, sorted(keys)))).values()


def symptoms(listed: Iterable[Peers]) -> Iterator[Finding]:
    """Conditions that a minority of the nodes shows, such as another transport."""
    found: dict[tuple[str, str], Finding] = {}
    for peers in (peers for peers in listed if len(peers.members) > 1):
        for key in dict.fromkeys(key for series, _ in peers.members for key in series.conditions):
            having: dict[object, dict[str, Location]] = {}
            for series, chosen in peers.members:
                nodes = {(x := series.locations[index]).node: x for index in chosen}
                having.setdefault(series.conditions.get(key), {}).update(nodes)
            found = {(x.node, key): x for x in _minority(key, having)} | found
    return iter(found.values())


def _minority(key: str, having: Mapping[object, Mapping[str, Location]]) -> Iterator[Finding]:
    usual = max(having, key=lambda value: len(having[value]))
    if 2 * (count := len(having[usual])) <= sum(map(len, having.values())):
        return
    for value, nodes in having.items():
        for node, location in nodes.items() if value != usual else ():
            text = f"{key} is {value}, while {count:,} other nodes have {usual}"
            yield Finding(
                "symptom", node, text, location.spec.folder, "check the set-up", about=key
            )
