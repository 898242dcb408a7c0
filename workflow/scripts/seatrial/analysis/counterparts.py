"""Which case of a campaign stands beside which case of an earlier one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.case_settings import (
    CHECKPOINT_DIR,
    DATA_DIR,
    FILE_SYSTEM,
    Difference,
    Point,
    differences,
    points,
)
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.groups import grouped

_SIZES = ("accelerators", "ranks", "nodes")
_OTHER_WORK = ("model", "task.model.name", "command")
# A storage case does the same work whatever these are. A change in one may be the regression.
_CIRCUMSTANCES = (
    *(DATA_DIR, CHECKPOINT_DIR, FILE_SYSTEM, "container", "host_memory", "rules"),
    *("max_accelerators", "train.seed"),
)
_MOST_NAMED = 4


@dataclass(frozen=True, eq=False)
class Match:
    old: Point
    new: Point
    differences: list[Difference]

    @cached_property
    def changed(self) -> list[Difference]:
        return [x for x in self.differences if not x.follows]

    @cached_property
    def signature(self) -> str:
        """Equal for all the nodes of a family that changed alike."""
        return str(self.differences)

    @property
    def cases(self) -> Iterator[tuple[CaseRecord, CaseRecord]]:
        """A set's runs stand beside the other set's, in their order."""
        yield self.old.case, self.new.case
        if self.old.case.spec.is_set and self.new.case.spec.is_set:
            yield from zip(self.old.runs, self.new.runs, strict=False)
            if self.old.warm_up and self.new.warm_up:
                yield self.old.warm_up, self.new.warm_up


@dataclass
class Counterparts:
    """Only the exceptions. Any other case stands beside the one of its name."""

    matches: list[Match] = field(default_factory=list)  # under another name, or with other settings
    barred: set[str] = field(default_factory=set)  # the folders of OLD that have no such match
    spare: set[str] = field(default_factory=set)  # of those, the runs for which their set speaks
    causes: dict[str, str] = field(default_factory=dict)  # for some of those, why not


def counterparts(old: CampaignResults, new: CampaignResults, *, same_work: bool) -> Counterparts:
    """With `same_work`, as for a criterion, no case stands beside one that does other work."""
    found = Counterparts()
    left, right = points(old), points(new)
    named = {x.case.spec.folder: x for x in right}
    same = {x: y for x in left if (y := named.get(x.case.spec.folder)) and _is_same(x, y)}
    taken = set(same.values())
    left, right = [x for x in left if x not in same], [x for x in right if x not in taken]
    everyone, free = grouped(left, _kind), grouped(right, _kind)
    has_exact_pairs = {_kind(x) for x in same}
    for kind, olds in everyone.items():
        options = [Match(x, y, differences(x, y)) for x in olds for y in free.get(kind, ())]
        options = [x for x in options if _may_pair(x)]
        exact = _sure(options, lambda x: not x.changed and _is_namesake(x))
        exact += _sure(options, lambda x: not x.changed and _may_be_renamed(x.old))
        if exact or kind in has_exact_pairs:  # Two sweeps of the size that overlap only in part.
            options = [x for x in options if _is_namesake(x) or not _changes(x, _SIZES)]
        found.matches += exact + _sure(options, _is_same_work)
        if not same_work:
            found.matches += _sure(options, _is_namesake)
            found.matches += _sure(options, lambda x: len(x.changed) == 1)
        found.causes |= _causes(options)
    _bar_the_rest(found, left, named)
    return found


def _is_same(old: Point, new: Point) -> bool:
    """Of two with one name. Most cases pass the first test, which is quick."""
    was, now = old.first.spec, new.first.spec
    if (was.method, was.scale) != (now.method, now.scale):
        return False
    if was.suite == BURN_IN:  # Each segment has its own settings, and no rate depends on them.
        return True
    if not old.is_storage and (was.settings, was.env) == (now.settings, now.env):
        return True
    return not differences(old, new)


def _kind(point: Point) -> tuple[object, ...]:
    """A file system is the same whichever nodes are its clients."""
    spec = point.first.spec
    where = () if point.planned.subject == "storage" else (spec.nodes, spec.ranks)
    return spec.suite, spec.benchmark, spec.method, spec.scale, *where


def _is_namesake(match: Match) -> bool:
    return match.old.case.spec.case == match.new.case.spec.case


def _may_be_renamed(point: Point) -> bool:
    """Only if its settings say all about its work, as those of a storage workload do."""
    return point.is_storage and "model" in point.settings


def _changes(match: Match, keys: tuple[str, ...]) -> bool:
    return any(x.key in keys for x in match.changed)


def _may_pair(match: Match) -> bool:
    """A site's commands and the burn-in's segments are known only by their names."""
    spec = match.old.first.spec
    is_known_by_name = spec.suite in ("commands", BURN_IN) or spec.benchmark == "command"
    return _is_namesake(match) or not (is_known_by_name or _changes(match, _OTHER_WORK))


def _is_same_work(match: Match) -> bool:
    """Outside storage, a measurement's own conditions say whether it is."""
    old, new = match.old, match.new
    allowed = list(_CIRCUMSTANCES)
    if old.results.plan.fingerprints.keys() != new.results.plan.fingerprints.keys():
        allowed.append("nodes")  # The cluster has changed, and not the entry.
    others = [x for x in match.changed if x.key not in allowed and not x.key.startswith("env.")]
    return _is_namesake(match) and not (old.is_storage and others)


def _sure(options: list[Match], fits: Callable[[Match], bool]) -> list[Match]:
    """Those that fit, where neither case has another that fits. Their cases leave `options`."""
    fitting = [x for x in options if fits(x)]
    by_old, by_new = grouped(fitting, lambda x: x.old), grouped(fitting, lambda x: x.new)
    sure = [x for x in fitting if len(by_old[x.old]) == len(by_new[x.new]) == 1]
    taken = {point for x in sure for point in (x.old, x.new)}
    options[:] = [x for x in options if x.old not in taken and x.new not in taken]
    return sure


def _causes(options: list[Match]) -> dict[str, str]:
    causes, by_new = {}, grouped((x for x in options if len(x.changed) == 1), lambda x: x.new)
    for old, own in grouped(options, lambda x: x.old).items():
        nearest = min(own, key=lambda x: (len(x.changed), not _is_namesake(x)))
        close, name = [x for x in own if len(x.changed) == 1], nearest.new.case.label
        if close[1:]:
            each = _few([f"{x.new.case.label} ({x.changed[0]})" for x in close])
            cause = f"it is one setting away from each of {each}"
        elif close and (rivals := [x.old for x in by_new[nearest.new] if x.old is not old]):
            others = _few([x.case.label for x in rivals])
            cause = f"{name} is one setting away from it ({close[0].changed[0]}), and from {others}"
        elif nearest.changed:
            count, listed = len(nearest.changed), _few(list(map(str, nearest.changed)))
            cause = f"{name} differs in {count} setting{'s' if count > 1 else ''}: {listed}"
        else:
            continue
        causes[old.case.spec.folder] = cause
    return causes


def _few(texts: list[str]) -> str:
    more = [f"and {len(texts) - _MOST_NAMED} more"] if texts[_MOST_NAMED:] else []
    return "; ".join(texts[:_MOST_NAMED] + more)


def _bar_the_rest(found: Counterparts, left: list[Point], named: dict[str, Point]) -> None:
    """A namesake on other nodes is left to the pairing, which finds the parts that both have."""
    paired = {was.spec.folder for match in found.matches for was, _ in match.cases}
    for old in left:
        folder, was = old.case.spec.folder, old.first.spec
        namesake = named.get(folder)
        if namesake and (now := namesake.first.spec).method != was.method:
            found.causes[folder] = f"the benchmark's method was {was.method}, and is {now.method}"
        elif namesake and _kind(namesake) != _kind(old) and now.benchmark == was.benchmark:
            found.causes.pop(folder, None)
            continue
        own = {x.spec.folder for x in (old.case, *old.runs, old.warm_up) if x} - paired
        found.barred |= own
        if folder in paired or folder in found.causes:
            found.spare |= own - {folder}
