"""Storage cases that are alike but for a few settings: sweeps, and A/B tests."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.case_settings import (
    CHECKPOINT_DIR,
    DATA_DIR,
    FILE_SYSTEM,
    Point,
    differences,
    points,
)
from seatrial.analysis.conditions import setting_in_words
from seatrial.analysis.storage_readings import METRICS, Reading, reading
from seatrial.core.config.units import counted
from seatrial.core.groups import grouped

Values = dict[str, Any]  # of the swept settings, by their keys


@dataclass(frozen=True)
class Sweep:
    values: dict[Point, Values]  # in the order of the plan
    differences: str = ""  # from other sweeps of the same work and keys

    @property
    def first(self) -> Point:
        return next(iter(self.values))

    @property
    def benchmark(self) -> str:
        return self.first.first.spec.benchmark

    @property
    def metrics(self) -> dict[str, str]:
        """Without a phase that no checkpointing case has."""
        lacking = {
            f"{phase}_rate"
            for phase in ("write", "read")
            if all(x.settings.get(f"{phase}s") == 0 for x in self.values)
        }
        titles = METRICS[self.benchmark].items()
        in_order = titles if self.benchmark == "training" else reversed(titles)
        return {metric: title for metric, title in in_order if metric not in lacking}

    @property
    def main_metric(self) -> str:
        return next(x for x in reversed(METRICS[self.benchmark]) if x in self.metrics)

    @cached_property
    def keys(self) -> list[str]:
        """The one for the x axis comes first: a number if there is one, with the most values."""
        keys = [key for key in self.values[self.first] if self.choices(key)[1:]]
        return sorted(keys, key=lambda key: (not self.is_numeric(key), -len(self.choices(key))))

    def choices(self, key: str) -> list[Any]:
        found = list(dict.fromkeys(x[key] for x in self.values.values()))
        return sorted(found) if all(map(_is_number, found)) else found

    def is_numeric(self, key: str) -> bool:
        return all(map(_is_number, self.choices(key)))

    @property
    def rows(self) -> list[Point]:
        """Each line of the plot in turn, along its x axis."""
        order = [(key, self.choices(key)) for key in reversed(self.keys)]
        return sorted(self.values, key=lambda x: [own.index(self.values[x][k]) for k, own in order])

    def words(self, point: Point, key: str) -> str:
        return setting_in_words(key, self.values[point][key])

    def place(self, point: Point, keys: list[str] | None = None) -> str:
        """As `read_threads=8, data_dir=/lustre`."""
        chosen = self.keys if keys is None else keys
        return ", ".join(f"{short(key)}={self.words(point, key)}" for key in chosen)

    @property
    def work(self) -> str:
        return work_of(list(self.values))

    @property
    def ranked(self) -> list[tuple[Point, Reading]]:
        """The measured ones, with the best first."""
        found = [(x, own) for x in self.rows if (own := reading(x, self.main_metric))]
        return sorted(found, key=lambda x: -x[1].value)


def short(key: str) -> str:
    return key.rpartition(".")[2]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def work_of(alike: list[Point]) -> str:
    """What they all have in common, as `resnet50 on 16 × h100`."""

    def shared(key: str) -> Any:
        values = {x.settings.get(key) for x in alike}
        return values.pop() if len(values) == 1 else None

    benchmark, work = alike[0].first.spec.benchmark, shared("model") or "Several models"
    if benchmark == "checkpointing":
        work += " checkpoints" + (
            f" of {counted(ranks, 'rank')}" if (ranks := shared("ranks")) else ""
        )
    elif accelerator := shared("accelerator"):
        count = shared("accelerators")
        work += f" on {count:,} × {accelerator}" if count else f" on {accelerator}"
    elif count := shared("accelerators"):
        work += f" on {counted(count, 'accelerator')}"
    work = f"{work} (search)" if benchmark == "search" else work
    names = {x.variant.entry if x.variant else "" for x in alike}
    return f"{name}: {work}" if len(names) == 1 and (name := names.pop()) else str(work)


def storage_points(results: CampaignResults) -> list[Point]:
    return [x for x in points(results) if x.is_storage and x.first.spec.benchmark in METRICS]


def sweeps(results: CampaignResults) -> list[Sweep]:
    """Those of entries with lists, and then those that separate entries make up."""
    listed: dict[tuple[str, str], dict[Point, Values]] = {}
    every = storage_points(results)
    for point in every:
        for entry, keys in point.variant.sweeps.items() if point.variant else ():
            settings = point.variant.settings if point.variant else {}
            own = listed.setdefault((entry, point.first.spec.benchmark), {})
            own[point] = {key: settings.get(key) for key in keys}
    found = [sweep for values in listed.values() if (sweep := Sweep(values)).keys]
    swept = {point for sweep in found for point in sweep.values}
    rest = (x for x in every if x not in swept)
    for alike in grouped(
        rest, lambda x: (x.first.spec.benchmark, x.settings.get("model"))
    ).values():
        found += _of_separate_entries(alike)
    for alike_sweeps in grouped(enumerate(found), lambda x: (x[1].work, *x[1].keys)).values():
        words = told_apart([list(x.values) for _, x in alike_sweeps])
        for (index, sweep), own_words in zip(alike_sweeps, words, strict=True):
            found[index] = replace(sweep, differences=own_words)
    return found


def work_settings(point: Point) -> Values:
    """Without those that only follow from its data folder, or say how often it ran."""
    own, left_out = point.settings, {FILE_SYSTEM, "runs"}
    if own.get(CHECKPOINT_DIR) == own.get(DATA_DIR):
        left_out.add(CHECKPOINT_DIR)
    return {key: x for key, x in sorted(own.items()) if key not in left_out and x is not None}


def told_apart(groups: list[list[Point]]) -> list[str]:
    """For each group, the settings that all of it has, and not all the other groups."""
    every = [[work_settings(x) for x in group] for group in groups]
    keys = dict.fromkeys(key for group in every for own in group for key in own)
    fixed = [k for k in keys if all(len({str(x.get(k)) for x in own}) == 1 for own in every)]
    varied = [key for key in fixed if len({str(own[0].get(key)) for own in every}) > 1]
    return [
        ", ".join(f"{short(key)}={setting_in_words(key, own[0].get(key))}" for key in varied)
        for own in every
    ]


def _of_separate_entries(alike: list[Point]) -> Iterator[Sweep]:
    """Cases that differ only in one setting."""
    lines: dict[str, list[list[Point]]] = {}
    for one, other in combinations(alike, 2):
        changed = [x.key for x in differences(one, other) if not x.follows]
        if len(changed) == 1 and changed[0] not in ("reads", "writes"):
            own = lines.setdefault(changed[0], [])
            if line := next((x for x in own if one in x), None):
                line += [] if other in line else [other]
            else:
                own.append([one, other])
    for key, own in lines.items():
        for line in own:
            by_value = {str(x.settings.get(key)): x for x in line}
            if len(by_value) == len(line):
                yield Sweep({x: {key: x.settings.get(key)} for x in line})
