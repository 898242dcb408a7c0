"""The links case and its steps, and the variables that restrict MPI to one rail."""

from seatrial.core.benchmark import Benchmark
from seatrial.core.spec import Spec
from seatrial.suites.mpi.specs import Links


def is_port(rail: str) -> bool:
    """An RDMA port is named as `mlx5_0/1`. No network interface has a slash in its name."""
    return "/" in rail


def _environment(spec: Spec) -> dict[str, str]:
    """UCX, libfabric and Open MPI each have variables of their own."""
    links, variables = spec.settings_as(Links), {}
    for rail in links.rails:
        variables["UCX_NET_DEVICES"] = rail.replace("/", ":")
        if is_port(rail):
            devices = ("FI_VERBS_DEVICE_NAME", "FI_EFA_IFACE", "PSM3_NIC")
            variables |= dict.fromkeys(devices, rail.split("/")[0])
        else:
            names = ("FI_TCP_IFACE", "FI_SOCKETS_IFACE", "OMPI_MCA_btl_tcp_if_include")
            variables |= dict.fromkeys(names, rail)
    return links.environment | variables


LINKS = Benchmark(
    "mpi",
    "links",
    f"{__package__}.run_steps",
    method=1,
    runs_steps=True,
    imports=lambda spec: {"torch": ""} if spec.settings_as(Links).buffers == "gpu" else {},
)
ADAPTERS = Benchmark(
    "mpi", "adapters", f"{__package__}.adapters", method=1, mpi=True, environment=_environment
)
PAIRS = Benchmark(
    "mpi", "pairs", f"{__package__}.pairs", method=1, mpi=True, environment=_environment
)
