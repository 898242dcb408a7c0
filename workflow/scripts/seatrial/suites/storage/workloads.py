"""The training workloads of MLPerf Storage v2.0, under MLPerf's own parameter names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from seatrial.core.settings import Bytes, Count, Folder, MeanBytes, Settings, choice
from seatrial.core.spec import Scale
from seatrial.core.units import GIB, MIB

ALIGNMENT_BYTES = 4096  # of O_DIRECT reads
EPOCHS: dict[Scale, int] = {"full": 5, "smoke": 2}

Format = Annotated[Literal["npz", "tfrecord"], choice("format", ["npz", "tfrecord"])]


class Workload(Settings):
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
    folder: Folder | None = Field(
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
    prefetch_batches: int = Field(
        2, alias="reader.prefetch_size", ge=0, le=1000, description="Batches read ahead."
    )
    transfer_bytes: Bytes | None = Field(
        None,
        alias="reader.transfer_size",
        ge=ALIGNMENT_BYTES,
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

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.sample_stdev_bytes > self.sample_bytes:
            raise ValueError(
                f"dataset.record_length_bytes_stdev ({self.sample_stdev_bytes:.0f}) is above "
                f"dataset.record_length_bytes ({self.sample_bytes:.0f}); lower it too"
            )
        if self.direct and (self.transfer_bytes or 0) % ALIGNMENT_BYTES:
            raise ValueError(
                f"with reader.odirect, reader.transfer_size must be a multiple of {ALIGNMENT_BYTES}"
            )
        return self


@dataclass(frozen=True)
class Model:
    format: str
    sample_bytes: float
    sample_stdev_bytes: float
    samples_per_file: int
    batch_size: int
    read_threads: int
    au_floor: float
    step_time_s: Mapping[str, float]
    smoke_steps: int  # chosen so that the three datasets of one accelerator stay under 8 GB


# fmt: off
MODELS = {
    "unet3d": Model(
        "npz", 146_600_628, 68_341_808, samples_per_file=1, batch_size=7, read_threads=4,
        au_floor=0.9, step_time_s={"a100": 0.636, "h100": 0.323}, smoke_steps=4,
    ),
    "resnet50": Model(
        "tfrecord", 114_660.07, 0, samples_per_file=1251, batch_size=400, read_threads=8,
        au_floor=0.9, step_time_s={"a100": 0.435, "h100": 0.224}, smoke_steps=25,
    ),
    "cosmoflow": Model(
        "tfrecord", 2_828_486, 71_311, samples_per_file=1, batch_size=1, read_threads=4,
        au_floor=0.7, step_time_s={"a100": 0.00551, "h100": 0.0035}, smoke_steps=500,
    ),
}
# fmt: on
ACCELERATORS = sorted({name for model in MODELS.values() for name in model.step_time_s})
PARAMETERS = {name: field.alias or name for name, field in Workload.model_fields.items()}


def workload(model: str, accelerator: str, scale: Scale, params: Mapping[str, Any]) -> Workload:
    """The table's row with the user's parameters laid over it."""
    row = MODELS[model]
    fields = vars(row) | {"step_time_s": row.step_time_s[accelerator], "epochs": EPOCHS[scale]}
    defaults = {PARAMETERS[name]: value for name, value in fields.items() if name in PARAMETERS}
    return Workload.model_validate(defaults | dict(params))
