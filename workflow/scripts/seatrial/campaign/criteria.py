"""Find the slips in a campaign's criteria as it is planned, and not after days of measuring."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from seatrial.campaign.settings import Campaign
from seatrial.campaign.suites import suite_named
from seatrial.core.config.acceptance import Criterion
from seatrial.core.config.settings import nearest
from seatrial.core.config.slips import slip
from seatrial.core.document import Document
from seatrial.core.errors import SeatrialError, concerning
from seatrial.core.groups import grouped
from seatrial.core.metrics import Metric, is_glob, matching
from seatrial.core.plan import PLAN, Case
from seatrial.core.spec import Scale, Spec
from seatrial.core.variant import ENTRY, Variant, is_called
from seatrial.suites.storage.entries import FOLDER_KEYS

_MOST_VALUES = 10


@dataclass(frozen=True)
class _Family:
    """Cases that differ only in their nodes, and so give the same metrics."""

    specs: list[Spec]
    runs: list[Spec]  # for a set, its runs; otherwise the first of the specs
    variant: Variant | None

    @property
    def run(self) -> Spec:
        return self.runs[-1]

    def is_called(self, pattern: str) -> bool:
        return any(is_called(pattern, spec.case, self.variant) for spec in self.specs)

    @property
    def spec(self) -> Spec:
        return self.specs[0]

    @property
    def known_as(self) -> tuple[str, str]:
        """What a criterion's `benchmark` may call it."""
        return self.run.benchmark, self.run.suite

    @cached_property
    def metrics(self) -> list[Metric] | None:
        """None if its suite does not declare them. A set has only those that its runs have."""
        if not (declare := suite_named(self.spec.suite).metrics):
            return None
        of_run = {metric.name for run in self.runs for metric in declare(run)}
        return [metric for metric in declare(self.spec) if metric.name in of_run]


class _Plan(Document):
    """The part of another campaign's plan that is needed here. All of it is slow to load."""

    scale: Scale


def check_criteria(campaign: Campaign, cases: Sequence[Case]) -> None:
    if not campaign.accept:
        return
    families = _families(cases)
    for number, criterion in enumerate(campaign.accept):
        with concerning(f"accept[{number}]"):
            _check_nodes(criterion, campaign, cases)
            if criterion.earlier_campaign:
                _check_earlier(Path(criterion.earlier_campaign), campaign)
            if criterion.benchmark or criterion.case or criterion.metric:
                chosen = _in_group(criterion, campaign, _chosen(criterion, families))
                _check_where(criterion, chosen)
                # The search compares nodes with the fleet, but gives no metric.
                has_search = any("nccl-search" in family.known_as for family in chosen)
                if criterion.metric or not (criterion.against == "fleet" and has_search):
                    _check_metric(criterion, chosen, families)


def _families(cases: Sequence[Case]) -> list[_Family]:
    specs, families = {case.spec.folder: case.spec for case in cases}, []
    for members in grouped(cases, lambda x: (x.spec.benchmark, x.spec.family_folder)).values():
        first = members[0]
        runs = [specs[x] for x in first.needs if first.spec.is_set] or [first.spec]
        families.append(_Family([case.spec for case in members], runs, first.variant))
    return families


def _check_nodes(criterion: Criterion, campaign: Campaign, cases: Sequence[Case]) -> None:
    groups, group = campaign.cluster.groups, (criterion.group or "").lower()
    if group and group not in groups:
        fix = f"the nearest is '{nearest(group, groups)}'" if groups else "define it there"
        raise SeatrialError(f"cluster.groups has no group '{criterion.group}'; {fix}.")
    if not (criterion.nodes_passing or "").isdigit():
        return
    if group:
        count = len(groups[group].nodes or ())
    else:
        planned = {node for case in cases for node in case.spec.nodes}
        count = len(planned.union(campaign.cluster.exclude or ()))
    if 0 < count < (wanted := int(criterion.nodes_passing or 0)):
        whose = f"the group '{group}'" if group else "the campaign"
        raise SeatrialError(
            f"{wanted:,} nodes cannot pass, as {whose} has {count:,}. Lower nodes_passing, or "
            "write a share such as 99%."
        )


def _check_earlier(given: Path, campaign: Campaign) -> None:
    folder = given.expanduser()
    if folder.resolve() == campaign.folder.resolve():
        raise SeatrialError(
            f"{given} is this campaign's own folder, so each result would be compared with "
            "itself. Name an earlier campaign's, or give this campaign another name."
        )
    if not (folder / PLAN).is_file():
        raise SeatrialError(
            f"{given} holds no {PLAN}. For `against`, write reference, fleet, or the results "
            "folder of an earlier campaign."
        )
    if (scale := _Plan.load(folder / PLAN).scale) != campaign.scale:
        raise SeatrialError(
            f"{given} ran at {scale} scale, and this campaign's is {campaign.scale}, so their "
            "results do not compare. Name a campaign of the same scale."
        )


def _chosen(criterion: Criterion, families: list[_Family]) -> list[_Family]:
    """Those that the criterion's `benchmark` and `case` leave."""
    if name := criterion.benchmark:
        planned = {x for family in families for x in family.known_as}
        if name.lower() not in planned:
            raise SeatrialError(
                f"the campaign runs no benchmark '{name}'; the nearest is "
                f"'{nearest(name.lower(), planned)}'."
            )
        families = [family for family in families if name.lower() in family.known_as]
    if not (glob := (criterion.case or "").lower()):
        return families
    if chosen := [x for x in families if x.is_called(glob)]:
        return chosen
    names = {x for family in families for x in (family.spec.family, family.spec.case)}
    known = [family.variant for family in families if family.variant]
    names |= {name for x in known for name in (x.label, x.entry) if name}
    raise SeatrialError(
        f"no planned case{f' of {name}' if name else ''} matches '{criterion.case}'; the nearest "
        f"is '{nearest(glob, names)}'."
    )


def _check_where(criterion: Criterion, chosen: list[_Family]) -> None:
    """Of the keys that can only be settings. Conditions are not known before the run."""
    left = [x.variant for x in chosen if x.variant and x.variant.settings]
    is_all_storage = all(x.variant for x in chosen)
    for typed, wanted in criterion.where.items():
        keys = {x.key_named(typed) or "" for x in left}
        is_setting = typed.lower() in (ENTRY, *FOLDER_KEYS) or "." in typed
        # A short key may also be a condition, as the batch_size of another suite is.
        is_setting |= is_all_storage and any("." in key for key in keys)
        if not (left and is_setting):
            continue
        values = dict.fromkeys(str(x.value_of(key)) for x in left if (key := x.key_named(typed)))
        if not (having := [x for x in left if x.has(typed, wanted)]):
            known = {key for x in left for key in x.settings}
            hint = f"they have {', '.join(list(values)[:_MOST_VALUES])}"
            if not values:
                hint = f"the nearest setting is '{nearest(typed.lower(), known)}'"
            raise SeatrialError(f"no case that it names has {typed} '{wanted}'; {hint}.")
        left = having


def _in_group(criterion: Criterion, campaign: Campaign, families: list[_Family]) -> list[_Family]:
    """All of them if only SLURM knows the group's nodes."""
    if not (criterion.group and (nodes := campaign.cluster.groups[criterion.group.lower()].nodes)):
        return families
    if chosen := [x for x in families if any(node in nodes for y in x.specs for node in y.nodes)]:
        return chosen
    raise SeatrialError(
        f"no case that it names runs on the group '{criterion.group}'. Name another group, or "
        "check that one's `skip` and cluster.exclude."
    )


def _check_metric(criterion: Criterion, chosen: list[_Family], every: list[_Family]) -> None:
    glob = criterion.metric or "*"
    found = [(x, metric) for x in chosen for metric in matching(x.metrics or (), glob)]
    found.sort(key=lambda pair: "*" in pair[1].name)  # A full name is the likelier to be meant.
    all_declare = all(family.metrics is not None for family in chosen)
    if not found and all_declare:
        raise SeatrialError(_why_unknown(criterion, chosen, every))
    if criterion.against and found and all(metric.is_sensor for _, metric in found):
        raise SeatrialError(f"{glob} is a sensor, which is not compared. Give it a limit.")
    causes = [
        slip(criterion, metric.name if is_glob(glob) else glob, metric.unit, metric.better)
        for _, metric in found
    ]
    if all(causes) and all_declare:
        name = found[0][1].name
        is_far = "*" in name and is_glob(glob) and not fnmatchcase(name.lower(), glob.lower())
        only = f"'{glob}' can match only names such as {name}. " if is_far else ""
        raise SeatrialError(only + causes[0])
    # The criterion suits some of its metrics. It fails only if another is sure to be among them.
    for (family, metric), cause in zip(found, causes, strict=True):
        if cause and metric.must_match(glob) and not (criterion.where or criterion.group):
            raise SeatrialError(
                f"{cause} If {family.run.benchmark}'s {metric.name} is not meant, narrow the "
                "criterion's benchmark, case or metric."
            )


def _why_unknown(criterion: Criterion, chosen: list[_Family], every: list[_Family]) -> str:
    who, name = criterion.case or criterion.benchmark or "the campaign", criterion.metric
    if criterion.group:
        who += f", on the group '{criterion.group}',"
    offered = {metric.name: metric for family in chosen for metric in family.metrics or ()}
    if not (offered and name):
        is_command = any("figures" in family.spec.settings for family in chosen)
        fix = "Give the command `figures` or a `parser`" if is_command else "Name another"
        return f"{who} gives no measurement to judge. {fix}, or remove the criterion."
    text = f"{who} gives no metric '{name}' with these settings; {_nearest(name, offered)}."
    if giver := next((x for x in every if _gives(x.metrics or (), name)), None):
        text += f" The case {giver.spec.family}, of {giver.run.benchmark}, gives it."
    return text


def _gives(metrics: Iterable[Metric], name: str) -> bool:
    """A pattern would overlap with almost any glob, and so is no hint."""
    return any("*" not in metric.name for metric in matching(metrics, name))


def _nearest(name: str, offered: dict[str, Metric]) -> str:
    """Several if the nearest is not always given, since it may be another hardware's name."""
    best = offered[nearest(name.lower(), offered)]
    close = difflib.get_close_matches(best.name, offered) if best.when else [best.name]
    listed = [f"'{x}' ({offered[x].when})" if offered[x].when else f"'{x}'" for x in close]
    return f"the nearest {'are' if listed[1:] else 'is'} {', '.join(listed)}"
