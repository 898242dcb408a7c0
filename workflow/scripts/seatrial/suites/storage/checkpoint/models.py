"""The checkpointing workloads of MLPerf Storage v2.0, under MLPerf's own parameter names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, Field

from seatrial.core.config.settings import Bytes, Count, choice
from seatrial.core.errors import SeatrialError
from seatrial.core.spec import Scale
from seatrial.suites.storage import dlio_keys
from seatrial.suites.storage.formats.torchsave import Dtype
from seatrial.suites.storage.params import Params, minus_one_is, refusing

COUNTS: dict[Scale, int] = {"full": 10, "smoke": 2}  # the default number of writes, and of reads
SMOKE_RANKS = 2
_SMOKE = {"checkpoint.shrink_to": 480_000_000, "checkpoint.time_between_checkpoints": 0}

MODEL_TYPE: Dtype = "fp16"
OPTIMIZER_TYPE: Dtype = "fp32"
_GEOMETRY = ("tensor_ranks", "stages", "replicas", "zero_stage")
_MOST_RANKS = 2**20


def _uses_zero(stage: int) -> int:
    if not stage:
        raise ValueError(
            "0 cannot be honoured: without ZeRO only the first replica writes, and here every rank "
            "does. Set model.parallelism.data to 1, which writes as much"
        )
    return stage


Width = Annotated[Count, Field(le=10**7)]
Datatype = Annotated[Dtype, choice("datatype", get_args(Dtype))]
Passes = Annotated[Annotated[int, Field(ge=0, le=1000)] | None, minus_one_is(0)]


class Checkpoints(Params):
    FIXED = dlio_keys.CHECKPOINTING
    NEWER = (*_GEOMETRY, "model_type", "optimizer_type", "shifts_ranks", "direct")

    framework: Annotated[
        str,
        choice("framework", ["pytorch"]),
        refusing({"tensorflow": "checkpoints are written only in PyTorch's format"}),
    ] = Field("pytorch", description="The format of the files.")
    pause_s: float = Field(
        5,
        alias="checkpoint.time_between_checkpoints",
        ge=0,
        le=86400,
        description="Seconds before each write and read. At smoke scale, 0.",
    )
    fsync: bool = Field(
        True, alias="checkpoint.fsync", description="Sync each file within the timed write."
    )
    shrunk_bytes: Bytes | None = Field(
        None,
        alias="checkpoint.shrink_to",
        description="Scale the tensors down until a checkpoint is about this size. "
        "Left out: their own sizes or, at smoke scale, 480 MB.",
    )
    layers: Count = Field(alias="model.num_layers", le=4096, description="Transformer layers.")
    hidden: Width = Field(alias="model.transformer.hidden_size", description="Width of a layer.")
    feed_forward: Width = Field(
        alias="model.transformer.ffn_hidden_size", description="Width of its feed-forward part."
    )
    heads: Width = Field(alias="model.transformer.num_attention_heads", description="Query heads.")
    kv_heads: Width = Field(alias="model.transformer.num_kv_heads", description="Key-value heads.")
    vocabulary: Width = Field(128_256, alias="model.transformer.vocab_size", description="Tokens.")
    tensor_ranks: Annotated[Count, Field(le=64)] | None = Field(
        None, alias="model.parallelism.tensor", description="Ranks that share a layer."
    )
    stages: Annotated[Count, Field(le=256)] | None = Field(
        None, alias="model.parallelism.pipeline", description="Stages of the pipeline."
    )
    replicas: Count | None = Field(
        None,
        alias="model.parallelism.data",
        description="Replicas of the model. Left out: as many as fit in the model's own number of "
        "ranks, or in the run's if that is larger.",
    )
    zero_stage: Annotated[int, Field(ge=0, le=3), AfterValidator(_uses_zero)] | None = Field(
        None,
        alias="model.parallelism.zero_stage",
        description="With 1 or 2 the first replica writes the weights. With 3 all share them.",
    )
    model_type: Datatype | None = Field(
        None, alias="model.model_datatype", description="Of the weights. Left out: `fp16`."
    )
    optimizer_type: Datatype | None = Field(
        None, alias="model.optimizer_datatype", description="Of its state. Left out: `fp32`."
    )
    shifts_ranks: bool | None = Field(
        None,
        alias="checkpoint.recovery_rank_shift",
        description="With `true`, each rank restores the shards of a rank on the next host.",
    )
    direct: bool | None = Field(
        None, alias="reader.odirect", description="Write and read with `O_DIRECT`."
    )
    writes: Passes = Field(
        None, alias="checkpoint.num_checkpoints_write", exclude=True, description="As `writes`."
    )
    reads: Passes = Field(
        None, alias="checkpoint.num_checkpoints_read", exclude=True, description="As `reads`."
    )

    @property
    def fixes_replicas(self) -> bool:
        """Whether their number was given. One that equals the default is not kept."""
        return "replicas" in self.model_fields_set

    def counts(self, writes: int | None, reads: int | None) -> tuple[int | None, int | None]:
        """The checkpoints to write and to read, from an entry's own keys or from its parameters."""
        return _either("write", writes, self.writes), _either("read", reads, self.reads)


def _either(phase: str, by_key: int | None, by_param: int | None) -> int | None:
    if None not in (by_key, by_param) and by_key != by_param:
        raise SeatrialError(
            f"{phase}s is {by_key}, and checkpoint.num_checkpoints_{phase} is {by_param}; drop one."
        )
    return by_param if by_key is None else by_key


@dataclass(frozen=True)
class Llama:
    hidden: int
    feed_forward: int
    layers: int
    heads: int
    kv_heads: int
    tensor_ranks: int
    stages: int  # of the pipeline
    replicas: int
    zero_stage: int

    @property
    def ranks_per_replica(self) -> int:
        return self.tensor_ranks * self.stages

    @property
    def ranks(self) -> int:
        return self.ranks_per_replica * self.replicas


# fmt: off
LLAMAS = {
    "llama3-8b":   Llama( 4096, 14336,  32,  32,  8, 1,  1, 8, 3),
    "llama3-70b":  Llama( 8192, 28672,  80, 128,  8, 8,  1, 8, 3),
    "llama3-405b": Llama(16384, 53248, 126, 128,  8, 8, 32, 2, 1),
    "llama3-1t":   Llama(25872, 98304, 128, 192, 32, 8, 64, 2, 1),
}
# fmt: on


def geometry(model: str, workload: Checkpoints) -> Llama:
    """The model as it is split over ranks, with the user's changes."""
    own = LLAMAS[model]
    llama = replace(own, **{name: x for name in _GEOMETRY if (x := getattr(workload, name))})
    fitting = max(own.ranks // llama.ranks_per_replica, 1)
    return replace(llama, replicas=workload.replicas or fitting)


def checkpoints(model: str, scale: Scale, params: Mapping[str, Any]) -> Checkpoints:
    """The model's defaults, overridden by the user's parameters."""
    keys, own = Checkpoints.names(), vars(LLAMAS[model])
    row = {keys[name]: own[name] for name in own if name not in _GEOMETRY}
    given = row | (_SMOKE if scale == "smoke" else {}) | dict(params)
    if str(given.get(keys["replicas"])).strip() == "-1":  # DLIO's way to leave it out
        del given[keys["replicas"]]
    chosen = Checkpoints.model_validate(given).of_model(model, LLAMAS)
    # A value that asks for what happens anyway is no change, for a case's name or for the rules.
    anyway = own | {
        "replicas": geometry(model, chosen.model_copy(update={"replicas": None})).replicas,
        "model_type": MODEL_TYPE,
        "optimizer_type": OPTIMIZER_TYPE,
        "shifts_ranks": False,
        "direct": False,
    }
    same = [name for name in chosen.NEWER if getattr(chosen, name) == anyway[name]]
    chosen = chosen.model_copy(update=dict.fromkeys(same))
    if any(getattr(chosen, name) for name in _GEOMETRY):
        _check_geometry(geometry(model, chosen), chosen.layers)
    return chosen


def _check_geometry(llama: Llama, layers: int) -> None:
    if llama.stages > layers:
        raise ValueError(
            f"model.parallelism.pipeline ({llama.stages}) is above model.num_layers ({layers})"
        )
    if llama.stages > 1 and llama.zero_stage == 3:
        raise ValueError(
            "ZeRO stage 3 does not work with a pipeline; set model.parallelism.zero_stage or "
            "model.parallelism.pipeline to 1"
        )
    if llama.ranks > _MOST_RANKS:
        raise ValueError(
            f"model.parallelism makes {llama.ranks:,} ranks; the most is {_MOST_RANKS:,}"
        )
