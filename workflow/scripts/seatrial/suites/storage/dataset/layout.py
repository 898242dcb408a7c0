"""Where a dataset's files are: DLIO's layout, and whose dataset a folder holds."""

import itertools
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer

from seatrial.core.document import Document, Record, digest
from seatrial.core.errors import SeatrialError
from seatrial.core.system import shared_names
from seatrial.suites.storage.params import existing_folder
from seatrial.suites.storage.training.parameters import PREFIX, Format, Workload

MARKER = "seatrial-dataset.json"
PARTIAL = ".seatrial-partial"  # where the first release kept the files that it was writing
_NAME = re.compile(r"(?P<prefix>.+)_\d+_of_(?P<total>[1-9]\d*)\.(?P<format>\w+)")
_NAMES_TO_READ = 1000  # in another program's dataset, which may have 10^8 files


class Shape(Record):
    """The parameters that decide the contents and names of a dataset's files."""

    model: str
    format: Format
    samples_per_file: int
    sample_bytes: float
    sample_stdev_bytes: float
    subfolders: int | None
    prefix: str | None = None  # None: that of the dataset that is there, or else `PREFIX`

    @model_serializer(mode="wrap")
    def _without_no_prefix(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A shape from before that field keeps its digest, which seeds its files' bytes."""
        content: dict[str, Any] = serialize(self)
        if not self.prefix:
            content.pop("prefix", None)
        return content

    @classmethod
    def of(cls, model: str, workload: Workload) -> "Shape":
        return cls.model_validate(dict(workload) | {"model": model})

    @property
    def nominal_file_bytes(self) -> float:
        return self.samples_per_file * self.sample_bytes

    @property
    def side(self) -> int:
        """The side, in pixels, of the square image that DLIO makes of a sample of mean size."""
        return int(math.sqrt(self.sample_bytes))

    @property
    def digest(self) -> str:
        return digest(self.model_dump())[:6]

    def accepts(self, subfolders: int) -> bool:
        """A shape that gives no number of subfolders accepts any."""
        return self.subfolders is None or max(self.subfolders, 1) == max(subfolders, 1)


class Layout(Record):
    """A file's name follows from its number, so that no rank ever lists the dataset."""

    total: int
    subfolders: int
    format: str
    prefix: str = PREFIX

    def name(self, index: int) -> str:
        """The path of a file under `train/`."""
        name = f"{self.prefix}_{index:0{len(str(self.total))}}_of_{self.total}.{self.format}"
        return f"{self._subfolder(index)}/{name}" if self.subfolders > 1 else name

    @property
    def subfolder_names(self) -> list[str]:
        return list(map(self._subfolder, range(self.subfolders if self.subfolders > 1 else 0)))

    def folders(self) -> list[str]:
        """The folders under the root, each after its parent."""
        return ["train", "valid", "test", *(f"train/{name}" for name in self.subfolder_names)]

    def _subfolder(self, index: int) -> str:
        return f"{index % self.subfolders:0{len(str(self.subfolders))}}"


class Marker(Document):
    """A file beside `train/` that marks a dataset as ours. One without it is never changed."""

    shape: Shape
    layout: Layout
    campaign: str  # the one that created or last enlarged the dataset, and so may remove it
    writer: str = ""  # that campaign's results folder, which the first release did not record
    earlier: tuple[Layout, ...] = ()  # names that files may still have while the dataset grows

    @property
    def layouts(self) -> tuple[Layout, ...]:
        return (self.layout, *self.earlier)

    def serves(self, shape: Shape) -> bool:
        names = {"subfolders": shape.subfolders, "prefix": shape.prefix}
        is_named = shape.prefix in (None, self.layout.prefix)
        alike = self.shape.model_copy(update=names) == shape
        return alike and is_named and shape.accepts(self.layout.subfolders)


class DatasetLocation(Record):
    """The dataset that a case needs: its shape, and where to look for it."""

    shape: Shape
    folder: str
    is_root: bool  # whether the user named the dataset's own folder, not the data folder

    @property
    def default_root(self) -> Path:
        folder, model = Path(self.folder), self.shape.model
        return folder if self.is_root or folder.name == model else folder / model


@dataclass(frozen=True)
class Dataset:
    root: Path
    layout: Layout

    def path(self, index: int) -> str:
        return f"{self.root}/train/{self.layout.name(index)}"

    def refresh_folders(self) -> None:
        """Another host may have just made them. One rank of each host has to call this."""
        shared_names.refresh(self.root / "train", *self.layout.subfolder_names)


def partial_path(path: str) -> str:
    """Where a file is written. In its own folder it gets that folder's striping, and Lustre
    renames it without the lock that it takes for a move between folders."""
    folder, _, name = path.rpartition("/")
    return f"{folder}/.{name}.partial"


@dataclass(frozen=True)
class Found:
    root: Path
    layout: Layout | None = None  # None: there is no dataset yet
    marker: Marker | None = None  # None with a layout: another program wrote the dataset


def find(place: DatasetLocation) -> Found:
    folder, shape = existing_folder("data", place.folder), place.shape
    default = place.default_root
    # A dataset is never replaced. One of another shape goes beside it.
    beside = folder / f"{shape.model}-{shape.digest}"
    for root in (beside, default):
        if (marker := read_marker(root)) and marker.serves(shape):
            return Found(root, marker.layout, marker)
    if not marker:
        return Found(default, _discover(default, shape))
    if place.is_root:
        raise SeatrialError(
            f"{default} holds a dataset of another shape; see {default / MARKER}. "
            "Set dataset.data_folder to another folder."
        )
    return Found(beside, _discover(beside, shape))


def read_marker(root: Path) -> Marker | None:
    shared_names.refresh(root, MARKER, "train")
    return Marker.load(root / MARKER) if (root / MARKER).exists() else None


def _discover(root: Path, shape: Shape) -> Layout | None:
    """The layout of a dataset that DLIO wrote, from a few of its names."""
    train = root / "train"
    entries = list(itertools.islice(_entries(train), _NAMES_TO_READ)) if train.exists() else []
    if not entries:
        return None
    subfolders = 0
    if any(entry.is_dir() and entry.name.isdigit() for entry in entries):
        names = [entry.name for entry in _entries(train) if entry.name.isdigit()]
        subfolders = len(names)
        entries = list(itertools.islice(_entries(train / min(names)), _NAMES_TO_READ))
    matches = (match for entry in entries if (match := _NAME.fullmatch(entry.name)))
    layouts = {
        Layout(total=int(m["total"]), subfolders=subfolders, format=m["format"], prefix=m["prefix"])
        for m in matches
        if m["format"] == shape.format and shape.prefix in (None, m["prefix"])
    }
    advice = "Nothing there was changed. Set dataset.data_folder to another folder."
    if not layouts:
        named = f" with the prefix {shape.prefix}" if shape.prefix else ""
        raise SeatrialError(
            f"{train} holds files that Seatrial did not write, and no DLIO dataset in "
            f"{shape.format} format{named}. {advice}"
        )
    if not shape.accepts(subfolders):
        raise SeatrialError(
            f"{train} has {subfolders} subfolders, and dataset.num_subfolders_train is "
            f"{shape.subfolders}. {advice}"
        )
    # DLIO leaves the old files in place when it generates another count. Take the largest set
    # that was written to its end.
    return max(layouts, key=lambda x: ((train / x.name(x.total - 1)).exists(), x.total, x.prefix))


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        yield from entries
