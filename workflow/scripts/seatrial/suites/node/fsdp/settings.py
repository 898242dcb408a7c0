"""`node.fsdp` in the campaign file, and what a spec holds of it."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from seatrial.core.config.settings import Count, NodeCount, Seconds, Settings, Several, choice
from seatrial.core.document import Record
from seatrial.suites.node.fsdp.pace import BLOCKS
from seatrial.suites.node.fsdp.workload import SHAPES

LEAST_STEPS = BLOCKS
WARM_UPS = 3  # The first makes the optimizer's state, and the second fills the allocator's pools.


class FsdpSettings(Settings):
    nodes: Several[NodeCount] = Field(
        [1, None],
        description="1 is each node alone, and `all` all together. Any other count makes disjoint "
        "groups. Scaling efficiency needs 1. By default 1 and `all`.",
    )
    duration: Seconds | None = Field(
        None, le=86400, description="How long steps are timed. By default 60 s."
    )
    steps: Count | None = Field(
        None,
        ge=LEAST_STEPS,
        le=100_000,
        description="How many steps are timed, in place of `duration`.",
    )
    model: Annotated[str, choice("model", SHAPES)] | None = Field(
        None, description="The model. By default the largest that one node holds, up to `llama-8b`."
    )
    batch_size: Count | None = Field(
        None, le=4096, description="Sequences for each device. By default what fits, up to 8."
    )
    length: Count | None = Field(
        None, ge=16, le=2**20, description="Tokens in a sequence. By default 4096 on a GPU."
    )
    max_shards: Count = Field(
        128, description="The most ranks that share one copy of the model. More ranks hold copies."
    )

    @model_validator(mode="after")
    def _has_one_end(self) -> Self:
        if self.duration and self.steps:
            raise ValueError("give duration or steps, not both")
        return self


class FsdpRun(Record):
    steps: int  # at least
    seconds: float  # More steps fill this time.
    # None: by the devices' memory.
    model: str | None
    batch_size: int | None
    length: int | None
    max_shards: int
