"""The same storage work in several folders, and the file systems under those folders."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.case_settings import CHECKPOINT_DIR, DATA_DIR, FILE_SYSTEM, Point
from seatrial.analysis.conditions import setting_in_words
from seatrial.analysis.storage_readings import METRICS, Reading, noise, ratio, reading
from seatrial.analysis.storage_sweeps import short, storage_points, work_of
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
        every = [(title, self.cells(x)) for x, title in reversed(METRICS[self.benchmark].items())]
        measured = [x for x in every if any(cell.reading for cell in x[1].values())]
        yield from measured or every[:1]

    @property
    def keeping_up(self) -> list[str]:
        """The folders whose read rate is what the accelerators asked for, and so no limit."""
        cells = self.cells("au").items() if self.benchmark == "training" else ()
        return [x for x, cell in cells if cell.reading and cell.reading.value >= _KEEPS_UP_PERCENT]


def _without_the_folder(point: Point) -> dict[str, object]:
    own, left_out = point.settings, {DATA_DIR, FILE_SYSTEM, "runs"}
    if own.get(CHECKPOINT_DIR) == own.get(DATA_DIR):
        left_out.add(CHECKPOINT_DIR)
    return {key: x for key, x in sorted(own.items()) if key not in left_out and x is not None}


def side_by_side(results: CampaignResults) -> list[Work]:
    """Folders come in one order in all, so that each ratio is to the same folder."""
    every = [x for x in storage_points(results) if x.settings.get(DATA_DIR)]
    order = list(dict.fromkeys(x.settings[DATA_DIR] for x in every))
    groups = []
    for alike in grouped(
        every, lambda x: (x.first.spec.benchmark, str(_without_the_folder(x)))
    ).values():
        by_folder = {x.settings[DATA_DIR]: x for x in reversed(alike)}
        if len(by_folder) > 1:
            groups.append({folder: by_folder[folder] for folder in order if folder in by_folder})
    found = []
    for title, namesakes in grouped(groups, lambda x: work_of(list(x.values()))).items():
        settings = [_without_the_folder(next(iter(x.values()))) for x in namesakes]
        keys = dict.fromkeys(key for own in settings for key in own)
        varied = [key for key in keys if len({str(x.get(key)) for x in settings}) > 1]
        for by_folder, own in zip(namesakes, settings, strict=True):
            words = (f"{short(key)}={setting_in_words(key, own.get(key))}" for key in varied)
            found.append(Work(by_folder, title, ", ".join(words)))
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


def common_options(listed: list[Mount]) -> set[str]:
    known = [set(x.file_system.options) for x in listed if x.file_system]
    return set.intersection(*known) if known else set()
