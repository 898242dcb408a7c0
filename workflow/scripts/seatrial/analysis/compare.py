"""What changed between two campaigns by more than noise explains."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from seatrial.analysis import inventory, noise
from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.noise import Mask, Values
from seatrial.analysis.peers import node_types
from seatrial.analysis.screening import LEAST_PEERS, Pool, Rules, screen
from seatrial.analysis.series import Location, Matched, Series
from seatrial.core.errors import SeatrialError
from seatrial.core.groups import grouped

# Conditions that describe the system and not the workload. A change in one may be the regression.
_SYSTEM = ("device", "library", "transport", "binding", "threads", "file_system", "cores")
_LEAST_FOR_A_SPREAD = 5
_FALSE_ALARMS = 0.005  # in a whole comparison, were its noise normal


@dataclass(frozen=True)
class Move:
    series: Series  # the new one
    indexes: list[int]  # of the locations at which it moved
    old_values: list[float]
    gain: float  # the median over those locations, as a share of the old; negative if it is worse
    means: str  # what changed about how it was measured
    is_confirmed: bool  # False for an odd reading of one part, with which nothing agrees

    @property
    def locations(self) -> list[Location]:
        return [self.series.locations[index] for index in self.indexes]


@dataclass
class Comparison:
    compared: int = 0
    moves: list[Move] = field(default_factory=list)
    lost: dict[str, set[str]] = field(default_factory=dict)  # nodes, by family of cases
    unmatched: set[str] = field(default_factory=set)  # families whose settings differ in NEW
    left_out: set[str] = field(default_factory=set)  # nodes that NEW excludes or does not list
    new: set[str] = field(default_factory=set)  # families with measurements that OLD lacks
    inventory: dict[tuple[str, str, str], list[str]] = field(default_factory=dict)

    @property
    def has_regressed(self) -> bool:
        return bool(self.lost) or any(x.gain < 0 and x.is_confirmed for x in self.moves)


@dataclass(frozen=True, eq=False)
class _Pair:
    was: Series
    now: Series
    old: list[int]
    new: list[int]
    is_same_part: bool = True  # Otherwise each new part stands beside OLD's median part.

    @cached_property
    def gains(self) -> Values:
        before = self.was.values[self.old]
        change = self.now.sign * (self.now.values[self.new] - before)
        return np.asarray(np.divide(change, np.abs(before), out=np.sign(change), where=before != 0))

    @property
    def own_noise(self) -> Values:
        known = (
            np.frombuffer(x.errors) if x.errors else np.zeros(len(x.column))
            for x in (self.was, self.now)
        )
        errors = [each[chosen] for each, chosen in zip(known, (self.old, self.new), strict=True)]
        return np.asarray(np.hypot(*errors) / np.maximum(np.abs(self.was.values[self.old]), 1e-300))

    @property
    def is_of_parts(self) -> bool:
        first = self.now.locations[0]
        is_positive = self.was.values[self.old].min() > 0 and self.now.values[self.new].min() > 0
        return bool(first.node and first.subject == "node" and is_positive)

    @property
    def curve(self) -> tuple[str, str]:
        """A sweep's sizes, like a fleet's nodes, show how much measurements move by chance."""
        return self.now.family, re.sub(r"_\d+", "", self.now.metric)


def _identity(series: Series) -> tuple[object, ...]:
    work = sorted(item for item in series.conditions.items() if item[0] not in _SYSTEM)
    return series.suite, series.family, series.metric, series.unit, *work


def _pairs(
    old: CampaignResults, new: CampaignResults, wanted: Matched, comparison: Comparison
) -> list[_Pair]:
    planned = {case.spec.folder: case.spec for case in new.cases if not case.prepares}
    today = grouped(wanted, _identity)
    steps, pairs = {case.spec.folder for case in old.cases if case.prepares}, []
    for was in old.series:
        if was.role != "result" or was.locations[0].spec.folder in steps:
            continue
        left = {location.key: index for index, location in enumerate(was.locations)}
        for now in today.get(_identity(was), ()):
            keys = ((now.locations[index].key, index) for index in wanted[now])
            if both := [(left.pop(key), index) for key, index in keys if key in left]:
                pairs.append(_Pair(was, now, [x for x, _ in both], [x for _, x in both]))
        for gone in (was.locations[index] for index in left.values()):
            family, spec = gone.spec.family_folder, planned.get(gone.spec.folder)
            if spec and spec.settings == gone.spec.settings and spec.nodes == gone.spec.nodes:
                comparison.lost.setdefault(family, set()).update(filter(None, [gone.node]))
            elif left_out := set(gone.spec.nodes) - new.plan.fingerprints.keys():
                comparison.left_out |= left_out
            else:
                comparison.unmatched.add(family)
    return pairs


def _pairs_by_type(old: CampaignResults, left: Matched) -> Iterator[_Pair]:
    """For the parts of nodes that OLD did not have: its median part of the same device."""
    earlier = grouped(old.series, lambda x: (_identity(x), x.conditions.get("device")))
    for now, chosen in left.items():
        alike = earlier.get((_identity(now), now.conditions.get("device")))
        if alike and now.locations[0].subject == "node":
            was = max(alike, key=lambda series: len(series.column))
            typical = int(np.argsort(was.sign * was.values)[len(was.column) // 2])
            yield _Pair(was, now, [typical] * len(chosen), chosen, is_same_part=False)


def _unpaired(wanted: Matched, pairs: list[_Pair]) -> Matched:
    left = {series: set(chosen) for series, chosen in wanted.items() if series.role == "result"}
    for pair in pairs:
        left.get(pair.now, set()).difference_update(pair.new)
    return {series: sorted(chosen) for series, chosen in left.items() if chosen}


def compare(
    old: CampaignResults, new: CampaignResults, least_effect: float, only: Matched | None = None
) -> Comparison:
    """With `only`, as for a criterion, a node that OLD lacks is compared with OLD's others."""
    if old.plan.scale != new.plan.scale:
        raise SeatrialError(f"A {old.plan.scale} run does not compare with a {new.plan.scale} run.")
    comparison = Comparison(inventory=inventory.changes(*map(inventory.facts, (old, new))))
    wanted = only or {series: list(range(len(series.column))) for series in new.series}
    pairs = _pairs(old, new, wanted, comparison)
    if only:
        pairs += _pairs_by_type(old, _unpaired(wanted, pairs))
        comparison.new = {series.family for series in _unpaired(wanted, pairs)}
    comparison.compared = sum(len(pair.new) for pair in pairs)
    if not (pairs or comparison.lost):
        raise SeatrialError(f"{old.folder} and {new.folder} have no measurement in common.")
    sigmas = noise.sigmas(_FALSE_ALARMS, comparison.compared)
    moved = dict(_of_fleets(new, pairs, least_effect))
    for curve in grouped((x for x in pairs if x not in moved), lambda pair: pair.curve).values():
        moved |= {pair: (mask, mask) for pair, mask in _of_few(curve, least_effect, sigmas)}
    for pair, (suspect, confirmed) in moved.items():
        for way in (pair.gains < 0, pair.gains > 0):
            for mask, is_confirmed in (
                (way & confirmed, True),
                (way & suspect & ~confirmed, False),
            ):
                if mask.any():
                    comparison.moves.append(_move(pair, mask, is_confirmed=is_confirmed))
    comparison.moves.sort(key=lambda move: (not move.is_confirmed, move.gain))
    return comparison


def _of_fleets(
    new: CampaignResults, pairs: list[_Pair], least_effect: float
) -> Iterator[tuple[_Pair, tuple[Mask, Mask]]]:
    """Each part's change is screened as its speed is, against the parts that changed least."""
    types, fleets = node_types(new), []
    of_parts = (pair for pair in pairs if pair.is_of_parts)
    for own in grouped(of_parts, lambda x: (_identity(x.now), x.is_same_part)).values():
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
                repeated=np.zeros(len(changes), bool),
                noise=float(np.median(own[0].own_noise)),
            )
            for own, locations, changes in fleets
        ]
        is_a_change = all(own[0].is_same_part for own, _, _ in fleets)
        slow_racks = screen(pools, Rules(least, racks, is_a_change=is_a_change))
        in_racks = {(x.pool.family, node) for x in slow_racks for node in x.nodes}
        for pool, (suspect, confirmed) in zip(pools, masks, strict=True):
            is_large = pool.speeds < -least
            sure = pool.confirmed | _has_shifted(pool, least, len(pools))
            if in_racks:
                sure |= [(pool.family, location.node) in in_racks for location in pool.locations]
            suspect |= is_large & (pool.suspect | sure)
            confirmed |= is_large & sure
    for (own, _, _), (suspect, confirmed) in zip(fleets, masks, strict=True):
        ends = np.cumsum([len(pair.new) for pair in own])[:-1]
        yield from zip(
            own, zip(np.split(suspect, ends), np.split(confirmed, ends), strict=True), strict=True
        )


def _has_shifted(pool: Pool, least: float, tests: int) -> bool:
    """A loss of most parts shows even where that of each is within the noise."""
    shift = float(np.median(pool.speeds))
    spread = max(noise.spread(pool.speeds - shift), pool.noise)
    error = 1.25 * spread / math.sqrt(len(pool.speeds))
    return -shift > max(least, noise.sigmas(_FALSE_ALARMS / 10, tests) * error)


def _of_few(curve: list[_Pair], least_effect: float, sigmas: float) -> Iterator[tuple[_Pair, Mask]]:
    """Measurements of the whole cluster, or of too few nodes to show each other's noise."""
    every = np.concatenate([pair.gains for pair in curve])
    spread, shift = _noise_of(curve, every), float(np.median(every))
    for pair in curve:
        gains, own = pair.gains, pair.own_noise
        moved = np.abs(gains) > np.maximum(least_effect, sigmas * np.maximum(own, spread))
        unsure = 1.25 * max(spread, float(np.median(own))) / np.sqrt(len(every))
        if len(every) >= _LEAST_FOR_A_SPREAD and abs(shift) > max(least_effect, sigmas * unsure):
            moved |= np.sign(shift) * gains > least_effect
        yield pair, moved


def _noise_of(curve: list[_Pair], gains: Values) -> float:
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


def _move(pair: _Pair, mask: Mask, *, is_confirmed: bool) -> Move:
    was, now = pair.was.conditions, pair.now.conditions
    return Move(
        series=pair.now,
        indexes=np.array(pair.new)[mask].tolist(),
        old_values=pair.was.values[pair.old][mask].tolist(),
        gain=float(np.median(pair.gains[mask])),
        means="; ".join(
            f"{x} was {was.get(x)}, and is {now[x]}" for x in now if was.get(x) != now[x]
        ),
        is_confirmed=is_confirmed,
    )
