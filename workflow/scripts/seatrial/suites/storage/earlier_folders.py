"""The folder that a campaign measured before its one folder became a list."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from seatrial.core.benchmark import Scope
from seatrial.core.errors import SeatrialError
from seatrial.core.moves import moved, working_folders
from seatrial.core.plan import SPEC
from seatrial.core.spec import Spec
from seatrial.suites.storage.entries import FOLDER_KEYS
from seatrial.suites.storage.labels import AT
from seatrial.suites.storage.settings import StorageSettings
from seatrial.suites.storage.specs import CheckpointRun, SearchRequest, TrainingRun
from seatrial.suites.storage.table import CHECKPOINTING, SEARCH, TRAINING


def earlier_folders(settings: StorageSettings, scope: Scope) -> dict[str, str]:
    """By the key of each list. Such a folder's cases keep their names, and so their results."""
    lists = {key: x for key in FOLDER_KEYS if isinstance(x := getattr(settings, key), list)}
    if not (lists and scope.results_folder):
        return {}
    results, counts = Path(scope.results_folder), Counter[tuple[str, str]]()
    starts = [os.getcwd(), *working_folders(results)]
    for path in sorted(results.glob(f"{TRAINING.suite}/*/{SPEC}")):
        with suppress(OSError, SeatrialError):  # Its own case reports a damaged file.
            for key, folder in () if AT in path.parent.name else _folders(Spec.load(path)):
                today = {moved(folder, start, os.getcwd()) for start in starts}
                counts.update((key, x) for x in lists.get(key, ()) if x in today)
    return {key: folder for (key, folder), _ in reversed(counts.most_common())}


def _folders(spec: Spec) -> Iterator[tuple[str, str]]:
    """Those that came from the `storage` section, with their keys."""
    run: TrainingRun | CheckpointRun
    if spec.benchmark == CHECKPOINTING.name:
        run = spec.settings_as(CheckpointRun)
    elif spec.benchmark == TRAINING.name:
        run = spec.settings_as(TrainingRun)
    elif spec.benchmark == SEARCH.name:
        run = spec.settings_as(SearchRequest).run
    else:
        return
    root = run.workload.storage_root
    if isinstance(run, TrainingRun) and run.data_dir and run.data_dir != root:
        yield "data_dir", run.data_dir
    place = run.checkpoints if isinstance(run, TrainingRun) else run.place
    if place and place.below and place.folder != root:
        if place.below == run.model:
            yield "checkpoint_dir", place.folder
        elif isinstance(run, CheckpointRun):
            yield "data_dir", place.folder
