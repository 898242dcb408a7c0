"""ib-loopback as planning sees it: its settings, its specs, its metrics and its cost."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from seatrial.core.benchmark import Scope
from seatrial.core.config.settings import Settings, Several, choice
from seatrial.core.document import Record
from seatrial.core.metrics import Metric
from seatrial.core.spec import Spec

MemoryKind = Literal["host", "gpu"]
Connection = Literal["rc", "uc", "xrc", "dc", "srd"]
PROGRAMS = ("ib_write_bw", "ib_read_bw", "ib_send_bw")
SIZES = [2**power for power in range(1, 24)]
# A broken GPUDirect path can be ten times slower than the port, and must still end in time.
_ITERATIONS = {"full": {"host": 20_000, "gpu": 5000}, "smoke": {"host": 200, "gpu": 200}}
_SLOWEST_GB_S = 2.8  # RDMA adapters start at 25 Gb/s.
_START_S = {"host": 0.5, "gpu": 3.0}  # of a server and a client, with their GPU contexts
_MOST_START_S = {"full": 60, "smoke": 20}


class LoopbackSettings(Settings):
    memory: Several[Annotated[MemoryKind, choice("memory", get_args(MemoryKind))]] = Field(
        ["host"],
        description="The memory to send from. Each value makes a case. `gpu` uses the GPU next to"
        " each adapter.",
    )
    gid_index: int | None = Field(
        None,
        ge=0,
        le=255,
        description="The GID index. By default 0, and on RoCE each port's own index of a routed "
        "RoCE v2 address.",
    )
    connection: Annotated[Connection, choice("connection", get_args(Connection))] | None = Field(
        None, description="The connection type. By default `srd` on EFA, and otherwise `rc`."
    )


class Loopback(Record):
    memory: MemoryKind = "host"
    rails: tuple[str, ...] = ()  # Empty: find them.
    gid_index: int | None = None
    connection: Connection | None = None

    @model_serializer(mode="wrap")
    def _without_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """So that a campaign which sets none of these keeps its stored results."""
        fields = type(self).model_fields
        return {
            x: value for x, value in dump(self).items() if getattr(self, x) != fields[x].default
        }

    @property
    def prefix(self) -> str:
        """Of its metrics, so that no criterion for host memory is applied to GPU memory."""
        return "gpu_" if self.memory == "gpu" else ""

    def iterations(self, scale: str) -> int:
        return _ITERATIONS[scale][self.memory]


def variants(settings: LoopbackSettings, scope: Scope) -> Iterator[tuple[str, Loopback, Scope]]:
    """The name and the spec for each kind of memory, and each group with its own rails."""
    for memory in dict.fromkeys(settings.memory):
        for group in scope.each_group().values():
            loopback = Loopback(
                memory=memory,
                rails=group.rail_names,
                gid_index=settings.gid_index,
                connection=settings.connection,
            )
            yield "ib-loopback-gpudirect" if memory == "gpu" else "ib-loopback", loopback, group


def metrics_of(spec: Spec) -> Iterator[Metric]:
    loopback = spec.settings_as(Loopback)
    for program in PROGRAMS:
        yield from (Metric(f"{loopback.prefix}{program}_{x}", "GB/s", "higher") for x in SIZES)
    if loopback.memory == "gpu":
        yield Metric("gpu_share_of_host", "%", "higher")


def port_s(loopback: Loopback, scale: str, port_gb_s: float) -> float:
    """How long one port takes. From GPU memory, one more run compares it with host memory."""
    runs = len(PROGRAMS) + (loopback.memory == "gpu")
    gb = loopback.iterations(scale) * sum(SIZES) / 1e9
    return runs * (gb / max(port_gb_s, _SLOWEST_GB_S) + _START_S[loopback.memory])


def run_limit_s(scale: str, rate_gbps: float) -> float:
    """After this long a run counts as hung, so that it does not take the other ports' time."""
    gb = _ITERATIONS[scale]["host"] * sum(SIZES) / 1e9
    return _MOST_START_S[scale] + gb / min(_SLOWEST_GB_S, (rate_gbps or 100) / 16)
