"""An entry of `storage.checkpointing` in the campaign file."""

from typing import Annotated, Any, Self

from pydantic import (
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from seatrial.core.config.settings import (
    Count,
    NodeCount,
    choice,
)
from seatrial.core.spec import Scale
from seatrial.suites.storage.checkpoint.models import LLAMAS, Checkpoints, checkpoints
from seatrial.suites.storage.entries import (
    FOLDER_KEYS,
    Entry,
    Runs,
    params_schema,
)
from seatrial.suites.storage.params import dotted
from seatrial.suites.storage.rules.accelerators import ACCELERATOR_MEMORY_GB

Repeats = Annotated[int, Field(ge=0, le=1000)]


class Checkpointing(Entry):
    PARAMS = Checkpoints
    LISTS = ("model", "accelerator", "ranks", "nodes", "writes", "reads", *FOLDER_KEYS)
    NEWER = (*Entry.NEWER, "accelerator")

    model: Annotated[str, choice("model", LLAMAS)] = Field(description="The model.")
    accelerator: Annotated[str, choice("accelerator", ACCELERATOR_MEMORY_GB)] | None = Field(
        None,
        description="The accelerator whose memory must hold the checkpoint under the v3.0 rules. "
        "Left out: b200 is assumed.",
    )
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
        "Left out: 1, which is a whole result.",
    )
    params: Annotated[dict[str, Any], params_schema(Checkpoints)] = Field(
        {}, description="Changes to the workload, under MLPerf's names."
    )

    @field_validator("params", mode="before")
    @classmethod
    def _check_params(cls, given: Any, info: ValidationInfo) -> dict[str, Any]:
        params = dotted(given, Checkpoints)
        if "model" in info.data:
            checkpoints(info.data["model"], "full", params)
        return params

    def workload(self, scale: Scale) -> Checkpoints:
        return checkpoints(self.model, scale, self.params)

    def folder_keys(self, scale: Scale, *, has_checkpoint_dir: bool) -> tuple[str, ...]:
        if self.workload(scale).checkpoint_folder:
            return ()
        is_inherited = has_checkpoint_dir and not self.data_dir
        return ("checkpoint_dir",) if self.checkpoint_dir or is_inherited else ("data_dir",)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        self._refuse_idle_folders()
        return self
