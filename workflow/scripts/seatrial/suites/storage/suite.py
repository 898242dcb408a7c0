"""The suite's declaration, and its section of the campaign file expanded into cases."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TypeVar

from seatrial.core.benchmark import Scope
from seatrial.core.errors import SeatrialError, concerning
from seatrial.core.groups import grouped
from seatrial.core.plan import Case
from seatrial.core.suite import Suite
from seatrial.suites.storage.checkpoint import cases as checkpoint_cases
from seatrial.suites.storage.checkpoint.entry import Checkpointing
from seatrial.suites.storage.data import clean, to_write
from seatrial.suites.storage.declared import metrics_of
from seatrial.suites.storage.earlier_folders import earlier_folders
from seatrial.suites.storage.entries import FOLDER_KEYS, Entry
from seatrial.suites.storage.labels import FOLDER_PARAMS, Point, variants
from seatrial.suites.storage.settings import StorageSettings
from seatrial.suites.storage.table import BENCHMARKS
from seatrial.suites.storage.training import cases as training_cases
from seatrial.suites.storage.training.entry import Training

_Run = TypeVar("_Run", training_cases.PlannedRun, checkpoint_cases.PlannedRun)


def plan(settings: StorageSettings, scope: Scope) -> list[Case]:
    earlier = earlier_folders(settings, scope)
    runs: dict[str, training_cases.PlannedRun] = {}
    checkpoints: dict[str, checkpoint_cases.PlannedRun] = {}
    for position, training in enumerate(settings.training or ()):
        with concerning(key := f"storage.training[{position}]"):
            own = list(_training(settings, training, scope, earlier))
            training_cases.check_roots(own)
            _add(runs, key, training, own)
    for position, entry in enumerate(settings.checkpointing or ()):
        with concerning(key := f"storage.checkpointing[{position}]"):
            _add(checkpoints, key, entry, list(_checkpointing(settings, entry, scope, earlier)))
    # No folder of a list is the usual one by its place, so that the list's order names nothing.
    is_listed = isinstance(settings.data_dir, list)
    usual = earlier.get("data_dir") if is_listed else str(settings.data_folder)
    points = [x.point for x in runs.values()], [x.point for x in checkpoints.values()]
    # Training on one folder and checkpoints on another is no comparison of the two.
    names_folders = any(len({x.settings["data_dir"] for x in own}) > 1 for own in points)
    known = variants([*points[0], *points[1]], names_folders=names_folders)
    return [
        *training_cases.plan(
            settings, list(runs.values()), known, usual, names_folders=names_folders
        ),
        *checkpoint_cases.plan(list(checkpoints.values()), known),
    ]


def _training(
    settings: StorageSettings, entry: Training, scope: Scope, earlier: Mapping[str, str]
) -> Iterator[training_cases.PlannedRun]:
    for one in entry.combinations:
        with _concerning_values(one):
            for folders in settings.folders_of(one, scope.scale, earlier):
                for count in one.accelerators:
                    yield training_cases.planned_run(settings, one, count, scope, folders)


def _checkpointing(
    settings: StorageSettings, entry: Checkpointing, scope: Scope, earlier: Mapping[str, str]
) -> Iterator[checkpoint_cases.PlannedRun]:
    for one in entry.combinations:
        with _concerning_values(one):
            for folders in settings.folders_of(one, scope.scale, earlier):
                yield checkpoint_cases.planned_run(settings, one, scope, folders)


def _concerning_values(entry: Entry) -> AbstractContextManager[None]:
    words = " and ".join(f"{key}={value}" for key, value in entry.listed.items())
    return concerning(f"with {words}") if words else nullcontext()


def _add(planned: dict[str, _Run], key: str, entry: Entry, runs: Sequence[_Run]) -> None:
    """Entries that ask for the same case share it."""
    swept = _swept(entry, [x.point for x in runs])
    for run in runs:
        point, before = run.point, planned.get(run.point.case)
        if before and before.run.model_dump() != run.run.model_dump():
            raise SeatrialError(f"Two cases would both be {point.case}. Give it another name.")
        earlier = before.point if before else point
        settings = dict.fromkeys(swept, "none") | earlier.settings | point.settings
        sweeps = earlier.sweeps | {key: swept}
        planned[point.case] = replace(run, point=replace(point, settings=settings, sweeps=sweeps))


def _swept(entry: Entry, points: list[Point]) -> tuple[str, ...]:
    """A folder counts as `data_dir` or `checkpoint_dir`, whichever key named it."""
    listed = (key for key in entry.listed if key not in (*FOLDER_KEYS, *FOLDER_PARAMS))
    candidates = (*listed, "accelerators", "data_dir")
    keys = [key for key in candidates if len({x.settings.get(key) for x in points}) > 1]
    on_each = grouped(points, lambda x: x.settings["data_dir"]).values()
    if any(len({x.settings.get("checkpoint_dir") for x in own} - {None}) > 1 for own in on_each):
        keys.append("checkpoint_dir")
    return tuple(keys)


SUITE = Suite(
    name="storage",
    description="MLPerf Storage.",
    settings=StorageSettings,
    benchmarks=BENCHMARKS,
    plan=plan,
    shared_storage=True,
    subject="storage",
    to_write=to_write,
    clean=clean,
    report=f"{__package__}.report",
    metrics=metrics_of,
)
