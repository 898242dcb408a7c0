"""A campaign's datasets and checkpoints: how much is still to be written, and their removal."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from seatrial.core import in_use, owned
from seatrial.core.attempts import read_attempts
from seatrial.core.authorship import Author, Place, writer_name
from seatrial.core.execution.running import RUNNING
from seatrial.core.execution.steps import STEPS
from seatrial.core.plan import RESULT, SPEC, Case, Cost
from seatrial.core.result import Result
from seatrial.core.spec import Spec
from seatrial.core.suite import planned_data
from seatrial.suites.storage.checkpoint import store
from seatrial.suites.storage.dataset import removal
from seatrial.suites.storage.dataset.datasize import files_requested
from seatrial.suites.storage.dataset.layout import MARKER, DatasetLocation, Found, Marker, find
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


class _Request(NamedTuple):
    place: DatasetLocation
    files: int
    may_have_written: bool  # Otherwise the campaign only found this dataset.


def _clean_datasets(folder: Path, campaign: str, dry_run: bool) -> Iterator[str]:
    cases = _cases(folder, DATAGEN.name)
    author = Author(folder, campaign, cases, DATAGEN.output, _has_written)
    requests = list(_requests(author))
    named = [Path(request.place.folder) for request in requests]
    places = author.places(named)
    datasets: dict[Path, tuple[Found, Place, list[_Request]]] = {}
    for request, path in zip(requests, named, strict=True):
        for place in (places[x] for x in author.places([path]) if x in places and x.is_dir()):
            found = find(request.place.model_copy(update={"folder": str(place.path)}))
            if found.layout:  # Its marker comes before its first file.
                datasets.setdefault(found.root, (found, place, []))[2].append(request)
    yield from (f"{x} does not exist on this machine." for x in places if not x.is_dir())
    for root, (found, place, own_requests) in datasets.items():
        if not (marker := found.marker):
            yield f"Left {root}: Seatrial did not write it."
        elif not _is_own(root, marker, place, own_requests):
            by = owned.by(marker.writer)
            if marker.writer == writer_name(folder):
                by = ", or one whose results here were deleted. To remove it, delete that folder"
            yield f"Left {root}: another campaign wrote or enlarged it{by}."
        else:
            yield _remove_dataset(root, marker, folder, dry_run)


def _is_own(root: Path, marker: Marker, place: Place, requests: list[_Request]) -> bool:
    if not any(request.may_have_written for request in requests):
        return False
    # After an enlargement that it gave up, the campaign knows only of an earlier layout.
    layouts = marker.layouts if marker.writer else [marker.layout]
    if min(layout.total for layout in layouts) > max(request.files for request in requests):
        return False
    folders = (root / name for layout in marker.layouts for name in layout.folders())
    return place.is_own((marker.writer or marker.campaign).__eq__, root / MARKER, folders)


def _remove_dataset(root: Path, marker: Marker, folder: Path, dry_run: bool) -> str:
    # Marked meanwhile, so that no other campaign writes the removed files again.
    with nullcontext() if dry_run else in_use.using(root, folder):
        if user := in_use.other_user(root, folder, between_jobs=True):
            return f"Left {root}: {user}"
        if dry_run:
            return f"Would remove up to {marker.layout.total:,} files from {root}"
        return f"Removed {removal.remove(root, marker):,} files from {root}"


def _has_written(manifest: Result) -> bool:
    """A repair does not count, but the first release's manifests do not tell it apart."""
    return bool(manifest.details.get("created_or_enlarged", manifest.details.get("files_written")))


def _requests(author: Author) -> Iterator[_Request]:
    """Each dataset with its number of files, from a manifest or from an interrupted datagen."""
    for case, manifests in author.outputs.items():
        attempts, is_running = read_attempts(case), (case / RUNNING).exists()
        # An attempt without a manifest was interrupted, or its manifest has been deleted.
        kept = {manifest.provenance.started for manifest in manifests}
        is_unknown = is_running or any(attempt.started not in kept for attempt in attempts)
        for manifest in manifests:
            place = manifest.spec.settings_as(DatasetRequest).place
            files = manifest.details["layout"]["total"]
            yield _Request(place, files, is_unknown or _has_written(manifest))
        if attempts or is_running:
            request = Spec.load(case / SPEC).settings_as(DatasetRequest)
            with suppress(FileNotFoundError):
                yield _Request(request.place, files_requested(request, author.folder), is_unknown)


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
