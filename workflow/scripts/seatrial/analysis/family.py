"""The measurements of one family of cases as a table of losses against the healthy peers."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from seatrial.analysis import noise
from seatrial.analysis.noise import MOST_VARIATION, Mask, Values, middle
from seatrial.analysis.series import Location
from seatrial.core.groups import grouped

LEAST_PEERS = 3  # Of two, either may be the odd one.
_LEAST_FOR_A_SLOT, _NEIGHBOURS = 8, 4


@dataclass(eq=False)
class Pool:
    """One metric of parts that ought to be alike. `screen` fills in the last four."""

    kind: Hashable  # of node
    family: Hashable  # The pools of one family were measured by the same cases.
    locations: list[Location]
    speeds: Values
    repeated: Mask  # whether a speed is the median of several readings
    noise: float = 0  # from one reading to the next, where that is known
    losses: Values = field(init=False)  # against the healthy peers
    spread: float = field(init=False)  # among those
    suspect: Mask = field(init=False)
    confirmed: Mask = field(init=False)


class Family:
    """Its arrays are by metric, node and slot, with NaN where nothing was measured."""

    def __init__(self, pools: list[Pool], least_effect: float, *, has_slots: bool) -> None:
        self.pools = pools
        self._place()
        shape = len(pools), len(self.nodes), len(self.slots)
        speeds, self.repeated = np.full(shape, np.nan), np.zeros(shape[1:], bool)
        for row, pool, cells in zip(speeds, pools, self.cells, strict=True):
            row[cells] = pool.speeds
            self.repeated[cells] |= pool.repeated
        self.offsets = np.zeros((len(pools), 1, len(self.slots)))
        if has_slots and len(self.nodes) >= _LEAST_FOR_A_SLOT and len(self.slots) > 1:
            self.offsets = _slot_offsets(speeds)
        speeds -= self.offsets
        self.losses, spreads = np.empty(shape), []
        votes = np.zeros(len(self.nodes))
        for row, losses, by_node in zip(speeds, self.losses, middle(speeds, 2), strict=True):
            if np.count_nonzero(~np.isnan(by_node)) >= LEAST_PEERS:
                usual = (healthy := noise.healthy(by_node, least_effect))[:, None] & ~np.isnan(row)
                usual[usual] = noise.healthy(row[usual], MOST_VARIATION)
                votes += healthy
            else:
                usual = noise.healthy(row.ravel(), least_effect).reshape(row.shape)
                votes += 1
            losses[:] = np.median(row[usual]) - row
            spreads.append(noise.spread_of_losses(losses[usual]))
        self.healthy = votes >= min(len(pools) / 2, votes.max())
        self.spreads = np.maximum(_shared(np.array(spreads)), [pool.noise for pool in pools])
        self.metrics = np.count_nonzero(~np.isnan(speeds), axis=0)  # of each part
        self.peers = int(np.count_nonzero(self.metrics))
        self.parts = middle(self.losses, 0, low=True)  # what half of its metrics lose, at least
        self.suspect, self.confirmed = np.zeros(shape, bool), np.zeros(shape, bool)

    def _place(self) -> None:
        """A slot is a part's name, or its number in the node where names differ among nodes."""
        lists: list[list[Location]] = []
        for pool in self.pools:  # Most pools have the same locations.
            lists.append(lists[-1] if lists and lists[-1] == pool.locations else pool.locations)
        distinct = {id(listed): listed for listed in lists}
        every = dict.fromkeys(x for listed in distinct.values() for x in listed)
        by_node = grouped(every, lambda location: location.owner)
        names, most = dict.fromkeys(x.part for x in every), max(map(len, by_node.values()))
        is_named = len(names) <= 2 * most
        self.nodes, self.slots = (
            list(by_node),
            list(names) if is_named else [*map(str, range(most))],
        )
        numbers = {name: number for number, name in enumerate(names)}
        places = {
            location: (node, numbers[location.part] if is_named else position)
            for node, own in enumerate(by_node.values())
            for position, location in enumerate(own)
        }
        cells = {key: tuple(np.array([places[x] for x in own]).T) for key, own in distinct.items()}
        self.cells = [cells[id(listed)] for listed in lists]

    def mark(self, parts: Mask, least_effect: float, *, confirmed: bool) -> None:
        """Of these parts, the measurements that take part in the loss."""
        marked = parts & (self.losses > least_effect)
        self.suspect |= marked
        if confirmed:
            self.confirmed |= marked


def _slot_offsets(speeds: Values) -> Values:
    """A slot that differs in nine nodes of ten is taken to do so by the board's design."""
    within = speeds - middle(speeds, 2)[:, :, None]
    offsets = middle(within, 1)[:, None, :]
    scatter = middle(np.abs(within - offsets).reshape(len(speeds), -1), 1)[:, None, None]
    counts = np.count_nonzero(~np.isnan(within), axis=1, keepdims=True)
    is_clear = (counts >= _LEAST_FOR_A_SLOT) & (np.abs(offsets) * np.sqrt(counts) > 10 * scatter)
    showing = np.count_nonzero(within * offsets > offsets**2 / 2, axis=1, keepdims=True)
    return np.where(is_clear & (showing >= 0.9 * counts), offsets, 0)


def _shared(spreads: Values) -> Values:
    """A few values can lie close by luck, which the other metrics and the nearest sizes reveal."""
    near = sliding_window_view(np.pad(spreads, _NEIGHBOURS, "symmetric"), 2 * _NEIGHBOURS + 1)
    return np.asarray(np.maximum(spreads, np.maximum(np.median(near, axis=1), np.median(spreads))))
