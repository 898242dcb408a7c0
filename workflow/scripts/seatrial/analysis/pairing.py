"""Set each measurement of a campaign beside the same one of an earlier campaign."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.case_settings import FILE_SYSTEM, Difference
from seatrial.analysis.counterparts import Match, counterparts
from seatrial.analysis.noise import Mask, Values
from seatrial.analysis.series import Location, Matched, Series
from seatrial.core.groups import grouped

# Conditions that describe the system and not the workload. A change in one may be the regression.
_SYSTEM = ("device", "library", "transport", "binding", "threads", "file_system", "cores", "cache")
_OF_STORAGE = (*_SYSTEM, "runs")  # A set's mean is of the same work, however many its runs.


@dataclass
class Unpaired:
    lost: dict[str, set[str]] = field(default_factory=dict)  # nodes, by family of cases
    # Those that are lost only with other settings.
    lost_otherwise: dict[str, set[str]] = field(default_factory=dict)
    unmatched: set[str] = field(default_factory=set)  # families whose settings differ in NEW
    left_out: set[str] = field(default_factory=set)  # nodes that NEW excludes or does not list
    new: set[str] = field(default_factory=set)  # families with measurements that OLD lacks
    uncompared: set[str] = field(default_factory=set)  # their cases of which OLD has none at all
    causes: dict[str, str] = field(default_factory=dict)  # why a family is unmatched, if known
    matches: list[Match] = field(default_factory=list)  # compared, though name or settings differ


@dataclass(frozen=True, eq=False)
class Pair:
    was: Series
    now: Series
    old: list[int]
    new: list[int]
    is_same_part: bool = True  # Otherwise each new part stands beside OLD's median part.
    settings: tuple[Difference, ...] = ()  # in which their cases differ

    @property
    def is_of_other_work(self) -> bool:
        """Whether a setting differs that is part of the case's name or of its conditions."""
        return any(not x.follows for x in self.settings) and identity(self.was) != identity(
            self.now
        )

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
    ignored = _OF_STORAGE if series.suite == "storage" else _SYSTEM
    work = sorted(item for item in series.conditions.items() if item[0] not in ignored)
    return series.suite, series.family, series.metric, series.unit, *work


class _Partners:
    """Finds NEW's measurements for those of OLD."""

    def __init__(self, old: CampaignResults, new: CampaignResults, *, same_work: bool) -> None:
        self.found, self._same_work = counterparts(old, new, same_work=same_work), same_work
        self.of_case = {
            was.spec.folder: (now, match)
            for match in self.found.matches
            for was, now in match.cases
        }
        self._new = new
        self._before, self._today = (
            grouped(x.series, lambda x: identity(x)[:4]) for x in (old, new)
        )
        self._alike = grouped(new.series, identity)

    def case(self, location: Location) -> tuple[CaseRecord | None, Match | None]:
        if (folder := location.spec.folder) in self.found.barred:
            return None, None
        return self.of_case.get(folder) or (self._new.by_folder.get(folder), None)

    def series(self, was: Series, family: str, match: Match | None) -> list[Series]:
        """Where one setting differs, so may the conditions that hold for a whole case."""
        suite, _, *rest = identity(was)
        if self._same_work or not match or len(match.changed) != 1:
            return self._alike.get((suite, family, *rest), [])
        today = self._today.get((suite, family, was.metric, was.unit), [])
        keys = _varied(self._before[identity(was)[:4]]) | _varied(today)
        return [x for x in today if all(x.conditions.get(k) == was.conditions.get(k) for k in keys)]


def _varied(listed: list[Series]) -> set[str]:
    """The conditions that tell one case's values of a metric apart, as a message's size does."""
    keys = {key for series in listed for key in series.conditions if key not in _SYSTEM}
    return {key for key in keys if len({x.conditions.get(key) for x in listed}) > 1}


def _pairs(
    old: CampaignResults, new: CampaignResults, unpaired: Unpaired, *, same_work: bool
) -> list[Pair]:
    partners = _Partners(old, new, same_work=same_work)
    steps, pairs = {case.spec.folder for case in old.cases if case.prepares}, []
    special = partners.of_case.keys() | partners.found.barred
    families = {old.by_folder[folder].spec.family for folder in special}
    used: set[str] = set()
    for was in old.series:
        if was.role != "result" or was.locations[0].spec.folder in steps:
            continue
        if was.family in families:
            own, left = _through_partners(was, partners)
            used |= {was.locations[index].spec.folder for pair in own for index in pair.old}
        else:
            left = {location.key: index for index, location in enumerate(was.locations)}
            own = list(_taken(was, left, partners.series(was, was.family, None)))
        pairs += own
        for index in left.values():
            _note_missing(was.locations[index], partners, new, unpaired)
    unpaired.matches = [
        match
        for match in partners.found.matches
        if any(x.spec.folder in used or (x.result and not y.result) for x, y in match.cases)
    ]
    return pairs


_Keys = dict[tuple[str, str, str], int]  # for a location's key, its index


def _taken(was: Series, left: _Keys, today: list[Series]) -> Iterator[Pair]:
    """Takes each location that it pairs out of `left`."""
    for now in today:
        keys = ((location.key, index) for index, location in enumerate(now.locations))
        if both := [(left.pop(key), index) for key, index in keys if key in left]:
            yield Pair(was, now, [x for x, _ in both], [x for _, x in both])


def _through_partners(was: Series, partners: _Partners) -> tuple[list[Pair], _Keys]:
    """For a family in which a case has a partner of another name or other settings, or none."""
    wanted: dict[tuple[str, str], tuple[Match | None, _Keys]] = {}
    pairs, left = [], {location.key: index for index, location in enumerate(was.locations)}
    for index, location in enumerate(was.locations):
        case, match = partners.case(location)
        if case or location.spec.folder not in partners.found.barred:
            spec = case.spec if case else location.spec
            alike = spec.family, match.signature if match else ""
            _, keys = wanted.setdefault(alike, (match, {}))
            keys[spec.case, location.node, location.part] = index
    for (family, _), (match, keys) in wanted.items():
        for pair in _taken(was, keys, partners.series(was, family, match)):
            pairs.append(replace(pair, settings=tuple(match.differences) if match else ()))
            for index in pair.old:
                left.pop(was.locations[index].key, None)
    return pairs, left


def _note_missing(
    gone: Location, partners: _Partners, new: CampaignResults, unpaired: Unpaired
) -> None:
    was, (case, match) = gone.spec, partners.case(gone)
    if case and not case.prepares and case.spec.nodes == was.nodes:
        if match:
            others = [
                x for x in match.changed if x.key != FILE_SYSTEM and not x.key.startswith("env.")
            ]
            is_lost = not (others and case.result)
        else:
            is_lost = case.spec.settings == was.settings
        if is_lost:
            is_equal = (case.spec.case, case.spec.settings) == (was.case, was.settings)
            is_other = match and match.changed and not is_equal
            lost = unpaired.lost_otherwise if is_other else unpaired.lost
            lost.setdefault(case.spec.family_folder, set()).update(filter(None, [gone.node]))
            return
    if was.folder in partners.found.spare:
        return
    if left_out := set(was.nodes) - new.plan.fingerprints.keys():
        unpaired.left_out |= left_out
        return
    unpaired.unmatched.add(was.family_folder)
    if cause := partners.found.causes.get(was.folder):
        unpaired.causes[was.family_folder] = cause
    elif match and match.changed[1:]:
        listed = "; ".join(map(str, match.changed))
        unpaired.causes[was.family_folder] = f"{len(match.changed)} settings differ: {listed}"


def _pairs_by_type(old: CampaignResults, left: Matched) -> Iterator[Pair]:
    """For the parts of nodes that OLD did not have: its median part of the same device."""
    earlier = grouped(old.series, lambda x: (identity(x), x.conditions.get("device")))
    for now, chosen in left.items():
        alike = earlier.get((identity(now), now.conditions.get("device")), [])
        alike = [x for x in alike if x.locations[0].spec.method == now.locations[0].spec.method]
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
    """With `only`, as for a criterion, a node that OLD lacks stands beside OLD's others.

    A criterion also holds a case only to one that did the same work.
    """
    pairs = _pairs(old, new, unpaired, same_work=only is not None)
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
