"""The `storage` section of the campaign file."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, WithJsonSchema, field_validator

from seatrial.core.settings import (
    Count,
    Folder,
    Memory,
    NodeCount,
    Settings,
    Several,
    SuiteSettings,
    choice,
    with_valid_keys,
)
from seatrial.suites.storage.workloads import ACCELERATORS, MODELS, PARAMETERS, Workload, workload

DEFAULT_DATA_DIR = "data"

Cache = Annotated[Literal["evict", "warm"], choice("cache setting", ["evict", "warm"])]
_PARAMS_SCHEMA = {"type": "object", "properties": Workload.model_json_schema()["properties"]}


class Training(Settings):
    model: Annotated[str, choice("model", MODELS)] = Field(description="The workload.")
    accelerator: Annotated[str, choice("accelerator", ACCELERATORS)] = Field(
        description="The accelerator whose step time is emulated. No GPU is used."
    )
    accelerators: Several[Count] = Field(
        [1], description="How many to feed, one rank each. A list makes one case for each count."
    )
    nodes: NodeCount = Field(
        None, description="The most nodes that the ranks are dealt to, round-robin. Left out: all."
    )
    cache: Cache | None = Field(None, description="In place of `storage.cache`, for this entry.")
    params: Annotated[dict[str, Any], WithJsonSchema(_PARAMS_SCHEMA)] = Field(
        {}, description="Changes to the workload, under MLPerf's names."
    )

    @field_validator("params", mode="before")
    @classmethod
    def _check_params(cls, given: Any, info: ValidationInfo) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise ValueError("expected keys with values, such as {reader.read_threads: 8}")
        # MLPerf's workload files nest what its command line joins with dots.
        flat = [
            (f"{group}{name}", value)
            for group, inner in given.items()
            for name, value in (
                [(f".{key}", value) for key, value in inner.items()]
                if isinstance(inner, Mapping)
                else [("", inner)]
            )
        ]
        params = with_valid_keys(flat, PARAMETERS.values())
        if {"model", "accelerator"} <= info.data.keys():
            workload(info.data["model"], info.data["accelerator"], "full", params)
        return params


class StorageSettings(SuiteSettings):
    data_dir: Folder | None = Field(
        None,
        description="An existing folder on the storage under test. "
        f"Left out: `{DEFAULT_DATA_DIR}` in the working folder, which is created.",
    )
    host_memory: Memory | None = Field(
        None,
        description="Each host's memory for sizing datasets, such as `512 GiB`. "
        "Left out: taken from the inventory.",
    )
    cache: Cache = Field(
        "evict",
        description="`evict` keeps the page cache out of the result. "
        "`warm` fills it first, and labels the result.",
    )
    datagen_ranks_per_node: Count = Field(8, description="Ranks that write a dataset.")
    training: Several[Training] = Field(description="The training cases.")
