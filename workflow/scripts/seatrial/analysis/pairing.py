"""Set each measurement of a campaign beside the same one of an earlier campaign."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.noise import Mask, Values
from seatrial.analysis.series import Matched, Series
from seatrial.core.groups import grouped

# Conditions that describe the system and not the workload. A change in one may be the regression.
_SYSTEM = ("device", "library", "transport", "binding", "threads", "file_system", "cores", "cache")


@dataclass
class Unpaired:
    lost: dict[str, set[str]] = field(default_factory=dict)  # nodes, by family of cases
    unmatched: set[str] = field(default_factory=set)  # families whose settings differ in NEW
    left_out: set[str] = field(default_factory=set)  # nodes that NEW excludes or does not list
    new: set[str] = field(default_factory=set)  # families with measurements that OLD lacks
    uncompared: set[str] = field(default_factory=set)  # their cases of which OLD has none at all


@dataclass(frozen=True, eq=False)
class Pair:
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
    def is_repeated(self) -> Mask:
        """Whether later readings bear a loss out. They cannot if OLD's reading was the odd one."""
        repeated = np.zeros(len(self.now.column), bool)
        repeated[[index for index in self.now.readings if self.now.is_repeated(index)]] = True
        lead = self.was.sign * (self.was.values[self.old] / (self.was.median or 1) - 1)
        return np.asarray(repeated[self.new] & (lead < -self.gains / 2))

    @property
    def crowding(self) -> NDArray[np.int64]:
        """1 where only the new value was read beside other groups, and -1 where only the old."""
        was, now = (
            np.array([series.is_crowded(index) for index in chosen], np.int64)
            for series, chosen in ((self.was, self.old), (self.now, self.new))
        )
        return now - was

    @property
    def is_of_parts(self) -> bool:
        first = self.now.locations[0]
        is_positive = self.was.values[self.old].min() > 0 and self.now.values[self.new].min() > 0
        return bool(
            first.node and first.subject == "node" and is_positive and not self.now.is_a_count
        )

    @property
    def curve(self) -> tuple[str, str]:
        """A sweep's sizes, like a fleet's nodes, show how much measurements move by chance."""
        return self.now.family, re.sub(r"_\d+", "", self.now.metric)


def identity(series: Series) -> tuple[object, ...]:
    work = sorted(item for item in series.conditions.items() if item[0] not in _SYSTEM)
    return series.suite, series.family, series.metric, series.unit, *work


def _pairs(old: CampaignResults, new: CampaignResults, unpaired: Unpaired) -> list[Pair]:
    planned = {case.spec.folder: case.spec for case in new.cases if not case.prepares}
    today = grouped(new.series, identity)
    steps, pairs = {case.spec.folder for case in old.cases if case.prepares}, []
    for was in old.series:
        if was.role != "result" or was.locations[0].spec.folder in steps:
            continue
        left = {location.key: index for index, location in enumerate(was.locations)}
        for now in today.get(identity(was), ()):
            keys = ((location.key, index) for index, location in enumerate(now.locations))
            if both := [(left.pop(key), index) for key, index in keys if key in left]:
                pairs.append(Pair(was, now, [x for x, _ in both], [x for _, x in both]))
        for gone in (was.locations[index] for index in left.values()):
            family, spec = gone.spec.family_folder, planned.get(gone.spec.folder)
            if spec and spec.settings == gone.spec.settings and spec.nodes == gone.spec.nodes:
                unpaired.lost.setdefault(family, set()).update(filter(None, [gone.node]))
            elif left_out := set(gone.spec.nodes) - new.plan.fingerprints.keys():
                unpaired.left_out |= left_out
            else:
                unpaired.unmatched.add(family)
    return pairs


def _pairs_by_type(old: CampaignResults, left: Matched) -> Iterator[Pair]:
    """For the parts of nodes that OLD did not have: its median part of the same device."""
    earlier = grouped(old.series, lambda x: (identity(x), x.conditions.get("device")))
    for now, chosen in left.items():
        alike = earlier.get((identity(now), now.conditions.get("device")))
        if alike and now.locations[0].subject == "node":
            was = max(alike, key=lambda series: len(series.column))
            typical = int(np.argsort(was.sign * was.values)[len(was.column) // 2])
            yield Pair(was, now, [typical] * len(chosen), chosen, is_same_part=False)


def _unpaired(wanted: Matched, pairs: list[Pair]) -> Matched:
    left = {series: set(chosen) for series, chosen in wanted.items() if series.role == "result"}
    for pair in pairs:
        left.get(pair.now, set()).difference_update(pair.new)
    return {series: sorted(chosen) for series, chosen in left.items() if chosen}


def paired(
    old: CampaignResults, new: CampaignResults, only: Matched | None, unpaired: Unpaired
) -> list[Pair]:
    """With `only`, as for a criterion, a node that OLD lacks stands beside OLD's others."""
    pairs = _pairs(old, new, unpaired)
    if not only:
        return pairs
    narrowed = []
    for pair in (pair for pair in pairs if pair.now in only):
        wanted = set(only[pair.now])
        if both := [x for x in zip(pair.old, pair.new, strict=True) if x[1] in wanted]:
            narrowed.append(replace(pair, old=[x for x, _ in both], new=[x for _, x in both]))
    narrowed += _pairs_by_type(old, _unpaired(only, narrowed))
    left = _unpaired(only, narrowed)
    specs = {(at := x.locations[index]).spec.folder: at.spec for x in left for index in left[x]}
    specs = {name: spec for name, spec in specs.items() if not new.by_folder[name].prepares}
    unpaired.new = {spec.family for spec in specs.values()}
    if specs:
        compared = {x.now.locations[index].spec.folder for x in narrowed for index in x.new}
        unpaired.uncompared = specs.keys() - compared
    return narrowed
