"""How the map on the report's first screen arranges the nodes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import median_high

from seatrial.core.groups import grouped
from seatrial.core.plan import Plan
from seatrial.report.summary import Summary

_MOST_TILES, _LONGEST_ON_TILE = 16, 20  # nodes, and letters in a node's name
_MOST_NAMED_RACKS, _LONGEST_BESIDE = 64, 12  # racks, and letters in a rack's name
_MOST_IN_ROW = 32
# These follow verdict.css. A pitch is the side of a square and the gap after it.
_LETTER_PX, _NAME_HEIGHT_PX, _BETWEEN_BLOCKS_PX = 8, 13, 14
_MOST_HEIGHT_PX_BY_PITCH = {24: 200, 18: 260, 13: 440, 10: 440}
_LEAST_PITCH_PX = 9


@dataclass(frozen=True)
class FleetMap:
    by: str  # "rack", "group", or empty if the campaign has neither
    blocks: list[tuple[str, list[str]]]  # each rack or group: its name and its nodes

    @property
    def has_tiles(self) -> bool:
        """The nodes of a small fleet are tiles that show their names, and not squares."""
        nodes = [node for _, members in self.blocks for node in members]
        return len(nodes) <= _MOST_TILES and all(len(node) <= _LONGEST_ON_TILE for node in nodes)

    @property
    def shows_names(self) -> bool:
        """The names of hundreds of racks would not fit on the first screen."""
        return bool(self.by) and len(self.blocks) <= _MOST_NAMED_RACKS

    @property
    def name_width_px(self) -> int:
        """0 if no names stand beside the blocks. Long ones stand above them."""
        longest = max(len(name) for name, _ in self.blocks)
        return longest * _LETTER_PX if self.shows_names and longest <= _LONGEST_BESIDE else 0

    @cached_property
    def _usual_size(self) -> int:
        return median_high(len(nodes) for _, nodes in self.blocks)

    def across(self, nodes: list[str]) -> int:
        """The width of a block, in squares. Blocks are at least as wide as the usual one."""
        return min(max(len(nodes), self._usual_size), _MOST_IN_ROW)

    def pitch_px(self, width_px: int) -> int:
        """The largest squares with which a map of this width stays on the first screen."""
        for pitch_px, most_px in _MOST_HEIGHT_PX_BY_PITCH.items():
            if self._height_px(width_px, pitch_px) <= most_px:
                return pitch_px
        return _LEAST_PITCH_PX

    def _height_px(self, width_px: int, pitch_px: int) -> int:
        """Blocks fill one row after another, as words fill lines."""
        beside_px, rows, free_px = self.name_width_px, list[int](), 0
        between_px = _BETWEEN_BLOCKS_PX if self.shows_names else _BETWEEN_BLOCKS_PX // 2
        for _, nodes in self.blocks:
            across = max(1, min(self.across(nodes), (width_px - beside_px) // pitch_px))
            own_px = math.ceil(len(nodes) / across) * pitch_px
            if self.shows_names:
                own_px = max(own_px, _NAME_HEIGHT_PX) if beside_px else own_px + _NAME_HEIGHT_PX
            if not rows or beside_px + across * pitch_px > free_px:
                rows.append(0)
                free_px = width_px
            free_px -= beside_px + across * pitch_px + between_px
            rows[-1] = max(rows[-1], own_px if beside_px else own_px + 2)
        return sum(rows)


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
