"""Which nodes and links look slow in a matrix of speeds, and which pairs would confirm it.

A healthy tree has tiers, so a pair is never compared with the whole matrix. But in any tree, the
path from A to B is at least as fast as the slower of A to C and C to B. A link is suspect when such
a detour beats it. A node is suspect when it reaches its nearest peers slower than others do.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
from numpy.typing import NDArray

from seatrial.suites.mpi.links.rounds import Pair

Speeds = NDArray[np.float32]  # symmetric; higher is better, and 0 where there is no reading
Trial = tuple[Pair, tuple[Pair, ...]]  # a suspect's pair, and its control pairs
TRIALS = 5
SUSPECT = 0.9  # of the expected speed
_SAME_TIER = 0.85  # of the best in that tier, which noise has raised
_ALIKE = 0.07  # speeds that differ by less belong to one tier
_HEALTHY_QUANTILE = 0.9  # so a tenth of the nodes is enough to show what the others lack


@dataclass(frozen=True)
class Suspect:
    nodes: tuple[int, ...]  # one node, or the two ends of a link
    speed: float
    expected: float
    trials: tuple[Trial, ...]  # a healthy pair matches its slowest control
    tier: tuple[Pair, ...] = ()  # pairs of healthy nodes that were as slow, if there are many
    # A node's other pairs, each with two controls. A pair that keeps up with both clears the node.
    other_pairs: tuple[Trial, ...] = ()
    # A link of a node at 70% may itself give 70% of its detours' speed, and be sound.
    explained: float = 1


def _top_tier(speeds: Speeds) -> tuple[NDArray[np.bool_], Speeds]:
    """For each row: which entries are in its fastest tier, and their mean."""
    near = (speeds >= _SAME_TIER * speeds.max(axis=1, keepdims=True)) & (speeds > 0)
    return near, (speeds * near).sum(axis=1) / np.maximum(near.sum(axis=1), 1)


def _fastest(speeds: Speeds, among: NDArray[np.bool_]) -> list[int]:
    order = np.flatnonzero(among)[np.argsort(-speeds[among])]
    return list(islice(cycle(order.tolist()), TRIALS))


def _shares_switch(of_peer: Speeds, of_node: Speeds, near: NDArray[np.bool_]) -> bool:
    """One stray reading can make a peer seem near. A real one is near the node's other peers."""
    both = near & (of_peer > 0)
    return not both.any() or bool(np.median(of_peer[both] / of_node[both]) >= _SAME_TIER)


def nodes(speeds: Speeds) -> Iterator[Suspect]:
    near, top = _top_tier(speeds)
    usual = float(np.quantile(top, _HEALTHY_QUANTILE, method="higher"))
    healthy = top >= SUSPECT * usual
    among_healthy = np.triu(speeds * np.outer(healthy, healthy))
    for node in np.flatnonzero(~healthy & (top > 0)).tolist():
        row, speed, peer = speeds[node], float(top[node]), int(speeds[node].argmax())
        controls = tuple((x, int(speeds[x].argmax())) for x in _fastest(row, healthy))
        # A healthy node reaches distant nodes as fast as its nearest peer does.
        far = (row > 0) & ~near[node] & (speeds[peer] > 0)
        lags = far.sum() > 1 and np.quantile(row[far] / speeds[peer, far], 0.75) < SUSPECT
        if lags and _shares_switch(speeds[peer], row, near[node]):
            # The trials keep to one tier, so that a slow link does not count against the node.
            typical = np.quantile(row[far], 0.5, method="higher")
            in_tier = far & (row >= _SAME_TIER * typical) & (_SAME_TIER * row <= typical)
            distant = _fastest(-abs(row - typical), in_tier)
            trials = tuple(((node, x), ((peer, x),)) for x in distant)
            others = sorted({*_fastest(row, far)} - {distant[0]})
            far_pairs = (((node, x), ((peer, x), (peer, x))) for x in others)
            other_pairs: tuple[Trial, ...] = (((node, peer), controls[:2]), *far_pairs)
            yield Suspect((node,), speed, usual, trials, other_pairs=other_pairs)
        trials = tuple(((node, peer), (control,)) for control in controls)
        # A node alone on its switch has no near peer, and is as slow as others across switches.
        alike = np.argwhere(np.abs(among_healthy / speed - 1) < _ALIKE)
        is_tier = len(alike) >= max(3, healthy.sum() / 2)
        drawn = np.random.default_rng(node).choice(alike, TRIALS).tolist() if is_tier else []
        tier = tuple((a, b) for a, b in drawn)
        others = sorted({*_fastest(row, row > 0)} - {peer})
        other_pairs = tuple(((node, x), controls[:2]) for x in others)
        yield Suspect((node,), speed, usual, trials, tier, other_pairs)


def links(speeds: Speeds) -> Iterator[Suspect]:
    for a, row in enumerate(speeds):
        yield from _links_of(speeds, a, np.flatnonzero(row[a:]) + a, np.ones_like(row))


def links_of_slow_nodes(speeds: Speeds, shares: Speeds) -> Iterator[Suspect]:
    """`shares` is each node's speed as a share of a healthy node's."""
    for a in np.flatnonzero(shares < 1).tolist():
        yield from _links_of(speeds, a, np.flatnonzero(speeds[a]), shares)


def _links_of(speeds: Speeds, a: int, peers: NDArray[np.intp], shares: Speeds) -> Iterator[Suspect]:
    row = speeds[a]
    known = np.flatnonzero((row > 0) & (shares == 1))
    if not len(peers) or not len(known):
        return
    detours = np.minimum(speeds[peers][:, known], row[known])
    best, expected = _top_tier(detours)
    # Across switches, a detour's slower leg may be one that the slow node has no part in.
    explained = shares[a] * shares[peers]
    for index in np.flatnonzero(row[peers] < SUSPECT * explained * expected):
        b, vias = int(peers[index]), known[_fastest(detours[index], best[index])].tolist()
        yield link(a, b, vias, float(row[b]), float(expected[index]), float(explained[index]))


def link(
    a: int, b: int, vias: list[int], speed: float, expected: float, explained: float = 1
) -> Suspect:
    trials = tuple(((a, b), ((a, via), (via, b))) for via in vias)
    return Suspect((min(a, b), max(a, b)), speed, expected, trials, explained=explained)
