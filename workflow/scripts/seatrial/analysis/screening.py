"""Tell the parts that trail their peers from noise. docs/outliers.md gives the method.

Each measurement, each part on all its metrics, each node on all its parts, and each rack is held
to two bars. Past the lower it is a suspect. Past the higher it is confirmed, if something agrees.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from seatrial.analysis import noise
from seatrial.analysis.family import LEAST_PEERS, Family, Pool
from seatrial.analysis.noise import MOST_VARIATION, Mask, Values, as_loss, middle
from seatrial.core.groups import grouped

_ALWAYS_SUSPECT, _NEVER_HEALTHY = as_loss(0.125), as_loss(0.2)
SERIOUS = as_loss(0.18)  # The margin keeps noise from excusing a part that trails by 20%.
GROSS = as_loss(0.4)
_FALSE_SUSPECTS = 0.002  # for each node and level, were the noise normal
_FALSE_CONFIRMATIONS = 0.001  # for each campaign and level, likewise
_STEADY = 0.07  # A benchmark whose parts differ by more is noisy, and only its spread counts.
_LEAST_FOR_A_TAIL, _LEAST_TO_AGREE = 100, 3


class SlowRack(NamedTuple):
    name: str
    nodes: list[str]
    loss: float
    pool: Pool  # one of its family


class SlowSlot(NamedTuple):
    name: str
    loss: float  # against the other slots, in nearly every node
    pool: Pool


@dataclass(frozen=True)
class Rules:
    least_effect: float  # as a loss
    racks: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Whether a part that trails by `least_effect` fails, whatever the spread.
    is_a_limit: bool = False
    # Whether each speed is a part's own change, so that parts do not vary.
    is_a_change: bool = False
    has_slots: bool = True  # whether a slot may differ in every node

    @property
    def gross(self) -> float:
        """The loss that needs no second reading. A change holds the noise of two."""
        return as_loss(0.45) if self.is_a_change else GROSS


class _Tests(NamedTuple):
    """How many comparisons a level makes."""

    per_node: int
    in_all: int


def _bars(spread: Values | float, peers: int, tests: _Tests) -> tuple[Values, Values]:
    inflation = noise.inflation(peers)
    return (
        np.asarray(noise.sigmas(_FALSE_SUSPECTS, tests.per_node) * math.sqrt(inflation) * spread),
        np.asarray(noise.sigmas(_FALSE_CONFIRMATIONS, tests.in_all) * inflation * spread),
    )


def _are_many(parts: Mask, peers: int) -> bool:
    """Noise does not strike a tenth of the parts, on several nodes, in one metric."""
    return bool(parts.any(axis=1).sum() > 1 and parts.sum() >= peers / 10)


def _judge_parts(
    parts: Values, healthy: Mask, metrics: int, least_noise: float, tests: _Tests, rules: Rules
) -> tuple[Mask, Mask]:
    """The parts that are past the lower bar, and those that are past the higher too."""
    least, peers = rules.least_effect, int(np.count_nonzero(~np.isnan(parts)))
    usual = parts[healthy][~np.isnan(parts[healthy])]
    if peers < LEAST_PEERS or not len(usual):
        return np.zeros(parts.shape, bool), np.zeros(parts.shape, bool)
    usual = usual[noise.healthy(-usual, MOST_VARIATION)]
    spread = max(noise.spread_of_losses(usual - np.median(usual)), least_noise)
    lower, higher = map(float, _bars(spread, peers, tests))
    # The median deviation of a few dozen parts can be twice too large by chance.
    variation = min(noise.spread(usual - np.median(usual)), noise.standard_deviation(usual))
    if max(variation, least_noise) < _STEADY:
        lower = min(lower, _ALWAYS_SUSPECT)
        higher = min(higher, MOST_VARIATION if rules.is_a_change else _NEVER_HEALTHY)
    # Few peers may hide how far the healthy ones spread, and few metrics how long noise's tail is.
    if peers < _LEAST_FOR_A_TAIL or metrics < _LEAST_TO_AGREE:
        lower = max(lower, min((2 if rules.is_a_change else 1.5) * least, MOST_VARIATION))
    higher = max(higher, min(2 * least, SERIOUS))
    if rules.is_a_limit:
        lower = higher = 0
    suspect = parts > max(lower, least)
    return suspect, suspect & (parts > min(higher, max(lower, GROSS)))


def _screen_parts(family: Family, tests: _Tests, rules: Rules) -> Mask:
    """Returns the parts past the higher bar, which another family may yet confirm."""
    count = int(family.metrics.max())
    least_noise = float(np.median([pool.noise for pool in family.pools])) / math.sqrt(count)
    suspect, past = _judge_parts(family.parts, family.healthy, count, least_noise, tests, rules)
    if rules.is_a_change and _are_many(
        far := suspect & (family.parts > 2 * rules.least_effect), family.peers
    ):
        past |= far
    agree = family.repeated | (family.parts > rules.gross) | _are_many(past, family.peers)
    for node, slot in np.argwhere(past & ~agree):
        loss = family.parts[node, slot]
        agreeing = _distinct(family.losses[:, node, slot], loss)
        agree[node, slot] = agreeing >= (2 if loss > MOST_VARIATION else _LEAST_TO_AGREE)
    family.mark(suspect, rules.least_effect, confirmed=False)
    family.mark(past & agree, rules.least_effect, confirmed=True)
    return past


def _distinct(losses: Values, least: float) -> int:
    """A time and the rates that follow from it are one reading."""
    return len(np.unique(losses[losses >= least].round(6)))


def _screen_measurements(family: Family, tests: _Tests, rules: Rules) -> None:
    """A fault may show in one metric of many. So may noise, and far more often."""
    losses, peers = family.losses, family.peers
    lower, higher = (x[:, None, None] for x in _bars(family.spreads, peers, tests))
    # A reading that is far too good shows how long the tail of the noise is.
    gains = np.nan_to_num(family.parts - losses).ravel()
    rank = len(gains) - 1 - int(_FALSE_SUSPECTS * len(family.nodes))
    tail = min(float(np.partition(gains, rank)[rank]), SERIOUS)
    least = max(tail, rules.least_effect * (1 if rules.is_a_limit else 1.5))
    if rules.is_a_change:  # It holds the noise of two readings, and cannot be measured again.
        least = max(least, MOST_VARIATION)
    suspect = (losses > np.maximum(lower, least)) & (family.metrics > 1)
    past = suspect & (losses > (0 if rules.is_a_limit else np.maximum(higher, SERIOUS)))
    past |= suspect & (losses > GROSS) & family.repeated
    agree = family.repeated | (losses > rules.gross)
    agree |= past.sum(axis=2, keepdims=True) >= max(2, len(family.slots) / 2)
    for node, slot in np.argwhere(past.sum(axis=0) > 1):
        agree[:, node, slot] |= _distinct(losses[past[:, node, slot], node, slot], SERIOUS) > 1
    for metric in np.flatnonzero(past.any(axis=(1, 2))):
        agree[metric] |= _are_many(past[metric], peers)
    family.suspect |= suspect
    family.confirmed |= past & agree


def _node_losses(family: Family) -> Values:
    """One bad part does not make a node slow, nor do a few at their power cap."""
    counts = np.maximum(np.count_nonzero(family.metrics, axis=1), 1)
    return np.asarray(
        np.minimum(np.nansum(family.parts, 1) / counts, middle(family.parts, 1, low=True))
    )


def _screen_nodes(family: Family, tests: _Tests, rules: Rules) -> None:
    losses, least = _node_losses(family), rules.least_effect
    counts = np.count_nonzero(family.metrics, axis=1)
    if len(losses) < LEAST_PEERS or counts.max() < 2:
        return
    usual = losses[family.healthy]
    parts = family.parts[family.healthy]
    # Chance alone gives a node the mean of its parts' differences.
    by_chance = noise.spread_of_losses((parts - middle(parts, 1)[:, None]).ravel()) / np.sqrt(
        counts
    )
    spread = np.maximum(noise.spread_of_losses(usual - np.median(usual)), by_chance)
    lower, higher = _bars(spread, parts.size, tests)
    suspect = (losses > np.maximum(lower, least)) & (counts > 1)
    family.mark(suspect[:, None], least, confirmed=False)
    is_past = losses > np.maximum(higher, least * (1 + 2 / counts))
    family.mark((suspect & is_past)[:, None], least, confirmed=True)


def _screen_racks(family: Family, tests: int, rules: Rules) -> Iterator[SlowRack]:
    numbers, losses = {node: x for x, node in enumerate(family.nodes)}, _node_losses(family)
    racks = {x: [numbers[n] for n in nodes if n in numbers] for x, nodes in rules.racks.items()}
    racks = {name: own for name, own in racks.items() if len(own) > 1}
    levels = losses.copy()
    for own in racks.values():
        levels[own] = np.median(losses[own])
    if not racks or len(losses) < LEAST_PEERS:
        return
    usual = float(np.sort(levels)[noise.least_healthy(len(levels)) - 1])
    spread = noise.spread(np.concatenate([(losses - levels)[own] for own in racks.values()]))
    for name, own in racks.items():
        others = max(len(losses) - len(own), 1)
        error = 1.25 * spread * math.sqrt(1 / len(own) + 1 / others)  # of the two medians
        _, bar = _bars(error, len(losses), _Tests(1, tests))
        least = rules.least_effect * (1 + 2 / np.count_nonzero(family.metrics[own]))
        if (loss := float(levels[own[0]]) - usual) > max(float(bar), least):
            slow = np.zeros(len(losses), bool)
            slow[own] = losses[own] - usual > loss / 3
            # The healthy peers may have been too few to set the usual speed.
            family.losses[:, slow] -= min(usual, 0)
            family.mark(slow[:, None], rules.least_effect, confirmed=False)
            nodes = [family.nodes[x] for x in np.flatnonzero(slow)]
            yield SlowRack(name, nodes, loss, family.pools[0])


def _slow_slots(family: Family) -> Iterator[SlowSlot]:
    for name, offsets in zip(family.slots, family.offsets[:, 0].T, strict=True):
        if (loss := -float(offsets.min())) >= SERIOUS:
            yield SlowSlot(name, loss, family.pools[0])


def _screen_across(families: list[Family], past: list[Mask], tests: _Tests, rules: Rules) -> None:
    """Each part on all its benchmarks. Those ran at different times, so two that agree confirm."""
    nodes = {x: n for n, x in enumerate(dict.fromkeys(x for f in families for x in f.nodes))}
    slots = {x: n for n, x in enumerate(dict.fromkeys(x for f in families for x in f.slots))}
    places = [np.ix_([nodes[x] for x in f.nodes], [slots[x] for x in f.slots]) for f in families]
    losses = np.full((len(families), len(nodes), len(slots)), np.nan)
    agreeing, healthy = np.zeros(losses.shape[1:], int), np.ones(len(nodes), bool)
    for row, family, place, own in zip(losses, families, places, past, strict=True):
        row[place] = family.parts
        agreeing[place] += own
        healthy[place[0][:, 0]] &= family.healthy
    is_in_several = np.count_nonzero(~np.isnan(losses), axis=0) > 1
    together = np.where(is_in_several, middle(losses, 0, low=True), np.nan)
    suspect, confirmed = _judge_parts(together, healthy, len(families), 0, tests, rules)
    for family, place, own in zip(families, places, past, strict=True):
        takes_part = family.parts > rules.least_effect
        family.mark(suspect[place] & takes_part, rules.least_effect, confirmed=False)
        sure = (confirmed[place] & takes_part) | (own & (agreeing[place] > 1))
        family.mark(sure, rules.least_effect, confirmed=True)


def screen(pools: Sequence[Pool], rules: Rules) -> tuple[list[SlowRack], list[SlowSlot]]:
    by_family = grouped(pools, lambda pool: (pool.kind, pool.family))
    families = [
        Family(own, rules.least_effect, has_slots=rules.has_slots) for own in by_family.values()
    ]
    nodes = max(len({node for family in families for node in family.nodes}), 1)
    of_measurements, of_parts, of_nodes = (
        _Tests(-(-count // nodes), count)
        for count in (
            sum(len(pool.speeds) for pool in pools),
            sum(family.peers for family in families),
            sum(len(family.nodes) for family in families),
        )
    )
    racks: list[SlowRack] = []
    for alike in grouped(families, lambda family: family.pools[0].kind).values():
        past = [_screen_parts(family, of_parts, rules) for family in alike]
        _screen_across(alike, past, of_parts, rules)
        for family in alike:
            _screen_measurements(family, of_measurements, rules)
            _screen_nodes(family, of_nodes, rules)
            racks += _screen_racks(family, len(rules.racks) * len(families), rules)
    for family in families:
        for row, (pool, cells) in enumerate(zip(family.pools, family.cells, strict=True)):
            pool.losses, pool.spread = family.losses[row][cells], float(family.spreads[row])
            pool.suspect, pool.confirmed = family.suspect[row][cells], family.confirmed[row][cells]
    return racks, [slot for family in families for slot in _slow_slots(family)]
