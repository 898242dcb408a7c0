"""A campaign's datasets and checkpoints: how much is still to be written, and their removal."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from seatrial.core import in_use, owned
from seatrial.core.attempts import read_attempts
from seatrial.core.authorship import Author, Place
from seatrial.core.execution.running import RUNNING
from seatrial.core.execution.steps import STEPS
from seatrial.core.plan import RESULT, SPEC, Case, Cost
from seatrial.core.result import Result
from seatrial.core.spec import Spec
from seatrial.core.suite import planned_data
from seatrial.suites.storage.checkpoint import store
from seatrial.suites.storage.dataset import removal
from seatrial.suites.storage.dataset.datasize import files_requested
from seatrial.suites.storage.dataset.layout import MARKER, Found, find
from seatrial.suites.storage.specs import CheckpointLocation, CheckpointRun, DatasetRequest
from seatrial.suites.storage.table import CHECKPOINTING, DATAGEN, TRAINING


def to_write(cases: list[Case]) -> Iterator[tuple[Case, Cost]]:
    """The data that each case has to write, less what is on disk already."""
    checkpoints: dict[Path, tuple[Case, Cost]] = {}
    for case, cost in planned_data(cases):
        if case.spec.benchmark == CHECKPOINTING.name:  # Each run replaces the files of the last.
            root = case.spec.settings_as(CheckpointRun).place.root
            if root not in checkpoints or cost.size_bytes > checkpoints[root][1].size_bytes:
                checkpoints[root] = case, cost
            continue
        location = case.spec.settings_as(DatasetRequest).place
        found = find(location) if Path(location.folder).is_dir() else None
        files = max(cost.files - (found.layout.total if found and found.layout else 0), 0)
        yield case, Cost(seconds=0, files=files, size_bytes=cost.size_bytes * files // cost.files)
    for root, (case, cost) in checkpoints.items():
        sizes = [file.size_bytes for file in store.survey(root) if file.label is not None]
        files, size_bytes = max(cost.files - len(sizes), 0), max(cost.size_bytes - sum(sizes), 0)
        yield case, Cost(seconds=0, files=files, size_bytes=size_bytes)


def clean(folder: Path, campaign: str, dry_run: bool) -> Iterator[str]:
    yield from _clean_datasets(folder, campaign, dry_run)
    yield from _clean_checkpoints(folder, campaign, dry_run)


def _cases(folder: Path, *benchmarks: str) -> tuple[Path, ...]:
    """The storage cases and their steps, even those that are no longer planned."""
    suite = folder / DATAGEN.suite
    specs = sorted([*suite.glob(f"*/{SPEC}"), *suite.glob(f"*/{STEPS}/*/{SPEC}")])
    return tuple(path.parent for path in specs if Spec.load(path).benchmark in benchmarks)


def _clean_datasets(folder: Path, campaign: str, dry_run: bool) -> Iterator[str]:
    cases = _cases(folder, DATAGEN.name)
    author = Author(folder, campaign, cases, DATAGEN.output, _has_written)
    requests = list(_requests(author))
    named = [Path(request.place.folder) for request, _ in requests]
    places = author.places(named)
    datasets: dict[Path, tuple[Found, Place, int]] = {}
    for (request, files), path in zip(requests, named, strict=True):
        for place in (places[x] for x in author.places([path]) if x in places and x.is_dir()):
            found = find(request.place.model_copy(update={"folder": str(place.path)}))
            if found.layout:  # Its marker comes before its first file.
                *_, most = datasets.get(found.root, (0,))
                datasets[found.root] = found, place, max(files, most)
    yield from (f"{x} does not exist on this machine." for x in places if not x.is_dir())
    for root, (found, place, files) in datasets.items():
        if not (marker := found.marker):
            yield f"Left {root}: Seatrial did not write it."
        elif marker.layout.total > files or not place.is_own(
            (marker.writer or marker.campaign).__eq__, root / MARKER
        ):
            yield f"Left {root}: another campaign wrote or enlarged it{owned.by(marker.writer)}."
        elif user := in_use.other_user(root, folder, between_jobs=True):
            yield f"Left {root}: {user}"
        elif dry_run:
            yield f"Would remove up to {marker.layout.total:,} files from {root}"
        else:
            yield f"Removed {removal.remove(root, marker):,} files from {root}"


def _has_written(manifest: Result) -> bool:
    return bool(manifest.details.get("files_written"))


def _requests(author: Author) -> Iterator[tuple[DatasetRequest, int]]:
    """Each dataset with its number of files, from a manifest or from an interrupted datagen."""
    for case, manifests in author.outputs.items():
        for manifest in manifests:
            yield manifest.spec.settings_as(DatasetRequest), manifest.details["layout"]["total"]
        if read_attempts(case) or (case / RUNNING).exists():
            request = Spec.load(case / SPEC).settings_as(DatasetRequest)
            with suppress(FileNotFoundError):
                yield request, files_requested(request, author.folder)


def _clean_checkpoints(folder: Path, campaign: str, dry_run: bool) -> Iterator[str]:
    cases = _cases(folder, CHECKPOINTING.name, TRAINING.name)
    author = Author(folder, campaign, cases, RESULT, _writes_checkpoints)
    named = (x.settings.get("checkpoints") or x.settings.get("place") for x in author.specs)
    locations = {CheckpointLocation.model_validate(x) for x in named if x and "below" in x}
    levels = {root: len(Path(x.below).parts) for x in locations for root in author.places([x.root])}
    for root, place in author.places(x.root for x in locations).items():
        stored = [file for file in store.survey(root) if file.label is not None]
        files = [file for file in stored if place.is_own(file.is_of, file.path)]
        if others := len(stored) - len(files):
            yield f"Left {others:,} checkpoint files in {root}: another campaign wrote them."
        if not files:
            continue
        if user := in_use.other_user(root, folder, between_jobs=True):
            yield f"Left {root}: {user}"
            continue
        if not dry_run:
            store.remove(files)
            if not others:
                in_use.forget(root)
            for made in [root, *root.parents][: levels[root]]:
                with suppress(OSError):  # It holds something else.
                    made.rmdir()
        done = "Would remove" if dry_run else "Removed"
        yield f"{done} {len(files):,} checkpoint files from {root}"


def _writes_checkpoints(result: Result) -> bool:
    return bool(result.spec.settings.get("writes") or result.spec.settings.get("checkpoints"))
