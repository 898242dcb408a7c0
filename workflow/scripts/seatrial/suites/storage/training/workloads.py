"""The training workloads of MLPerf Storage, under MLPerf's own parameter names."""

import importlib.util
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from seatrial.core.config.settings import Bytes, Count, MeanBytes, choice, nearest, one_of
from seatrial.core.config.units import GIB, MIB
from seatrial.core.spec import Scale
from seatrial.suites.storage.formats.jpeg import LONGEST_SIDE
from seatrial.suites.storage.params import LocalFolder, Params, refusing

SMALLEST_PAGE_BYTES = 4096  # The nodes' own page size is not known while planning.
_SMOKE_EPOCHS = 2

_FORMATS, _FRAMEWORKS = ["npz", "tfrecord", "jpeg"], ["pytorch", "tensorflow"]
_NOT_WRITTEN = f"Seatrial writes and reads {', '.join(_FORMATS)} files"
_OTHER_FORMATS = ["csv", "hdf5", "hdf5_opt", "npy", "png", "indexed_binary", "mmap_indexed_binary"]
_OTHER_LOADERS = dict.fromkeys(["dali", "native_dali"], "Seatrial has no DALI reader") | {
    "custom": "Seatrial runs no loader of DLIO's plug-in kind",
    "synthetic": "it reads nothing from storage",
}
Format = Annotated[
    Literal["npz", "tfrecord", "jpeg"],
    choice("format", _FORMATS),
    refusing(dict.fromkeys(_OTHER_FORMATS, _NOT_WRITTEN)),
]
Framework = Annotated[
    Literal["pytorch", "tensorflow"], choice("framework", _FRAMEWORKS), refusing(_OTHER_LOADERS)
]


class Workload(Params):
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
    transfer_bytes: Bytes | None = Field(
        None,
        alias="reader.transfer_size",
        ge=SMALLEST_PAGE_BYTES,
        le=256 * MIB,
        description="Size of one read. Left out: 256 KiB, or up to 16 MiB for direct npz reads.",
    )
    direct: bool = Field(False, alias="reader.odirect", description="Read with `O_DIRECT`.")
    epochs: Count = Field(alias="train.epochs", le=1000, description="Passes over the files.")
    step_time_s: float = Field(
        alias="train.computation_time",
        ge=0,
        le=3600,
        description="Seconds that the emulated accelerator takes for a step.",
    )
    step_limit: Count | None = Field(
        None, alias="train.total_training_steps", ge=2, description="Most steps in one epoch."
    )
    seed: int | None = Field(
        None, alias="train.seed", ge=0, description="Shuffle seed. Left out: a new one each run."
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


@dataclass(frozen=True)
class Model:
    framework: str
    format: str
    sample_bytes: float
    sample_stdev_bytes: float
    samples_per_file: int
    batch_size: int
    read_threads: int
    au_floor: float
    default_files: int  # the default of mlpstorage's commands
    smoke_steps: int  # chosen so that the default campaign's data stays under 8 GB
    step_time_s: float = 0
    computation_threads: int = 1
    epochs: int = 5
    checkpoints: bool = False
    rules: str = "v2.0"  # the version of MLPerf Storage that it comes from


# fmt: off
MODELS = {
    "unet3d": Model(
        "pytorch", "npz", 146_600_628, 68_341_808, samples_per_file=1, batch_size=7,
        read_threads=4, au_floor=0.9, default_files=168, smoke_steps=4, checkpoints=True,
    ),
    "resnet50": Model(
        "tensorflow", "tfrecord", 114_660.07, 0, samples_per_file=1251, batch_size=400,
        read_threads=8, au_floor=0.9, default_files=1024, smoke_steps=25, computation_threads=8,
    ),
    "cosmoflow": Model(
        "tensorflow", "tfrecord", 2_828_486, 71_311, samples_per_file=1, batch_size=1,
        read_threads=4, au_floor=0.7, default_files=524_288, smoke_steps=500,
    ),
    "retinanet": Model(
        "pytorch", "jpeg", 322_957, 0, samples_per_file=1, batch_size=24, read_threads=8,
        au_floor=0.85, default_files=1_170_301, smoke_steps=100, epochs=8, rules="v3.0",
    ),
}
# fmt: on
# The pairs that MLPerf has timed, each with its changes to the model's row.
_PAIRS: dict[tuple[str, str], dict[str, Any]] = {
    ("unet3d", "a100"): {"step_time_s": 0.636},
    ("unet3d", "h100"): {"step_time_s": 0.323},
    ("unet3d", "b200"): {
        "step_time_s": 0.162,
        "checkpoints": False,
        "default_files": 7200,
        "rules": "v3.0",
    },
    ("resnet50", "a100"): {"step_time_s": 0.435},
    ("resnet50", "h100"): {"step_time_s": 0.224},
    ("cosmoflow", "a100"): {"step_time_s": 0.00551},
    ("cosmoflow", "h100"): {"step_time_s": 0.0035},
    ("retinanet", "b200"): {"step_time_s": 0.04755},
    ("retinanet", "mi355"): {"step_time_s": 0.0634, "batch_size": 32},
}
ACCELERATORS = sorted({accelerator for _, accelerator in _PAIRS})
# Accelerators that MLPerf has not timed, each with the timed one that has the same processor.
SAME_PROCESSOR = {
    "a800": "a100",
    "h200": "h100",
    "h800": "h100",
    "gh200": "h100",
    "gb200": "b200",
}
_NAMED = [*ACCELERATORS, *SAME_PROCESSOR]
_NAME = "[a-z0-9][a-z0-9_.-]{0,31}"
_STEP_TIME = "train.computation_time"
_PARQUET = "its dataset is Parquet, and Seatrial writes and reads only " + ", ".join(_FORMATS)


def model_name(value: Any) -> str:
    if (name := str(value).strip().lower()) in ("dlrm", "flux"):
        raise ValueError(f"{name} is not supported: {_PARQUET}")
    return one_of("model", MODELS)(value)


def accelerator_name(value: Any) -> str:
    """Any name that can be part of a case's folder. `check_pair` says whether it has a time."""
    name = str(value).strip().lower()
    if type(value) not in (str, int) or not re.fullmatch(_NAME, name):
        raise ValueError(
            "expected one accelerator, such as h100, or a name of your own with at most 32 "
            "letters, digits, '-', '_' and '.'"
        )
    return name


ModelName = Annotated[str, choice("model", MODELS), BeforeValidator(model_name)]
Accelerator = Annotated[
    str,
    BeforeValidator(accelerator_name),
    WithJsonSchema({"anyOf": [{"enum": _NAMED}, {"type": "string"}]}),
]


def accelerators_of(model: str) -> list[str]:
    return [accelerator for name, accelerator in _PAIRS if name == model]


def is_mlperf_pair(model: str, accelerator: str) -> bool:
    """Whether MLPerf has timed this model on this accelerator. No other pair is in its rules."""
    return (model, accelerator) in _PAIRS


def _timed_as(model: str, accelerator: str) -> str | None:
    name = SAME_PROCESSOR.get(accelerator, accelerator)
    return name if is_mlperf_pair(model, name) else None


def check_pair(model: str, accelerator: str, params: Mapping[str, Any]) -> None:
    """A run needs a step time: MLPerf's, or one in `params`, which has dotted keys."""
    if _timed_as(model, accelerator) or _STEP_TIME in params:
        return
    own = f"set the parameter {_STEP_TIME} to the seconds that a step takes on it"
    if accelerator in _NAMED:
        raise ValueError(
            f"MLPerf has no step time for {model} on {accelerator}; it has one for "
            f"{', '.join(accelerators_of(model))}. To emulate {accelerator}, {own}"
        )
    raise ValueError(
        f"unknown accelerator '{accelerator}'; the nearest is '{nearest(accelerator, _NAMED)}' "
        f"(valid: {', '.join(_NAMED)}). For an accelerator of your own, {own}"
    )


def outside_rules(model: str, accelerator: str, chosen: Workload) -> str:
    """Why the accelerator is outside MLPerf's rules, and whose step time it has. Empty if not."""
    if is_mlperf_pair(model, accelerator):
        return ""
    whose, lender = "the site's own", _timed_as(model, accelerator)
    if lender and chosen.step_time_s == table_row(model, lender).step_time_s:
        whose = (
            f"that of {lender}, which has the same processor. If {accelerator} is faster, it asks "
            f"more of storage: set {_STEP_TIME} to what you measure"
        )
    return (
        f"{model} on {accelerator} is outside MLPerf's rules, which give it no step time. "
        f"The step time of {chosen.step_time_s:g} s is {whose}."
    )


def table_row(model: str, accelerator: str) -> Model:
    """A pair without a step time of MLPerf's has 0, so that the site's own shows as a change."""
    return replace(MODELS[model], **_PAIRS.get((model, _timed_as(model, accelerator) or ""), {}))


def workload(model: str, accelerator: str, scale: Scale, params: Mapping[str, Any]) -> Workload:
    """The model's defaults on this accelerator, overridden by the user's parameters."""
    fields = vars(table_row(model, accelerator))
    fields |= {"epochs": _SMOKE_EPOCHS} if scale == "smoke" else {}
    keys = Workload.names()
    defaults = {keys[name]: value for name, value in fields.items() if name in keys}
    return Workload.model_validate(defaults | dict(params))
