"""The `storage` section of the campaign file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from seatrial.core.config.settings import (
    Count,
    Memory,
    NodeCount,
    Settings,
    Several,
    SuiteSettings,
    choice,
)
from seatrial.core.execution.containers import Container
from seatrial.suites.storage.checkpoint.models import LLAMAS, Checkpoints, checkpoints
from seatrial.suites.storage.params import LocalFolder, Params, dotted
from seatrial.suites.storage.training.workloads import (
    ACCELERATORS,
    MODELS,
    Workload,
    table_row,
    workload,
)

DEFAULT_DATA_DIR = "data"

Cache = Annotated[Literal["evict", "warm"], choice("cache setting", ["evict", "warm"])]
Rules = Annotated[Literal["v2.0", "v3.0"], choice("version of the rules", ["v2.0", "v3.0"])]
# None stands for `search`.
AcceleratorCount = Annotated[
    Count | None,
    BeforeValidator(lambda value: None if str(value).strip().lower() == "search" else value),
]
_COUNT_FORMS = [{"type": "integer", "minimum": 1}, {"const": "search"}]
_COUNTS_SCHEMA = WithJsonSchema(
    {"anyOf": [*_COUNT_FORMS, {"type": "array", "minItems": 1, "items": {"anyOf": _COUNT_FORMS}}]}
)
Runs = Annotated[Count, Field(le=100)]
Repeats = Annotated[int, Field(ge=0, le=1000)]


def _schema(model: type[Params]) -> WithJsonSchema:
    return WithJsonSchema({"type": "object", "properties": model.model_json_schema()["properties"]})


class Training(Settings):
    model: Annotated[str, choice("model", MODELS)] = Field(description="The workload.")
    accelerator: Annotated[str, choice("accelerator", ACCELERATORS)] = Field(
        description="The accelerator whose step time is emulated. No GPU is used."
    )
    accelerators: Annotated[Several[AcceleratorCount], _COUNTS_SCHEMA] = Field(
        [1],
        description="How many accelerators to feed, with one rank each. A list makes one case for"
        " each count. `search` finds the most that hold the AU floor.",
    )
    max_accelerators: Count | None = Field(
        None,
        description="Where a search stops. Left out: the hosts' slots, or what their memory holds "
        "up to 256 a host.",
    )
    nodes: NodeCount = Field(
        None, description="The most nodes to spread the ranks over, round-robin. Left out: all."
    )
    runs: Runs | None = Field(
        None,
        description="Consecutive runs of each count. Two or more get a warm-up and a mean. "
        "Left out: 5 at full scale, and otherwise 1.",
    )
    cache: Cache | None = Field(None, description="Overrides `storage.cache` for this entry.")
    params: Annotated[dict[str, Any], _schema(Workload)] = Field(
        {}, description="Changes to the workload, under MLPerf's names."
    )

    @field_validator("accelerator")
    @classmethod
    def _check_pair(cls, accelerator: str, info: ValidationInfo) -> str:
        if "model" in info.data:
            table_row(info.data["model"], accelerator)
        return accelerator

    @field_validator("params", mode="before")
    @classmethod
    def _check_params(cls, given: Any, info: ValidationInfo) -> dict[str, Any]:
        params = dotted(given, Workload)
        if {"model", "accelerator"} <= info.data.keys():
            workload(info.data["model"], info.data["accelerator"], "full", params)
        return params

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        if self.max_accelerators and all(self.accelerators):
            raise ValueError("max_accelerators bounds a search; set 'accelerators: search' too")
        if self.runs and not any(self.accelerators):
            raise ValueError("a search chooses its own runs; drop 'runs'")
        return self


class Checkpointing(Settings):
    model: Annotated[str, choice("model", LLAMAS)] = Field(description="The model.")
    ranks: Annotated[Count, Field(le=2**20)] | None = Field(
        None,
        description="With fewer ranks than the model trains on, each writes only its own shards. "
        "Left out: the model's number at full scale, and otherwise 2.",
    )
    nodes: NodeCount = Field(
        None,
        description="The most nodes to spread the ranks over. Left out: all or, at full scale, "
        "as many as the rules allow.",
    )
    writes: Repeats | None = Field(
        None,
        description="Checkpoints to write. With 0, those of an earlier case are read. "
        "Left out: 10 at full scale, and otherwise 2.",
    )
    reads: Repeats | None = Field(
        None,
        description="Checkpoints to read. Left out: as many as are written or, with `writes: 0`, "
        "10 at full scale and otherwise 2.",
    )
    runs: Runs | None = Field(
        None,
        description="Consecutive runs. Two or more get a mean. "
        "Left out: 5 at full scale if it both writes and reads, and otherwise 1.",
    )
    params: Annotated[dict[str, Any], _schema(Checkpoints)] = Field(
        {}, description="Changes to the workload, under MLPerf's names."
    )

    @field_validator("params", mode="before")
    @classmethod
    def _check_params(cls, given: Any, info: ValidationInfo) -> dict[str, Any]:
        params = dotted(given, Checkpoints)
        if "model" in info.data:
            checkpoints(info.data["model"], "full", params)
        return params


class StorageSettings(SuiteSettings):
    HEADINGS = ("container",)

    data_dir: LocalFolder | None = Field(
        None,
        description="An existing folder on the storage under test. "
        f"Left out: `{DEFAULT_DATA_DIR}` in the working folder, which is created.",
    )
    checkpoint_dir: LocalFolder | None = Field(
        None, description="An existing folder for checkpoints. Left out: `<data_dir>/checkpoints`."
    )
    host_memory: Memory | None = Field(
        None,
        description="Each host's memory for sizing datasets, such as `512 GiB`. "
        "Left out: taken from the inventory.",
    )
    cache: Cache = Field(
        "evict",
        description="`evict` keeps the page cache out of a training result. "
        "`warm` fills it first, and labels the result.",
    )
    rules: Rules | None = Field(
        None,
        description="The version of MLPerf Storage's rules to follow. Left out: the one that each "
        "workload comes from, and v2.0 for checkpoints.",
    )
    datagen_ranks_per_node: Count = Field(8, description="Ranks that write a dataset.")
    container: Container | None = Field(None, description="Run this suite's ranks in an image.")
    training: Several[Training] | None = Field(None, description="The training cases.")
    checkpointing: Several[Checkpointing] | None = Field(
        None, description="The checkpointing cases."
    )

    @model_validator(mode="after")
    def _measures_something(self) -> Self:
        if not (self.training or self.checkpointing):
            raise ValueError("it measures nothing; add training or checkpointing")
        return self

    @property
    def data_folder(self) -> Path:
        """The folder whose file system the inventory describes."""
        only_checkpoints = None if self.training else self.checkpoint_dir
        return Path(self.data_dir or only_checkpoints or DEFAULT_DATA_DIR).absolute()

    @property
    def names_no_folder(self) -> bool:
        return not (self.data_dir or (self.checkpoint_dir and not self.training))
