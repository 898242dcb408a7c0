"""The datagen step: check that a dataset is complete, and write only the files that are missing."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from seatrial.core import in_use
from seatrial.core.authorship import writer_name
from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.world import World
from seatrial.core.files import make_folder, naming, write_whole
from seatrial.core.result import Check, Measurement, Outcome
from seatrial.core.system import pagecache, shared_names
from seatrial.core.system.free_space import check_free_space
from seatrial.suites.storage.dataset import contents, foreign, layout, removal
from seatrial.suites.storage.dataset.datasize import files_requested
from seatrial.suites.storage.dataset.layout import MARKER, Dataset, Found, Marker, Shape
from seatrial.suites.storage.dataset.output import WRITE_BYTES, Output
from seatrial.suites.storage.dataset.progress import Progress
from seatrial.suites.storage.formats.noise import Noise
from seatrial.suites.storage.specs import DatasetRequest
from seatrial.suites.storage.training import sizing
from seatrial.suites.storage.training.parameters import PREFIX

_MOST_REFRESHED = 256  # files that were written again


@dataclass(frozen=True)
class _File:
    index: int
    sides: contents.Sides
    size_bytes: int
    present_at: str | None  # under its current name or an earlier one
    whole: bool


def measure(job: Job, world: World) -> Outcome | None:
    request = job.spec.settings_as(DatasetRequest)
    shape = request.place.shape
    files = files_requested(request, job.campaign_dir)
    found: Found = world.broadcast(layout.find(request.place) if world.rank == 0 else None)
    for known in found.marker.layouts if found.marker else ():
        _on_each_host(world, Dataset(found.root, known).refresh_folders)
    if found.layout and not found.marker:
        dataset = Dataset(found.root, found.layout)
        size_bytes, check = foreign.adopt(dataset, shape, files, world)
        return _manifest(dataset, "another program", files, size_bytes, check)
    marker = _marker_for(found, request, files, job.campaign_dir)
    with ExitStack() as held:
        return _generate(found, marker, files, world, job.campaign_dir, held)


def _marker_for(found: Found, request: DatasetRequest, files: int, campaign_dir: Path) -> Marker:
    """A file's name includes the number of files, so a dataset that grows gets a new layout."""
    if found.marker and found.marker.layout.total >= files:
        return found.marker
    wanted = request.place.shape.subfolders
    shape = found.marker.shape if found.marker else request.place.shape
    wanted = shape.subfolders if wanted is None else wanted
    if wanted is None and request.flat:
        wanted = found.layout.subfolders if found.layout else 0
    subfolders = sizing.subfolders_for(files) if wanted is None else wanted
    subfolders = subfolders if subfolders > 1 else 0
    prefix = shape.prefix or PREFIX
    grown = layout.Layout(total=files, subfolders=subfolders, format=shape.format, prefix=prefix)
    earlier = found.marker.layouts if found.marker else ()
    campaign, writer = campaign_dir.name, writer_name(campaign_dir)
    return Marker(shape=shape, layout=grown, campaign=campaign, writer=writer, earlier=earlier)


def _generate(
    found: Found, marker: Marker, files: int, world: World, campaign_dir: Path, held: ExitStack
) -> Outcome | None:
    dataset, shape = Dataset(found.root, marker.layout), marker.shape
    using = in_use.using(
        found.root, campaign_dir, is_writer=marker.writer == writer_name(campaign_dir)
    )
    # A survey of 10^8 files takes long, so first refuse a dataset that clearly cannot fit.
    new_files = files - (found.layout.total if found.layout else 0)
    if world.rank == 0 and new_files > 10_000:
        check_free_space(found.root, new_files, round(new_files * shape.nominal_file_bytes * 0.99))
    world.barrier()

    def survey() -> Iterator[_File]:
        layouts = marker.layouts if found.marker else ()
        return _survey([Dataset(found.root, x) for x in layouts], shape, files, world)

    size_bytes = missing_files = missing_bytes = 0
    repaired = []
    for file in survey():
        if file.present_at and not file.whole and contents.is_whole(shape, file.present_at):
            raise SeatrialError(
                f"{file.present_at} is not the file that Seatrial wrote, and is not truncated, so "
                f"it was left alone. If another program generated this dataset, delete {MARKER}."
            )
        size_bytes += file.size_bytes
        if not file.whole:
            missing_files += 1
            missing_bytes += file.size_bytes
            if missing_files <= _MOST_REFRESHED:
                repaired.append(file.index)
    size_bytes, missing_files, missing_bytes = world.sums(size_bytes, missing_files, missing_bytes)

    elapsed_s = cpu_s = 0.0
    if missing_files or marker.earlier:
        if world.rank == 0:
            print(f"writing {missing_files:,} of {files:,} files to {found.root}", flush=True)
            check_free_space(found.root, missing_files, missing_bytes)
            _prepare(found, marker, campaign_dir)
            held.enter_context(using)
        noise = Noise(marker.shape.digest)
        _on_each_host(world, dataset.refresh_folders)
        start, cpu_start = time.perf_counter(), time.process_time()
        _write(found.root, marker, noise, survey(), Progress(world, missing_files, missing_bytes))
        own_cpu_s = time.process_time() - cpu_start
        world.barrier()
        elapsed_s = time.perf_counter() - start
        cpu_s = sum(world.gather(own_cpu_s))
        if found.marker == marker and missing_files <= _MOST_REFRESHED:
            _refresh_files(dataset, repaired, world)
    elif world.rank == 0:
        held.enter_context(using)
    if world.rank:
        return None
    _tidy(found.root, marker, files)
    print(f"{files:,} files are whole; {missing_files:,} were written now")
    check = Check(
        name="every file is there at its exact size",
        evidence=f"{files - missing_files:,} were found and {missing_files:,} written and synced",
    )
    manifest = _manifest(dataset, "Seatrial", files, size_bytes, check)
    manifest.details.update(files_written=missing_files, bytes_written=missing_bytes, cpu_s=cpu_s)
    manifest.details.update(created_or_enlarged=found.marker != marker)
    if 2 * missing_files < files:  # Its time would be mostly that of checking the other files.
        return manifest
    rate = Measurement(
        metric="write_rate",
        value=missing_bytes / elapsed_s,
        unit="B/s",
        better="higher",
        conditions={"files": missing_files, "size_bytes": missing_bytes, "ranks": world.size},
    )
    return manifest.model_copy(update={"measurements": (rate,)})


def _prepare(found: Found, marker: Marker, campaign_dir: Path) -> None:
    in_use.require_unused(found.root, campaign_dir, "write or rename files in")
    if found.marker != marker:  # Its time may be all that shows which campaign wrote it.
        write_whole(found.root / MARKER, marker.text())
    if found.marker and found.marker.writer != marker.writer:
        in_use.remember(found.root, found.marker.writer)
    for name in marker.layout.folders():
        make_folder(found.root / name)


def _on_each_host(world: World, action: Callable[[], None]) -> None:
    world.barrier()
    if world.local_rank == 0:
        action()
    world.barrier()


def _refresh_files(dataset: Dataset, own: list[int], world: World) -> None:
    """A host that has read a damaged file would go on finding that one, and not its replacement."""
    indices = [index for each in world.allgather(own) for index in each]
    for index in indices[world.local_rank :: world.local_size]:
        shared_names.refresh(dataset.path(index))


def _manifest(dataset: Dataset, writer: str, files: int, size_bytes: int, check: Check) -> Outcome:
    details = {
        "root": str(dataset.root),
        "layout": dataset.layout.model_dump(),
        "written_by": writer,
        "files": files,
        "size_bytes": size_bytes,
    }
    return Outcome(checks=(check,), details=details)


def _survey(datasets: list[Dataset], shape: Shape, files: int, world: World) -> Iterator[_File]:
    """The state of this rank's files, as an iterator: a list of them might not fit in memory."""
    may_be_stale = bool(datasets) and shared_names.may_be_stale(datasets[0].root)
    for index, sides in contents.sides(shape, files, world.rank, world.size):
        size_bytes = contents.file_bytes(shape, sides)
        present_at, whole = None, False
        for path in (x.path(index) for x in datasets if index < x.layout.total):
            if may_be_stale:
                shared_names.look_up_again(path)
            with suppress(FileNotFoundError):
                present_at, whole = path, os.stat(path).st_size == size_bytes
                break
        yield _File(index, sides, size_bytes, present_at, whole)


def _write(
    root: Path, marker: Marker, noise: Noise, files: Iterator[_File], progress: Progress
) -> None:
    dataset = Dataset(root, marker.layout)
    buffer = memoryview(bytearray(WRITE_BYTES))
    for file in files:
        path = dataset.path(file.index)
        if file.present_at and file.present_at != path:
            _move(file.present_at, path)
        for earlier in (Dataset(root, x) for x in marker.earlier if file.index < x.total):
            _remove_remains(earlier.path(file.index), path, file)
        if file.whole:
            continue
        partial = layout.partial_path(path)
        try:
            with naming(path), _create(partial, buffer) as output:
                contents.write(output, marker.shape, file.sides, noise.stream(file.index))
                output.drain()
                # Synced before it is named, so that a name always means a whole file.
                os.fdatasync(output.fileno())
                pagecache.drop(output.fileno())
            os.rename(partial, path)
        except BaseException as error:
            if isinstance(error, OSError):
                error.filename = path
            with suppress(OSError):
                os.unlink(partial)
            raise
        progress.add(file.size_bytes)
    progress.finish()


def _create(path: str, buffer: memoryview) -> Output:
    try:
        return Output(path, "xb", buffer)
    except FileExistsError:  # A killed rank has left it, perhaps on another host.
        shared_names.refresh(path)
        return Output(path, "wb", buffer)


def _move(source: str, path: str) -> None:
    """Lustre takes a global lock to rename a file across folders, and none to link it."""
    if os.path.dirname(source) != os.path.dirname(path):
        with suppress(OSError):  # Not every file system has hard links.
            os.link(source, path)
            os.unlink(source)
            return
    try:
        os.rename(source, path)
    except OSError as error:
        error.filename = path  # Its folder is the one that may be full or read-only.
        raise


def _remove_remains(earlier_path: str, path: str, file: _File) -> None:
    """What an interruption left under an earlier name: a partial file, or a second link."""
    with suppress(FileNotFoundError):
        if not file.whole:
            os.unlink(layout.partial_path(earlier_path))
    with suppress(FileNotFoundError):
        if file.present_at and earlier_path != path and os.path.samefile(earlier_path, path):
            os.unlink(earlier_path)


def _tidy(root: Path, marker: Marker, files: int) -> None:
    emptied: set[str] = set()
    if marker.earlier and files == marker.layout.total:
        earlier = {name for x in marker.earlier for name in x.folders()}
        emptied = earlier - set(marker.layout.folders())
        write_whole(root / MARKER, marker.model_copy(update={"earlier": ()}).text())
    removal.remove_leftovers(root, emptied)
