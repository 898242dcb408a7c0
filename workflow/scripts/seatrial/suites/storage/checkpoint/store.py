"""The folder of a model's checkpoints: which files in it are ours, and how they are replaced."""

import hashlib
import os
import re
import secrets
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from seatrial.core import in_use
from seatrial.core.authorship import writer_name
from seatrial.core.errors import SeatrialError
from seatrial.core.files import make_folder
from seatrial.core.system import shared_names
from seatrial.core.system.free_space import check_free_space
from seatrial.suites.storage.formats.torchsave import LABEL_BYTES, START
from seatrial.suites.storage.params import existing_folder
from seatrial.suites.storage.specs import CheckpointLocation

_THREADS = 16  # On a network file system, each open or removal is a round trip.
_OWNER_BYTES = 6
_STEP = re.compile(r"global_epoch\d+_step\d+")


def step_folder(epoch: int, step: int) -> str:
    return f"global_epoch{epoch}_step{step}"


def _owner(writer: str) -> bytes:
    return hashlib.sha256(os.fsencode(writer)).digest()[:_OWNER_BYTES]


def new_label(campaign_dir: Path) -> bytes:
    """Bytes at the start of each file of a run. They identify the campaign, and seed the data."""
    return _owner(writer_name(campaign_dir)) + secrets.token_bytes(LABEL_BYTES - _OWNER_BYTES)


@dataclass(frozen=True)
class Stored:
    path: Path
    size_bytes: int
    label: bytes | None  # None: it is not ours

    def is_of(self, writer: str) -> bool:
        return self.label is not None and _owner(writer).startswith(self.label[:_OWNER_BYTES])


def identify(path: Path) -> Stored:
    if path.is_symlink() or path.is_dir():
        return Stored(path, 0, None)
    with path.open("rb", buffering=0) as file:
        # No readahead: pages still on their way in would escape an eviction.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        head = file.read(len(START) + LABEL_BYTES)
        label = head[len(START) :] if head.startswith(START) else None
        return Stored(path, os.fstat(file.fileno()).st_size, label)


def survey(root: Path) -> list[Stored]:
    """The files in the step folders. A copy in a folder of any other name is the user's."""
    steps = (x for x in shared_names.listing(root) if _STEP.fullmatch(x.name))
    paths = [x for step in steps for x in shared_names.listing(step) if x.match("*_states*.pt")]
    with ThreadPoolExecutor(_THREADS) as pool:
        found = list(pool.map(identify, paths))
    # A rank can die just after it creates a file, so an empty file among ours is ours too.
    labels = {file.path.parent: file.label for file in found if file.label is not None}
    return [replace(x, label=labels.get(x.path.parent)) if _is_empty(x) else x for x in found]


def _is_empty(file: Stored) -> bool:
    return not (file.size_bytes or file.path.is_symlink() or file.path.is_dir())


def remove(files: Iterable[Stored]) -> None:
    paths = [file.path for file in files]
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(Path.unlink, paths))
    for folder in {path.parent for path in paths}:
        with suppress(OSError):  # It holds something that is not ours.
            folder.rmdir()


def prepare_folders(
    place: CheckpointLocation,
    folders: Collection[str],
    files: int,
    size_bytes: int,
    campaign_dir: Path,
) -> None:
    """Replace the last run's checkpoints with empty folders, or raise before any change."""
    existing_folder("checkpoint", place.folder)
    in_use.require_unused(place.root, campaign_dir, "replace the checkpoints in")
    stored = survey(place.root)
    if foreign := [x.path for x in stored if x.label is None and x.path.parent.name in folders]:
        raise SeatrialError(
            f"Seatrial did not write {foreign[0]}, and would write a checkpoint in its folder. "
            "Nothing was changed. Choose another checkpoint folder."
        )
    ours = [file for file in stored if file.label is not None]
    check_free_space(place.root, files, size_bytes, (len(ours), sum(x.size_bytes for x in ours)))
    if ours:
        print(f"removing {len(ours):,} files of the last run from {place.root}", flush=True)
    remove(ours)
    for name in folders:
        make_folder(place.root / name)
