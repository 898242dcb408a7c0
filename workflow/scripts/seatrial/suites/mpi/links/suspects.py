"""Which nodes and links look slow in a matrix of speeds, and what would prove it.

A healthy tree has tiers, so a pair is never compared with the whole matrix. But in any tree, the
way from A to B is at least as fast as the slower of A to C and C to B. A link is suspect when such
a detour beats it. A node is suspect when even its nearest peers have faster peers than it has.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
from numpy.typing import NDArray

from seatrial.suites.mpi.links.rounds import Pair

Speeds = NDArray[np.float32]  # symmetric; higher is better, and 0 where there is no reading
TRIALS = 5
SUSPECT = 0.9  # of the expected speed
_SAME_TIER = 0.85  # of the best in that tier, which noise has raised
_ALIKE = 0.93


@dataclass(frozen=True)
class Suspect:
    nodes: tuple[int, ...]  # one node, or the two ends of a link
    speed: float
    expected: float
    # A pair of the suspect's, and pairs of which the slowest would be no faster if it were healthy.
    trials: tuple[tuple[Pair, tuple[Pair, ...]], ...]


def _top_tier(speeds: Speeds) -> tuple[NDArray[np.bool_], Speeds]:
    """For each row, its members and their mean."""
    near = (speeds >= _SAME_TIER * speeds.max(axis=1, keepdims=True)) & (speeds > 0)
    return near, (speeds * near).sum(axis=1) / np.maximum(near.sum(axis=1), 1)


def _fastest(speeds: Speeds, among: NDArray[np.bool_]) -> list[int]:
    order = np.flatnonzero(among)[np.argsort(-speeds[among])]
    return list(islice(cycle(order.tolist()), TRIALS))


def nodes(speeds: Speeds) -> Iterator[Suspect]:
    near, top = _top_tier(speeds)
    usual = np.array([np.median(top[row]) if row.any() else 0 for row in near])
    low = top < SUSPECT * usual
    for node in range(len(speeds)):
        peers = near[node] & ~low
        if peers.sum() <= 1:
            yield from _beside_its_mate(speeds, node, int(speeds[node].argmax()))
        elif low[node]:
            tier = _tier_that_explains(speeds, peers, top[node])
            # Its own best are tried even if they look slow too: one reading may have sunk both.
            both = zip(
                _fastest(speeds[node], near[node]), _fastest(speeds[node], peers), strict=True
            )
            trials = tuple(
                ((node, own), ((peer, int(speeds[peer].argmax())), *tier)) for own, peer in both
            )
            yield Suspect((node,), float(top[node]), float(usual[node]), trials)


def _tier_that_explains(speeds: Speeds, peers: NDArray[np.bool_], speed: float) -> list[Pair]:
    """A node alone on its switch has no near peer, and is as slow as others across switches."""
    members = np.flatnonzero(peers)
    mutual = np.triu(speeds[np.ix_(members, members)])
    if not mutual.any():
        return []
    across = np.quantile(mutual[mutual > 0], 0.25, method="lower")
    first, second = members[np.argwhere(mutual == across)[0]].tolist()
    return [(first, second)] if speed >= _ALIKE * across else []


def _beside_its_mate(speeds: Speeds, node: int, mate: int) -> Iterator[Suspect]:
    """Two nodes alone on a switch have the same speed to each other, so their rows must tell."""
    common = (speeds[node] > 0) & (speeds[mate] > 0)
    own, theirs = speeds[node, common], speeds[mate, common]
    if common.sum() > 1 and np.quantile(own / theirs, 0.75, method="higher") < SUSPECT:
        trials = tuple(((node, x), ((mate, x),)) for x in _fastest(speeds[node], common))
        yield Suspect((node,), float(own.mean()), float(theirs.mean()), trials)


def links(speeds: Speeds) -> Iterator[Suspect]:
    for a, row in enumerate(speeds):
        known = np.flatnonzero(row)
        later = known[known > a]
        if not len(later):
            continue
        detours = np.minimum(speeds[later][:, known], row[known])
        best, expected = _top_tier(detours)
        for index in np.flatnonzero(row[later] < SUSPECT * expected):
            b, ways = int(later[index]), known[_fastest(detours[index], best[index])].tolist()
            trials = tuple(((a, b), ((a, way), (way, b))) for way in ways)
            yield Suspect((a, b), float(row[b]), float(expected[index]), trials)
