"""The `settings` of each storage benchmark's spec. Field names are stored, and cannot change."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import SerializerFunctionWrapHandler, model_serializer

from seatrial.core.document import Record
from seatrial.suites.storage.checkpoint.models import Checkpoints
from seatrial.suites.storage.dataset.layout import DatasetLocation, Shape
from seatrial.suites.storage.params import Params
from seatrial.suites.storage.settings import DEFAULT_DATA_DIR, Rules
from seatrial.suites.storage.training.entry import Cache
from seatrial.suites.storage.training.sizing import files_by_rules
from seatrial.suites.storage.training.workloads import Workload


class CheckpointLocation(Record):
    folder: str  # must exist already, so that a file system that is not mounted is noticed
    below: str  # the path under `folder`, which is created

    @classmethod
    def of(cls, model: str, params: Params, checkpoint_dir: str | None, data_dir: str) -> Self:
        if params.checkpoint_folder:
            return cls(folder=params.checkpoint_folder, below="")
        if checkpoint_dir:
            params.within_root(checkpoint_dir)
            return cls(folder=checkpoint_dir, below=model)
        return cls(folder=data_dir, below=f"checkpoints/{model}")

    @property
    def root(self) -> Path:
        return Path(self.folder, self.below)


class _Ruled(Record):
    rules: Rules | None = None  # None: the campaign names no version

    @model_serializer(mode="wrap")
    def _without_newer_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A spec from before these keys keeps its bytes, and so its digest."""
        content: dict[str, Any] = serialize(self)
        return {k: x for k, x in content.items() if x or k not in ("rules", "accelerator")}


class TrainingRun(_Ruled):
    model: str
    accelerator: str
    workload: Workload
    data_dir: str | None  # None when the workload names its own folder
    host_memory_bytes: int | None  # only where it decides the number of files
    cache: Cache
    checkpoints: CheckpointLocation | None = None  # None: it writes none
    container: str | None = None
    warm_up: bool = False

    @property
    def place(self) -> DatasetLocation:
        return DatasetLocation(
            shape=Shape.of(self.model, self.workload),
            folder=self.workload.folder or self.data_dir or DEFAULT_DATA_DIR,
            is_root=self.workload.folder is not None,
        )

    def files_for(self, accelerators: int, memories_bytes: Iterable[int]) -> int:
        """The workload's number of files or, if it has none, what the rules ask of these hosts."""
        total_bytes = sum(self.host_memory_bytes or memory for memory in memories_bytes)
        asked = (self.place.shape, accelerators, self.workload.batch_size, total_bytes)
        return self.workload.files or files_by_rules(*asked)

    def changed(self, **fields: object) -> Self:
        """A copy with these values in its workload."""
        return self.model_copy(update={"workload": self.workload.model_copy(update=fields)})


class Demand(Record):
    """What one run asks of a dataset."""

    accelerators: int
    nodes: int
    batch_size: int
    files: int | None  # None: as many as the rules require


class DatasetRequest(Record):
    """The settings of both datasize and datagen, so that a change reruns both."""

    place: DatasetLocation
    demands: tuple[Demand, ...] = ()
    host_memory_bytes: int | None = None
    datasize: str | None = None  # the folder of the datasize step
    files: int | None = None  # given directly, where there is no datasize step
    flat: bool = False  # whether a new dataset gets no subfolders unless its shape names some


class SearchRequest(Record):
    run: TrainingRun  # its number of files is None unless the user gave one
    most: int | None  # the entry's max_accelerators
    slots: dict[str, int]
    datagen: str  # the folder of the step that generates the first probe's dataset
    datagen_ranks: int


class CheckpointRun(_Ruled):
    model: str
    workload: Checkpoints
    writes: int
    reads: int
    place: CheckpointLocation
    container: str | None = None
    accelerator: str | None = None


class RunSet(Record):
    warm_up: str | None  # the folder of its case
    runs: tuple[str, ...]  # the folders of their cases
