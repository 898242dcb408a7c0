"""How the map on the report's first screen arranges the nodes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from seatrial.core.groups import grouped
from seatrial.core.plan import Plan
from seatrial.report.summary import Summary

_MOST_TILES, _LONGEST_ON_TILE = 16, 20  # nodes, and letters in a node's name
_MOST_NAMED_RACKS, _LONGEST_BESIDE = 64, 12  # racks, and letters in a rack's name
_MOST_IN_ROW = 32


@dataclass(frozen=True)
class FleetMap:
    by: str  # "rack", "group", or empty if the campaign has neither
    blocks: list[tuple[str, list[str]]]  # each rack or group: its name and its nodes

    @property
    def size(self) -> str:
        """The style of the squares. The nodes of a small fleet are tiles that show their names."""
        nodes = [node for _, members in self.blocks for node in members]
        if len(nodes) <= _MOST_TILES and all(len(node) <= _LONGEST_ON_TILE for node in nodes):
            return "tiles"
        return "small" if len(nodes) <= 96 else "medium" if len(nodes) <= 320 else "large"

    @property
    def shows_names(self) -> bool:
        """The names of hundreds of racks would not fit on the first screen."""
        return bool(self.by) and len(self.blocks) <= _MOST_NAMED_RACKS

    @property
    def longest_name(self) -> int:
        return max((len(name) for name, _ in self.blocks), default=0)

    @property
    def has_names_above(self) -> bool:
        return self.longest_name > _LONGEST_BESIDE

    def across(self, nodes: list[str]) -> int:
        """The width of a block, in squares. Blocks are at least as wide as the usual one."""
        sizes = sorted(len(members) for _, members in self.blocks)
        return min(max(len(nodes), sizes[len(sizes) // 2]), _MOST_IN_ROW)


def fleet_map(plan: Plan, nodes: Iterable[str]) -> FleetMap:
    """Every node appears once: in its rack, or in its group if there are no racks."""
    nodes = list(nodes)
    for by, members in (("rack", plan.racks), ("group", plan.groups)):
        unplaced = dict.fromkeys(nodes)
        if blocks := _take(members, unplaced):
            return FleetMap(by, [*blocks, (f"No {by}", list(unplaced))] if unplaced else blocks)
    return FleetMap("", [("", nodes)])


def _take(
    members: Mapping[str, Iterable[str]], unplaced: dict[str, None]
) -> list[tuple[str, list[str]]]:
    blocks = []
    for name, listed in members.items():
        if own := [node for node in dict.fromkeys(listed) if node in unplaced]:
            blocks.append((name, own))
        for node in own:
            del unplaced[node]
    return blocks


def rack_of(plan: Plan) -> dict[str, str]:
    return {node: rack for rack, nodes in plan.racks.items() for node in nodes}


def racks_of(nodes: Iterable[str], racks: Mapping[str, str]) -> list[str]:
    return list(dict.fromkeys(racks[node] for node in nodes if node in racks))


def by_reason(summary: Summary) -> dict[tuple[str, str], list[str]]:
    """The nodes, by their state and the reason for it."""
    return grouped(summary.nodes, lambda node: (summary.nodes[node], summary.why[node]))
