"""The suite's section of the campaign file."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from seatrial.core.config.settings import (
    Bytes,
    Count,
    Folder,
    NodeCount,
    Seconds,
    Settings,
    Several,
    SuiteSettings,
    choice,
)
from seatrial.core.config.units import GIB, MIB
from seatrial.suites.commands.settings import Command
from seatrial.suites.node.fsdp.settings import FsdpSettings
from seatrial.suites.node.models.names import MODELS
from seatrial.suites.node.programs.loopback import LoopbackSettings
from seatrial.suites.node.programs.vendor_settings import (
    DcgmSettings,
    NcclTestsSettings,
    NvbandwidthSettings,
)
from seatrial.suites.node.search.settings import SearchSettings
from seatrial.suites.node.seeded.cases import SeededSettings
from seatrial.suites.node.table import ENTRIES

NAMES = [*ENTRIES, "all", *MODELS]
SWEEPS = ("nccl-bw", "rccl-bw")
# The search comes with a sweep across nodes.
_ALL = [x for x in ENTRIES if x not in ("rccl-bw", "nccl-search") and not ENTRIES[x].is_vendors]
_PRECISIONS = ["fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "fp4", "int8"]
_OPERATIONS = ["allreduce", "allgather", "broadcast", "reduce", "reducescatter", "alltoall"]
_GROUPS = "1 is each node alone, and `all` all together. Any other count makes disjoint groups."


class CollectiveSettings(Settings):
    operations: Several[Annotated[str, choice("operation", _OPERATIONS)]] = Field(
        _OPERATIONS, description="The collectives to measure. By default all."
    )
    nodes: Several[NodeCount] = Field([1], description=_GROUPS)
    max_size: Bytes | None = Field(
        None,
        ge=1024,
        le=64 * GIB,
        description="The largest message. By default 8 GiB, or what fits on the GPUs.",
    )
    search: bool = Field(
        True,
        description="Whether `nccl-search` runs too, when `nccl-bw` spans nodes and the cluster "
        "has 3 or more.",
    )


class ModelSettings(Settings):
    names: Several[Annotated[str, choice("model", MODELS)]] = Field(
        ["resnet50", "bert-base", "gpt2-small", "lstm"], description="The models."
    )
    precisions: Several[Annotated[str, choice("precision", ["fp32", "fp16", "bf16"])]] = Field(
        ["fp32", "fp16"], description="The precisions to run the models in. Each makes a case."
    )
    actions: Several[Annotated[str, choice("action", ["train", "inference"])]] = Field(
        ["train", "inference"], description="What is timed."
    )
    modes: Several[Annotated[str, choice("mode", ["device", "data-parallel"])]] = Field(
        ["device", "data-parallel"], description="On each device alone, or on all at once."
    )
    nodes: Several[NodeCount] = Field([1], description=f"For `data-parallel`. {_GROUPS}")
    batch_size: Count | None = Field(
        None, description="The batch size on each device. By default 32 on a GPU."
    )
    batch_sizes: dict[Annotated[str, choice("model", MODELS)], Count] = Field(
        {}, description="In place of `batch_size` for these models, as in `{gpt2-large: 8}`."
    )
    duration: Seconds = Field(30, description="The longest that an action is timed on a device.")


class DiskSettings(Settings):
    folder: Folder = Field("/var/tmp", description="Where each node's scratch file goes.")
    size: Bytes | None = Field(
        None, ge=MIB, description="The size of the scratch file. By default 16 GiB."
    )
    duration: Seconds | None = Field(
        None, description="How long each of the six fio jobs runs. By default 60 s."
    )
    device: str | None = Field(
        None, pattern="^/", description="A block device to read, in place of the file."
    )
    erase: str | None = Field(
        None,
        description="Repeat the name of `device` here to write to it too. **Its data is "
        "destroyed.**",
    )

    @model_validator(mode="after")
    def _confirmed(self) -> Self:
        if self.erase is not None and self.erase != self.device:
            raise ValueError("erase must repeat the name that device gives")
        return self


class NodeSettings(SuiteSettings):
    benchmarks: Several[Annotated[str, choice("benchmark", NAMES)]] | None = Field(
        None,
        description="What to run on each node. A model's name runs `model-benchmarks` on it. "
        "`all` leaves out `dcgm-diag`, `nvbandwidth` and `nccl-tests`.",
    )
    precisions: Several[Annotated[str, choice("precision", _PRECISIONS)]] = Field(
        _PRECISIONS, description="The precisions that `gemm-flops` measures. By default all."
    )
    gemm_duration: Seconds | None = Field(
        None, description="For `gemm-flops`: how long a sustained rate is timed. By default 10 s."
    )
    gpus_at_once: bool = Field(
        True,
        description="Whether `gemm-flops`, `matmul` and `gpu-memory` load all of a node's GPUs at "
        "once, so that shared power and cooling show. With `false` they go in turn.",
    )
    burn_in: Seconds | None = Field(
        None, description="How long `gpu-burn` runs. By default ten minutes."
    )
    collectives: CollectiveSettings = Field(CollectiveSettings(), description="For `nccl-bw`.")
    search: SearchSettings = Field(SearchSettings(), description="For `nccl-search`.")
    models: ModelSettings = Field(ModelSettings(), description="For `model-benchmarks`.")
    seeded: SeededSettings = Field(SeededSettings(), description="For `seeded-training`.")
    fsdp: FsdpSettings = Field(FsdpSettings(), description="For `llama-fsdp`.")
    loopback: LoopbackSettings = Field(LoopbackSettings(), description="For `ib-loopback`.")
    disk: DiskSettings = Field(DiskSettings(), description="For `disk-benchmark`.")
    dcgm: DcgmSettings = Field(DcgmSettings(), description="For `dcgm-diag`.")
    nvbandwidth: NvbandwidthSettings = Field(
        NvbandwidthSettings(), description="For `nvbandwidth`."
    )
    nccl_tests: NcclTestsSettings = Field(NcclTestsSettings(), description="For `nccl-tests`.")
    side_by_side: bool = Field(
        True,
        exclude=True,
        description="Whether groups of several nodes run at the same time, where they share no "
        "node. With `false` each has the fabric to itself.",
    )
    commands: list[Command] = Field(
        [], description="Your own programs, each run on each node. Top-level `commands` does more."
    )

    @property
    def names(self) -> list[str]:
        named = self.benchmarks or []
        every = _ALL if "all" in named else []
        own = ("model-benchmarks" if name in MODELS else name for name in named if name != "all")
        names, is_across = [*every, *own], any(x != 1 for x in self.collectives.nodes)
        if is_across and self.collectives.search and {*SWEEPS} & {*names}:
            names.append("nccl-search")
        return list(dict.fromkeys(names))

    @property
    def model_names(self) -> list[str]:
        named = self.benchmarks or []
        wanted = {"all", "model-benchmarks"} & {*named} or "names" in self.models.model_fields_set
        return [*(x for x in named if x in MODELS), *(self.models.names if wanted else ())]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not (self.benchmarks or self.commands):
            raise ValueError("give benchmarks, commands or both")
        for key, users in _SECTIONS.items():
            if key in self.model_fields_set and not {*users} & {*self.names}:
                raise ValueError(f"{key} has no effect unless benchmarks has {users[0]}")
        if len({command.name for command in self.commands}) < len(self.commands):
            raise ValueError("two commands have the same name")
        return self


_SECTIONS = {
    "precisions": ["gemm-flops"],
    "gemm_duration": ["gemm-flops"],
    "gpus_at_once": ["gemm-flops", "matmul", "gpu-memory"],
    "burn_in": ["gpu-burn"],
    "collectives": ["nccl-bw", "rccl-bw"],
    "models": ["model-benchmarks"],
    "seeded": ["seeded-training"],
    "fsdp": ["llama-fsdp"],
    "search": ["nccl-search"],
    "loopback": ["ib-loopback"],
    "disk": ["disk-benchmark"],
    "dcgm": ["dcgm-diag"],
    "nvbandwidth": ["nvbandwidth"],
    "nccl_tests": ["nccl-tests"],
}
