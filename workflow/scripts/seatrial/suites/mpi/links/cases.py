"""The links case and its steps, and what holds an MPI library to one rail."""

from typing import Literal

from seatrial.core.benchmark import Benchmark
from seatrial.core.document import Record
from seatrial.core.spec import Spec


class Links(Record):
    mode: Literal["all-pairs", "sampled"]
    size_bytes: int
    rails: tuple[str, ...]  # For the case, none means those it finds. A step has one at most.
    library: str
    launcher_flags: tuple[str, ...]
    environment: dict[str, str]


def is_port(rail: str) -> bool:
    """An RDMA port is named as `mlx5_0/1`. No network interface has a slash in its name."""
    return "/" in rail


def _environment(spec: Spec) -> dict[str, str]:
    """UCX, libfabric and Open MPI each have variables of their own."""
    links, variables = spec.settings_as(Links), {}
    for rail in links.rails:
        variables["UCX_NET_DEVICES"] = rail.replace("/", ":")
        if is_port(rail):
            variables |= dict.fromkeys(("FI_VERBS_DEVICE_NAME", "PSM3_NIC"), rail.split("/")[0])
        else:
            names = ("FI_TCP_IFACE", "FI_SOCKETS_IFACE", "OMPI_MCA_btl_tcp_if_include")
            variables |= dict.fromkeys(names, rail)
    return links.environment | variables


LINKS = Benchmark("mpi", "links", f"{__package__}.conduct", method=1, conducts=True)
ADAPTERS = Benchmark(
    "mpi", "adapters", f"{__package__}.adapters", method=1, mpi=True, environment=_environment
)
PAIRS = Benchmark(
    "mpi", "pairs", f"{__package__}.pairs", method=1, mpi=True, environment=_environment
)
