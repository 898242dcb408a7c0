"""An entry of the suite's section in the campaign file."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from seatrial.core.config.settings import (
    Arguments,
    Count,
    Folder,
    NodeCount,
    Settings,
    SuiteSettings,
    choice,
)
from seatrial.core.spec import Name
from seatrial.suites.time_to_train.scoring import LEAST_RUNS
from seatrial.suites.time_to_train.workloads import WORKLOADS

_MAX_RUNS = 10_000


class Throughput(Settings):
    models: Count = Field(le=_MAX_RUNS, description="Models to train.")
    devices: Count = Field(
        1, description="Devices for each model. Models that do not fit at once wait for a turn."
    )


class Method(Settings):
    """The settings of Seatrial's built-in training."""

    data_dir: Folder | None = Field(
        None,
        description="At full scale, the CosmoFlow dataset, with `train` and `validation` in it. "
        "A smoke run generates fields there, by default in the storage suite's folder.",
    )
    stage_dir: str | None = Field(
        None,
        pattern=r"^[/$][^\x00]*$",
        description="A folder on each node's own disk to copy the data to, such as `/nvme` or "
        "`$TMPDIR`. Left out: the data is read in place.",
    )
    unpack: bool = Field(
        False, description="Stage the records without gzip: faster to read, and six times as large."
    )
    batch_size: Count | None = Field(
        None, description="The batch size on each device. By default 4."
    )
    learning_rate: float | None = Field(
        None,
        gt=0,
        description="The learning rate after the warm-up. By default 0.001 × global batch size / "
        "64.",
    )
    max_epochs: Count | None = Field(
        None, description="The epochs after which a run gives up. By default 128."
    )
    precision: Annotated[str, choice("precision", ["fp32", "tf32", "bf16"])] = Field(
        "fp32",
        description="`tf32` lets a GPU round the inputs of convolutions and products to 10 bits, "
        "which `fp32` forbids. `bf16` is mixed precision.",
    )


class TimeToTrain(Method, SuiteSettings):
    model: Annotated[str, choice("model", WORKLOADS)] = Field(
        "cosmoflow", description="The model. Any but `cosmoflow` needs a `command`."
    )
    name: Name | None = Field(
        None, max_length=64, description="Names the cases, if two entries differ only in folders."
    )
    nodes: NodeCount = Field(None, description="Nodes that train together; by default all.")
    runs: Count | None = Field(
        None,
        le=_MAX_RUNS,
        description="How many runs make a score. By default as the rules ask, and 3 in a smoke "
        "run.",
    )
    seed: Count | None = Field(
        None,
        le=2**30,
        description="The first run's seed; each later run adds 1. By default random at full scale.",
    )
    throughput: Throughput | None = Field(None, description="Also train several models at once.")
    command: Arguments = Field(
        (), description="Your own training, which prints an MLPerf log. No shell reads it."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        ours = sorted(self.model_fields_set & {*Method.model_fields, "throughput"})
        if self.command and ours:
            raise ValueError(f"{ours[0]} is for Seatrial's own training, and not for a command")
        if self.model != "cosmoflow" and not self.command:
            raise ValueError(f"Seatrial trains only cosmoflow itself; give {self.model} a command")
        if self.unpack and not self.stage_dir:
            raise ValueError("unpack needs a stage_dir")
        if self.runs and 1 < self.runs < LEAST_RUNS:
            raise ValueError("a score drops the fastest and slowest run; use 1 run, or 3 or more")
        return self
