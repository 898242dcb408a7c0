"""The parameters of a training workload, under MLPerf's own names."""

import importlib.util
import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from seatrial.core.config.settings import Bytes, Count, MeanBytes, choice
from seatrial.core.config.units import GIB, MIB, parse_bytes
from seatrial.suites.storage import dlio_keys
from seatrial.suites.storage.formats.jpeg import LONGEST_SIDE
from seatrial.suites.storage.params import LocalFolder, Params, minus_one_is, refusing

SMALLEST_PAGE_BYTES = 4096  # The nodes' own page size is not known while planning.
PREFIX = "img"

FORMATS, _FRAMEWORKS = ["npz", "tfrecord", "jpeg"], ["pytorch", "tensorflow"]
_NOT_WRITTEN = f"Seatrial writes and reads {', '.join(FORMATS)} files"
_OTHER_FORMATS = [
    *("csv", "hdf5", "hdf5_opt", "npy", "png", "parquet", "arrow_ipc", "synthetic"),
    *("indexed_binary", "mmap_indexed_binary"),
]
_OTHER_LOADERS = dict.fromkeys(["dali", "native_dali"], "Seatrial has no DALI reader") | {
    "custom": "Seatrial runs no loader of DLIO's plug-in kind",
    "synthetic": "it reads nothing from storage",
}
Format = Annotated[
    Literal["npz", "tfrecord", "jpeg"],
    choice("format", FORMATS),
    refusing(dict.fromkeys(_OTHER_FORMATS, _NOT_WRITTEN)),
]
Framework = Annotated[
    Literal["pytorch", "tensorflow"], choice("framework", _FRAMEWORKS), refusing(_OTHER_LOADERS)
]


def _as_shuffle(value: Any) -> Any:
    """YAML reads a bare `off` as false."""
    return {"false": "off", "true": "seed", "on": "seed"}.get(str(value).strip().lower(), value)


def _as_transfer(value: Any) -> Any:
    size = parse_bytes(value) if isinstance(value, str) and value.strip() != "0" else value
    if isinstance(size, int | float) and size and size < SMALLEST_PAGE_BYTES:
        raise ValueError(f"expected 0, or at least {SMALLEST_PAGE_BYTES} bytes, not {size}")
    return size


Shuffling = Annotated[
    Literal["off", "seed", "random"],
    choice("shuffle setting", ["off", "seed", "random"]),
    BeforeValidator(_as_shuffle, json_schema_input_type=Literal["off", "seed", "random"] | bool),
]
TransferBytes = Annotated[
    int, Field(ge=0, le=256 * MIB), BeforeValidator(_as_transfer, json_schema_input_type=int | str)
]


class Workload(Params):
    FIXED = dlio_keys.TRAINING
    NEWER = ("prefix", "file_shuffle", "sample_shuffle", "shuffle_size", "reshuffles")

    framework: Framework = Field(description="The framework whose read pattern is followed.")
    format: Format = Field(alias="dataset.format", description="File format.")
    files: Count | None = Field(
        None,
        alias="dataset.num_files_train",
        le=10**10,
        description="Files that a run reads. Left out: what the scale calls for.",
    )
    subfolders: int | None = Field(
        None,
        alias="dataset.num_subfolders_train",
        ge=0,
        le=10**6,
        description="Folders under `train/`. Left out: those of the dataset that is there, "
        "or one for every 10,000 files.",
    )
    samples_per_file: Count = Field(
        alias="dataset.num_samples_per_file", le=10**7, description="Samples in each file."
    )
    sample_bytes: MeanBytes = Field(
        alias="dataset.record_length_bytes", ge=1, le=GIB, description="Mean size of a sample."
    )
    sample_stdev_bytes: MeanBytes = Field(
        alias="dataset.record_length_bytes_stdev",
        ge=0,
        description="Spread of that size between files; at most the mean.",
    )
    folder: LocalFolder | None = Field(
        None,
        alias="dataset.data_folder",
        description="An existing folder that holds, or is to hold, `train/`. "
        "Left out: `<data_dir>/<model>`.",
    )
    prefix: str | None = Field(
        None,
        alias="dataset.file_prefix",
        pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$",
        description="The start of each file's name. Left out: that of the dataset that is there, "
        "or `img`.",
    )
    batch_size: Count = Field(
        alias="reader.batch_size", description="Samples in one step of one accelerator."
    )
    read_threads: int = Field(
        alias="reader.read_threads",
        ge=0,
        le=256,
        description="Readers for each accelerator. With 0, nothing is read during a step.",
    )
    computation_threads: Count = Field(
        alias="reader.computation_threads",
        le=256,
        description="TensorFlow's parsing threads. Each holds a batch, which is read ahead too.",
    )
    loader: Framework | None = Field(
        None,
        alias="reader.data_loader",
        description="`tensorflow` follows that read pattern. `pytorch` reads and decodes through a "
        "real `DataLoader`. Left out: the pattern of `framework`.",
    )
    prefetch_batches: int = Field(
        2, alias="reader.prefetch_size", ge=0, le=1000, description="Batches read ahead."
    )
    transfer_bytes: TransferBytes | None = Field(
        None,
        alias="reader.transfer_size",
        description="Size of one read. Left out: 256 KiB, or up to 16 MiB for direct npz reads. "
        "With 0, TensorFlow's loader reads each record by itself.",
    )
    file_shuffle: Shuffling | None = Field(
        None,
        alias="reader.file_shuffle",
        description="With `off`, files are dealt in order, and a rank has the same in each epoch.",
    )
    sample_shuffle: Shuffling | None = Field(
        None,
        alias="reader.sample_shuffle",
        description="With `off`, PyTorch's loader takes a file's samples one after the other. "
        "Otherwise TensorFlow's fills a shuffle buffer.",
    )
    shuffle_size: Count | None = Field(
        None,
        alias="reader.shuffle_size",
        le=10**9,
        description="Samples in that buffer. Left out: 1,024, or 2 for cosmoflow.",
    )
    direct: bool = Field(False, alias="reader.odirect", description="Read with `O_DIRECT`.")
    epochs: Count = Field(alias="train.epochs", le=1000, description="Passes over the files.")
    step_time_s: float = Field(
        alias="train.computation_time",
        ge=0,
        le=3600,
        description="Seconds that the emulated accelerator takes for a step.",
    )
    step_limit: Annotated[Annotated[Count, Field(ge=2)] | None, minus_one_is(None)] = Field(
        None, alias="train.total_training_steps", description="Most steps in one epoch."
    )
    seed: int | None = Field(
        None, alias="train.seed", ge=0, description="Shuffle seed. Left out: a new one each run."
    )
    reshuffles: bool | None = Field(
        None,
        alias="train.seed_change_epoch",
        description="With `false`, every epoch has the same order.",
    )
    au_floor: float = Field(
        alias="metric.au", ge=0, le=1, description="Least accelerator utilization, as a fraction."
    )
    checkpoints: bool = Field(
        alias="workflow.checkpoint", description="Whether rank 0 writes checkpoints."
    )
    checkpoint_bytes: Bytes = Field(
        499_153_191, alias="model.model_size", le=2**40, description="The size of a checkpoint."
    )
    first_checkpoint: Count = Field(
        5, alias="checkpoint.checkpoint_after_epoch", description="Epochs to the first checkpoint."
    )
    checkpoint_interval: Count = Field(
        2, alias="checkpoint.epochs_between_checkpoints", description="Epochs between checkpoints."
    )

    @property
    def pattern(self) -> Framework:
        return self.loader or self.framework

    @property
    def is_unbuffered(self) -> bool:
        """DLIO gives the transfer size only to tf.data's TFRecord reader, where 0 is no buffer."""
        by_tf_data = self.pattern == "tensorflow" and self.format == "tfrecord" and not self.direct
        return self.transfer_bytes == 0 and by_tf_data

    def why_unavailable(self, node: str) -> str:
        if self.loader == "pytorch" and not importlib.util.find_spec("torch"):
            return f"torch is not installed on {node}, and reader.data_loader=pytorch needs it."
        return ""

    @property
    def floor_percent(self) -> float:
        return round(100 * self.au_floor, 9)

    @property
    def checkpoint_epochs(self) -> range:
        """The epochs that a checkpoint follows, counted from 1."""
        last = self.epochs if self.checkpoints else 0
        return range(self.first_checkpoint, last + 1, self.checkpoint_interval)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.sample_stdev_bytes > self.sample_bytes:
            raise ValueError(
                f"dataset.record_length_bytes_stdev ({self.sample_stdev_bytes:.0f}) is above "
                f"dataset.record_length_bytes ({self.sample_bytes:.0f}); lower it too"
            )
        if self.direct and (self.transfer_bytes or 0) % SMALLEST_PAGE_BYTES:
            raise ValueError(
                "with reader.odirect, reader.transfer_size must be a multiple of "
                f"{SMALLEST_PAGE_BYTES}"
            )
        if self.format == "jpeg" and self.samples_per_file > 1:
            raise ValueError("a JPEG file holds one sample; set dataset.num_samples_per_file to 1")
        side = math.sqrt(self.sample_bytes)
        if self.format == "jpeg" and side + 4 * self.sample_stdev_bytes / side > LONGEST_SIDE:
            raise ValueError(f"samples this large exceed JPEG's {LONGEST_SIDE:,} pixels a side")
        return self
