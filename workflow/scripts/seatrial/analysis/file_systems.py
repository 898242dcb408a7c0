"""The same storage work in several folders, and the file systems under those folders."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.case_settings import DATA_DIR, Point
from seatrial.analysis.storage_readings import METRICS, Reading, noise, ratio, reading
from seatrial.analysis.storage_sweeps import storage_points, told_apart, work_of, work_settings
from seatrial.core.groups import grouped
from seatrial.core.system.mounts import FileSystem

_KEEPS_UP_PERCENT = 95


class Mount(NamedTuple):
    folder: str
    file_system: FileSystem | None  # None if it was not recorded
    hosts: tuple[str, ...]
    is_one_of_several: bool  # whether other hosts have another at that folder


class Cell(NamedTuple):
    point: Point
    reading: Reading | None
    ratio: str = ""  # to the first of its row that was measured
    noise: str = ""

    @property
    def au(self) -> Reading | None:
        """It stands beside a training run's read rate."""
        return reading(self.point, "au") if self.point.first.spec.benchmark == "training" else None

    @property
    def keeps_up(self) -> bool:
        """Whether its read rate is what the accelerators asked for, and so no limit of storage."""
        return bool((au := self.au) and au.value >= _KEEPS_UP_PERCENT)


@dataclass(frozen=True)
class Work:
    """One piece of work, in two folders or more."""

    by_folder: dict[str, Point]
    title: str
    differences: str  # from other work of that title

    @property
    def benchmark(self) -> str:
        return next(iter(self.by_folder.values())).first.spec.benchmark

    def cells(self, metric: str) -> dict[str, Cell]:
        found: dict[str, Cell] = {}
        base = None
        for folder, point in self.by_folder.items():
            own = reading(point, metric)
            found[folder] = Cell(point, own)
            if base and own and (share := ratio(base, own)):
                found[folder] = Cell(point, own, share, noise(base, own))
            base = base or own
        return found

    @property
    def rows(self) -> Iterator[tuple[str, dict[str, Cell]]]:
        """Each metric that was measured, by its title. The one that ranks cases comes first."""
        titles = reversed(METRICS[self.benchmark].items())
        every = [(title, self.cells(x)) for x, title in titles if x != "au"]
        measured = [x for x in every if any(cell.reading for cell in x[1].values())]
        yield from measured or every[:1]

    @property
    def has_no_limit(self) -> bool:
        return any(Cell(point, None).keeps_up for point in self.by_folder.values())


def _but_for_its_folder(point: Point) -> tuple[str, str]:
    return point.first.spec.benchmark, str(work_settings(point) | {DATA_DIR: None})


def side_by_side(results: CampaignResults) -> list[Work]:
    """Folders come in one order in all, so that each ratio is to the same folder."""
    every = [x for x in storage_points(results) if x.settings.get(DATA_DIR)]
    order = list(dict.fromkeys(x.settings[DATA_DIR] for x in every))
    groups = []
    for alike in grouped(every, _but_for_its_folder).values():
        by_folder = {x.settings[DATA_DIR]: x for x in reversed(alike)}
        if len(by_folder) > 1:
            groups.append({folder: by_folder[folder] for folder in order if folder in by_folder})
    found = []
    for title, namesakes in grouped(groups, lambda x: work_of(list(x.values()))).items():
        words = told_apart([list(x.values()) for x in namesakes])
        found += [Work(x, title, own) for x, own in zip(namesakes, words, strict=True)]
    return found


def folders_of(works: list[Work]) -> list[str]:
    return list(dict.fromkeys(folder for work in works for folder in work.by_folder))


def mounts(works: list[Work]) -> list[Mount]:
    found = []
    for folder in folders_of(works):
        hosts: dict[FileSystem, dict[str, None]] = {}
        for point in filter(None, (work.by_folder.get(folder) for work in works)):
            for mount, own in (point.file_systems or _in_details(point)).items():
                hosts.setdefault(mount, {}).update(dict.fromkeys(own))
        own_mounts = [Mount(folder, x, tuple(y), len(hosts) > 1) for x, y in hosts.items()]
        found += own_mounts or [Mount(folder, None, (), is_one_of_several=False)]
    return found


def _in_details(point: Point) -> dict[FileSystem, tuple[str, ...]]:
    """The first release recorded only that of a run's first host."""
    with suppress(KeyError):
        facts = point.first.details["file_system"]
        mount = FileSystem.mounted(facts["type"], facts["source"], facts["options"])
        return {mount: point.first.spec.nodes[:1]}
    return {}


def common_options(mount: FileSystem, listed: list[Mount]) -> set[str]:
    """Those that it shares with all others of its type or, if there is none, with all."""
    known = [x.file_system for x in listed if x.file_system]
    alike = [x for x in known if x.type == mount.type]
    return set.intersection(*(set(x.options) for x in (alike if alike[1:] else known)))
