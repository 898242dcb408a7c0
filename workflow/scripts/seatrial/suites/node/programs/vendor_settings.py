"""The settings of dcgm-diag, nvbandwidth and nccl-tests: in the campaign file, and in specs."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from seatrial.core.config.settings import Bytes, Folder, NodeCount, Settings, Several, choice
from seatrial.core.config.units import GIB
from seatrial.core.document import Record

NCCL_PROGRAMS = {
    "allreduce": "all_reduce_perf",
    "allgather": "all_gather_perf",
    "broadcast": "broadcast_perf",
    "reduce": "reduce_perf",
    "reducescatter": "reduce_scatter_perf",
    "alltoall": "alltoall_perf",
    "sendrecv": "sendrecv_perf",
}
_FOLDER = "The program's folder on the nodes, if it is not on their `PATH`."


def _test_name(pattern: str, example: str) -> BeforeValidator:
    """Each release of the programs adds tests, so only the form of a name is known."""

    def check(value: Any) -> str:
        if not re.fullmatch(pattern, name := str(value).strip().lower(), re.ASCII):
            raise ValueError(f"expected the name of a test, such as {example}, not '{value}'")
        return name

    return BeforeValidator(check, json_schema_input_type=str)


DcgmTest = Annotated[str, _test_name(r"[a-z]\w+", "memory or pcie")]
NvbandwidthTest = Annotated[
    str, _test_name(r"(host|device|all_to|one_to)_\w+", "host_to_device_memcpy_ce")
]


class DcgmSettings(Settings):
    level: int | None = Field(
        None,
        ge=1,
        le=4,
        description="The level for `dcgmi diag -r`. By default 3, or 1 at smoke scale.",
    )
    tests: Several[DcgmTest] | None = Field(
        None, description="Tests to run in place of a level, as in `memory, pcie, diagnostic`."
    )

    @model_validator(mode="after")
    def _not_both(self) -> Self:
        if self.level and self.tests:
            raise ValueError("give level or tests, not both")
        return self


class NvbandwidthSettings(Settings):
    tests: Several[NvbandwidthTest] | None = Field(
        None,
        description="As `nvbandwidth -l` names them. By default the copy engines' tests to and "
        "from the host, and between GPUs.",
    )
    buffer_size: Bytes | None = Field(
        None,
        ge=2**20,
        le=64 * GIB,
        description="The size of each copy. By default 512 MiB, or 64 MiB at smoke scale.",
    )
    folder: Folder | None = Field(None, description=_FOLDER)


class NcclTestsSettings(Settings):
    operations: Several[Annotated[str, choice("operation", NCCL_PROGRAMS)]] = Field(
        ["allreduce"], description="The collectives to measure. Each makes a case."
    )
    nodes: Several[NodeCount] = Field(
        [1],
        description="1 is each node alone, and `all` all together. Any other count makes disjoint "
        "groups. Several nodes need a build with the MPI of `cluster.mpi`.",
    )
    max_size: Bytes | None = Field(
        None,
        ge=1024,
        le=64 * GIB,
        description="Sizes double from 8 bytes up to this. By default 8 GiB, or 256 MiB at smoke "
        "scale.",
    )
    folder: Folder | None = Field(None, description=_FOLDER)


class VendorRun(Record):
    """The settings in a spec. What depends on the node's GPUs is added when the case runs."""

    program: str  # a path, or a name to look up on the node's PATH
    arguments: tuple[str, ...]
    tests: tuple[str, ...] = ()  # nvbandwidth's
    peer_tests: tuple[str, ...] = ()  # more of them, for a node with several GPUs
    conditions: dict[str, str | int] = {}  # noqa: RUF012  # those that its output does not state
    launcher: tuple[str, ...] = ()  # the MPI and its flags; empty on one node
