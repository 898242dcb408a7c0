"""The suite's section of the campaign file."""

from typing import Annotated, Self, get_args

from pydantic import Field, model_validator

from seatrial.core.config.rails import Rails
from seatrial.core.config.settings import Count, NodeCount, Several, SuiteSettings, choice
from seatrial.core.config.units import MIB
from seatrial.suites.mpi.options import Buffers, DataType, Engine, Iterations, Name, Size
from seatrial.suites.mpi.specs import Pairing

LinkMode = Annotated[Pairing, choice("mode", get_args(Pairing))]
_MAX_LINK_BYTES = 64 * MIB


class MpiSettings(SuiteSettings):
    benchmarks: Several[Name] | None = Field(None, description="The sweeps over sizes to run.")
    nodes: Several[NodeCount] = Field(
        ["all"],
        validate_default=True,
        description="How many nodes, or `all`. A list makes one case for each count. "
        "Point-to-point benchmarks take two at most.",
    )
    ranks_per_node: Several[Count] = Field(
        [2], description="Ranks on each node. A list makes one case for each count."
    )
    max_size: Size | None = Field(
        None,
        description="The largest message, a power of two up to 1 GiB. By default 4 MiB, and 1 MiB "
        "for OSU's collectives.",
    )
    dtype: DataType | None = Field(
        None, description="By default `float32` for sums and `uint8` for the others."
    )
    iterations: Iterations | None = Field(
        None,
        description="Repetitions at every size, in place of IMB's or OSU's count and the time cap.",
    )
    engines: Several[Engine] = Field(
        ["native"], description="The timing loops. With both, the report shows what mpi4py costs."
    )
    libraries: Several[str] | None = Field(
        None,
        description="MPI libraries to compare in the sweeps, each as in `cluster.mpi` or `wheel`.",
    )
    buffers: Several[Buffers] = Field(
        ["host"], description="For the sweeps: host memory or GPU memory."
    )
    verbose: bool = Field(False, description="Print each sweep's table as it is measured.")
    links: LinkMode | None = Field(
        None, description="Measure between every two nodes, or a sample, and name what is slow."
    )
    link_size: Size = Field(
        MIB, description="The size of the messages that measure a link, up to 64 MiB."
    )
    link_buffers: Several[Buffers] = Field(
        ["host"],
        description="The memory that `links` sends from. Each value makes a case. `gpu` uses the "
        "GPU next to each adapter.",
    )
    rails: Rails | None = Field(
        None,
        description="RDMA devices or network interfaces, whose links are measured in turn. By "
        "default `cluster.rails`.",
    )
    environment: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], str] = Field(
        {}, description="Variables for the ranks, such as `UCX_TLS`."
    )

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not self.benchmarks and not self.links:
            raise ValueError("give benchmarks, links or both")
        if self.rails and not self.links:
            raise ValueError("rails has no effect without links")
        if "gpu" in self.link_buffers and not self.links:
            raise ValueError("link_buffers has no effect without links")
        if self.link_size > _MAX_LINK_BYTES:
            raise ValueError("link_size is more than 64 MiB")
        return self
