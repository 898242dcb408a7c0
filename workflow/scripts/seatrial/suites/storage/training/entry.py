"""An entry of `storage.training` in the campaign file."""

from itertools import compress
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
    NodeCount,
    Several,
    choice,
)
from seatrial.core.spec import Scale
from seatrial.suites.storage.entries import (
    FOLDER_KEYS,
    Entry,
    Runs,
    params_schema,
)
from seatrial.suites.storage.params import dotted
from seatrial.suites.storage.training.workloads import (
    Accelerator,
    ModelName,
    Workload,
    check_pair,
    workload,
)

Cache = Annotated[Literal["evict", "warm"], choice("cache setting", ["evict", "warm"])]
# None stands for `search`.
AcceleratorCount = Annotated[
    Count | None,
    BeforeValidator(lambda value: None if str(value).strip().lower() == "search" else value),
]
_COUNT_FORMS = [{"type": "integer", "minimum": 1}, {"const": "search"}]
_COUNTS_SCHEMA = WithJsonSchema(
    {"anyOf": [*_COUNT_FORMS, {"type": "array", "minItems": 1, "items": {"anyOf": _COUNT_FORMS}}]}
)


class Training(Entry):
    PARAMS = Workload
    LISTS = ("model", "accelerator", "nodes", "cache", *FOLDER_KEYS)

    model: ModelName = Field(description="The workload.")
    accelerator: Accelerator = Field(
        description="The accelerator whose step time is emulated. No GPU is used. Any other name "
        "needs `train.computation_time`, and is outside MLPerf's rules."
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
    params: Annotated[dict[str, Any], params_schema(Workload)] = Field(
        {}, description="Changes to the workload, under MLPerf's names."
    )

    @field_validator("params", mode="before")
    @classmethod
    def _check_params(cls, given: Any, info: ValidationInfo) -> dict[str, Any]:
        params = dotted(given, Workload)
        if {"model", "accelerator"} <= info.data.keys():
            workload(info.data["model"], info.data["accelerator"], "full", params)
        return params

    def workload(self, scale: Scale) -> Workload:
        return workload(self.model, self.accelerator, scale, self.params)

    def folder_keys(self, scale: Scale, *, has_checkpoint_dir: bool) -> tuple[str, ...]:
        chosen = self.workload(scale)
        is_used = not chosen.folder, bool(chosen.checkpoint_epochs) and not chosen.checkpoint_folder
        return tuple(compress(FOLDER_KEYS, is_used))

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        check_pair(self.model, self.accelerator, self.params)
        self._refuse_idle_folders()
        if self.max_accelerators and all(self.accelerators):
            raise ValueError("max_accelerators bounds a search; set 'accelerators: search' too")
        if self.runs and not any(self.accelerators):
            raise ValueError("a search chooses its own runs; drop 'runs'")
        return self
