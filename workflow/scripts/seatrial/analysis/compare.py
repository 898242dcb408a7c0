"""What changed between two campaigns by more than noise explains."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from seatrial.analysis import inventory, noise
from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.case_settings import Difference
from seatrial.analysis.family import LEAST_PEERS, Pool
from seatrial.analysis.noise import Mask, Values
from seatrial.analysis.pairing import Pair, Unpaired, identity, paired
from seatrial.analysis.peers import node_types
from seatrial.analysis.screening import GROSS, Rules, screen
from seatrial.analysis.series import Location, Matched, Series
from seatrial.core.errors import SeatrialError
from seatrial.core.groups import grouped

_LEAST_FOR_A_SPREAD, _NEIGHBOURS = 5, 7
_LEAST_FOR_A_SHIFT = 8
_MOST_OF_OTHERS = 0.04  # A wider scatter among metrics is a regression of many of them.
_MOST_CAUSES = 5
_FALSE_ALARMS = 0.005  # in a whole comparison, were its noise normal


@dataclass(frozen=True)
class Move:
    series: Series  # the new one
    indexes: list[int]  # of the locations at which it moved
    old_values: list[float]
    gain: float  # the median over those locations, as a share of the old; negative if it is worse
    means: str  # what changed about how it was measured
    is_confirmed: bool  # False for an odd reading of one part, which no other measurement confirms
    settings: tuple[Difference, ...] = ()  # in which its two cases differ

    @property
    def locations(self) -> list[Location]:
        return [self.series.locations[index] for index in self.indexes]

    @property
    def nodes(self) -> set[str]:
        return {node for x in self.locations for node in ([x.node] if x.node else x.spec.nodes)}

    @property
    def typical(self) -> tuple[float, float]:
        """The old and the new value of the part with the median change."""
        pairs = zip(self.old_values, (self.series.column[x] for x in self.indexes), strict=True)
        by_change = sorted(pairs, key=lambda pair: pair[1] / (pair[0] or 1))
        return by_change[len(by_change) // 2]


class Counts(NamedTuple):
    """Of measurements."""

    worse: int
    better: int
    unconfirmed: int  # They may be worse, but nothing confirms that.


@dataclass
class Comparison(Unpaired):
    compared: int = 0
    labels: dict[str, str] = field(default_factory=dict)  # for people, by the folders of OLD
    moves: list[Move] = field(default_factory=list)
    inventory: dict[tuple[str, str, str], list[str]] = field(default_factory=dict)
    # Of the cases whose settings differ, where others have equal ones and so decide alone.
    aside: "Comparison | None" = None

    @property
    def has_regressed(self) -> bool:
        return bool(self.lost) or any(x.gain < 0 and x.is_confirmed for x in self.moves)

    @property
    def explained(self) -> list[str]:
        return [f"{self.labels.get(x, x)} is not paired: {why}." for x, why in self.causes.items()]

    @property
    def changed(self) -> list[Difference]:
        """The settings that differ in what was compared, each once."""
        return list({str(x): x for match in self.matches for x in match.changed}.values())

    @property
    def shown(self) -> list[Move]:
        """A gain that nothing confirms is of no interest."""
        return [move for move in self.moves if move.is_confirmed or move.gain < 0]

    @property
    def counts(self) -> Counts:
        sizes = Counter[tuple[bool, bool]]()
        for move in self.moves:
            sizes[move.is_confirmed, move.gain < 0] += len(move.indexes)
        return Counts(sizes[True, True], sizes[True, False], sizes[False, True])


def compare(
    old: CampaignResults, new: CampaignResults, least_effect: float, only: Matched | None = None
) -> Comparison:
    if old.plan.scale != new.plan.scale:
        raise SeatrialError(f"A {old.plan.scale} run does not compare with a {new.plan.scale} run.")
    comparison = Comparison(inventory=inventory.changes(*map(inventory.facts, (old, new))))
    comparison.labels = {x.spec.folder: x.family_label for x in old.plan.cases if x.variant}
    pairs = paired(old, new, only, comparison)
    equal = [x for x in pairs if only is not None or not x.is_of_other_work]
    if only is not None or not (equal or comparison.lost):
        comparison.lost |= comparison.lost_otherwise
    elif (others := [x for x in pairs if x.is_of_other_work]) or comparison.lost_otherwise:
        pairs, comparison.aside = equal, Comparison(lost=comparison.lost_otherwise)
        _add_moves(comparison.aside, new, others, least_effect)
    if not (pairs or comparison.lost):
        lines = [f"{old.folder} and {new.folder} have no measurement in common."]
        lines += comparison.explained[:_MOST_CAUSES]
        raise SeatrialError(" ".join(lines) if only else "\n".join(lines))
    _add_moves(comparison, new, pairs, least_effect)
    return comparison


def _add_moves(
    comparison: Comparison, new: CampaignResults, pairs: list[Pair], least_effect: float
) -> None:
    comparison.compared = sum(len(pair.new) for pair in pairs)
    sigmas = noise.sigmas(_FALSE_ALARMS, comparison.compared)
    moved = dict(_of_fleets(new, pairs, least_effect))
    for family in grouped((x for x in pairs if x not in moved), lambda x: x.now.family).values():
        moved |= dict(_of_few(family, least_effect, sigmas))
    for pair, (suspect, confirmed) in moved.items():
        if (suspect | confirmed).any():
            comparison.moves += _moves(pair, suspect | confirmed, confirmed)
    comparison.moves.sort(key=lambda move: (not move.is_confirmed, move.gain))


def _of_fleets(
    new: CampaignResults, pairs: list[Pair], least_effect: float
) -> Iterator[tuple[Pair, tuple[Mask, Mask]]]:
    """Each part's change is screened as its speed is, against the parts that changed least."""
    types, fleets = node_types(new), []
    of_parts = (pair for pair in pairs if pair.is_of_parts)
    for own in grouped(of_parts, lambda x: (identity(x.now), x.is_same_part)).values():
        locations = [pair.now.locations[index] for pair in own for index in pair.new]
        if len({location.node for location in locations}) >= LEAST_PEERS:
            ratios = np.concatenate([x.now.values[x.new] / x.was.values[x.old] for x in own])
            fleets.append((own, locations, own[0].now.sign * np.log(ratios)))
    least = noise.as_loss(least_effect)
    masks = [(np.zeros(len(x), bool), np.zeros(len(x), bool)) for _, _, x in fleets]
    for way, racks in ((1, new.plan.racks), (-1, {})):  # losses, and then gains
        pools = [
            Pool(
                kind=types[locations[0].node].group,
                family=(own[0].now.suite, own[0].now.family, own[0].is_same_part),
                locations=locations,
                speeds=way * changes,
                repeated=np.concatenate([pair.is_repeated for pair in own]),
                noise=float(np.median(own[0].own_noise)),
            )
            for own, locations, changes in fleets
        ]
        is_a_change = all(own[0].is_same_part for own, _, _ in fleets)
        slow_racks, _ = screen(pools, Rules(least, racks, is_a_change=is_a_change, has_slots=False))
        in_racks = {(x.pool.family, node) for x in slow_racks for node in x.nodes}
        shifts = {
            family: [float(np.median(x.speeds)) for x in own]
            for family, own in grouped(pools, lambda pool: pool.family).items()
        }
        for pool, (suspect, confirmed) in zip(pools, masks, strict=True):
            is_large = pool.speeds < -least
            sure = (
                pool.confirmed | (pool.suspect & pool.repeated) | _has_shifted(pool, least, shifts)
            )
            sure |= _lost_by_several(pool, least)
            if in_racks:
                sure |= [(pool.family, location.node) in in_racks for location in pool.locations]
            suspect |= is_large & (pool.suspect | sure)
            confirmed |= is_large & sure
    for (own, _, _), (suspect, confirmed) in zip(fleets, masks, strict=True):
        ends = np.cumsum([len(pair.new) for pair in own])[:-1]
        yield from zip(
            own, zip(np.split(suspect, ends), np.split(confirmed, ends), strict=True), strict=True
        )


def _lost_by_several(pool: Pool, least: float) -> Mask:
    """Noise moves parts both ways. It does not take much from several, and leave the rest still."""
    lost = pool.speeds < -1.5 * least
    if lost.sum() < max(2, len(lost) / 10) or len(rest := pool.speeds[~lost]) < LEAST_PEERS:
        return np.zeros(len(lost), bool)
    scatter = max(float(np.sqrt(np.mean(rest**2))), pool.noise)
    is_far = -np.median(pool.speeds[lost]) > 5 * scatter
    return np.asarray(lost & is_far)


def _has_shifted(pool: Pool, least: float, shifts: dict[Hashable, list[float]]) -> bool:
    """A loss of most parts shows even where that of each is within the noise."""
    shift = float(np.median(pool.speeds))
    spread = max(noise.spread(pool.speeds - shift), pool.spread)
    count = len(pool.speeds)
    error = 1.25 * spread * noise.inflation(count) / math.sqrt(count)
    tests, own = sum(map(len, shifts.values())), shifts[pool.family]
    if count < _LEAST_FOR_A_SHIFT and sum(x < -least for x in own) < len(own) / 4:
        least = max(least, noise.MOST_VARIATION)  # One of many metrics, on few parts.
    return -shift > max(least, noise.sigmas(_FALSE_ALARMS / 10, tests) * error)


def _of_few(
    family: list[Pair], least_effect: float, sigmas: float
) -> Iterator[tuple[Pair, tuple[Mask, Mask]]]:
    """Measurements of the whole cluster, or of too few nodes to show each other's noise."""
    curves = grouped(family, lambda pair: pair.curve).values()
    lone = [x for curve in curves if len(curve) == 1 for x in curve[0].gains.tolist()]
    # A time and its rate are one reading. Many others show how much one moves by chance.
    distinct = np.unique(np.round(lone, 3))
    has_others = len(distinct) >= _LEAST_FOR_A_SPREAD
    of_others = (
        min(noise.spread(distinct - np.median(distinct)), _MOST_OF_OTHERS) if has_others else 0
    )
    for curve in curves:
        every = np.concatenate([pair.gains for pair in curve])
        spread, shift = _noise_of(curve, every), float(np.median(every))
        is_a_sweep = len(curve) >= _LEAST_FOR_A_SPREAD
        spreads = _near_each_size(curve) if is_a_sweep else [of_others] * len(curve)
        masks = []
        for pair, local in zip(curve, spreads, strict=True):
            own = np.maximum(pair.own_noise, max(spread, local))
            masks.append(np.abs(pair.gains) > np.maximum(least_effect, sigmas * own))
            unsure = 1.25 * float(np.median(own)) / np.sqrt(len(every))
            if len(every) >= _LEAST_FOR_A_SPREAD and abs(shift) > max(
                least_effect, sigmas * unsure
            ):
                masks[-1] |= np.sign(shift) * pair.gains > least_effect
        ways = [np.sign(pair.gains[mask].sum()) for pair, mask in zip(curve, masks, strict=True)]
        for at, (pair, mask) in enumerate(zip(curve, masks, strict=True)):
            has_company = ways[max(at - 1, 0) : at + 2].count(ways[at]) > 1
            # Among many metrics without samples, a small move of one is to be expected.
            least = noise.as_share(GROSS) if is_a_sweep else 2 * least_effect if has_others else 0
            is_large = np.abs(pair.gains) > least
            sure = (is_large | pair.is_repeated | (has_company and is_a_sweep)) & mask
            yield pair, (mask, sure & (not pair.now.is_a_count))


def _near_each_size(curve: list[Pair]) -> list[float]:
    """Small sizes are the noisier. The steps between neighbours show that, whatever their trend."""
    steps = np.diff([float(pair.gains[0]) for pair in curve])
    steps = (steps - np.median(steps)) / math.sqrt(2)
    sides = (
        (steps[max(at - _NEIGHBOURS, 0) : at], steps[at : at + _NEIGHBOURS])
        for at in range(len(curve))
    )
    return [
        max(noise.spread(x) for x in both if len(x) >= min(3, len(steps) // 2)) for both in sides
    ]


def _noise_of(curve: list[Pair], gains: Values) -> float:
    """The scatter of the changes. A regression of many sizes or parts must not count as noise."""
    if len(gains) < _LEAST_FOR_A_SPREAD:
        return 0
    scatter = noise.spread(gains - np.median(gains))
    earlier = [x.was.values / x.was.median - 1 for x in curve if x.was.median]
    if fleets := [x for x in earlier if len(x) >= _LEAST_FOR_A_SPREAD]:
        # One run differs from the next by no more than one part did from another.
        expected = math.sqrt(2) * noise.spread(np.concatenate(fleets))
    else:
        steps = np.diff(gains)  # from one size to the next
        expected = noise.spread(steps - np.median(steps)) / math.sqrt(2)
    return scatter if scatter < 2 * expected else expected


def _moves(pair: Pair, moved: Mask, confirmed: Mask) -> Iterator[Move]:
    by_crowding = pair.crowding * pair.gains < 0  # Other groups on the fabric may explain it.
    for way in (moved & (pair.gains < 0), moved & (pair.gains > 0)):
        for mask, is_confirmed, is_by_crowding in (
            (way & ~by_crowding & confirmed, True, False),
            (way & ~by_crowding & ~confirmed, False, False),
            (way & by_crowding, False, True),
        ):
            if mask.any():
                yield _move(pair, mask, is_confirmed=is_confirmed, is_by_crowding=is_by_crowding)


def _move(pair: Pair, mask: Mask, *, is_confirmed: bool, is_by_crowding: bool) -> Move:
    was, now = pair.was.conditions, pair.now.conditions
    named = {x.key.rpartition(".")[2] for x in pair.settings}
    others = (x for x in now if was.get(x) != now[x] and x.rpartition(".")[2] not in named)
    means = [str(x) for x in pair.settings if not x.follows]
    means += [f"{x} was {was.get(x)}, and is {now[x]}" for x in others]
    if is_by_crowding:
        means.append("only the worse of the two was measured beside other groups")
    return Move(
        series=pair.now,
        indexes=np.array(pair.new)[mask].tolist(),
        old_values=pair.was.values[pair.old][mask].tolist(),
        gain=float(np.median(pair.gains[mask])),
        means="; ".join(means),
        is_confirmed=is_confirmed,
        settings=pair.settings,
    )
