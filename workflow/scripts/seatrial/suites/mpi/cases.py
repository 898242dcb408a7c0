"""The suite's table, its section of the campaign file, and that section expanded into cases."""

from itertools import product
from typing import Annotated

from pydantic import Field, field_validator

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.document import Record
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import Case, Cost
from seatrial.core.settings import Bytes, Count, NodeCount, Several, SuiteSettings, choice
from seatrial.core.units import GIB, MIB

BENCHMARKS = (
    Benchmark("mpi", "imb-allreduce", f"{__package__}.allreduce", method=1, mpi=True, packed=True),
)
_BY_NAME = {benchmark.name: benchmark for benchmark in BENCHMARKS}
_SECONDS_PER_SIZE = {"full": 10.0, "smoke": 0.5}  # IMB's own limit is 10


class MpiSettings(SuiteSettings):
    benchmarks: Several[Annotated[str, choice("benchmark", _BY_NAME)]] = Field(
        description="The benchmarks to run."
    )
    nodes: Several[NodeCount] = Field(
        ["all"],
        validate_default=True,
        description="How many nodes, or `all`. A list makes one case for each count.",
    )
    ranks_per_node: Several[Count] = Field([2], description="A list makes one case for each count.")
    max_size: Bytes = Field(
        4 * MIB, ge=4, le=GIB, description="The largest message of the sweep, a power of two."
    )

    @field_validator("max_size")
    @classmethod
    def _power_of_two(cls, size_bytes: int) -> int:
        if size_bytes.bit_count() != 1:
            raise ValueError(f"{size_bytes:,} bytes is not a power of two, such as 4 MiB")
        return size_bytes


class Sweep(Record):
    max_size_bytes: int
    seconds_per_size: float
    # Here MPI is what is measured, so these decide the result.
    library: str
    launcher_flags: tuple[str, ...]


def plan(settings: MpiSettings, scope: Scope) -> list[Case]:
    sweep = Sweep(
        max_size_bytes=settings.max_size,
        seconds_per_size=_SECONDS_PER_SIZE[scope.scale],
        library=scope.mpi,
        launcher_flags=scope.launcher_flags,
    )
    cost = Cost(seconds=10 + settings.max_size.bit_length() * sweep.seconds_per_size / 5)
    cases = {}
    for name, count, per_node in product(
        settings.benchmarks, settings.nodes, settings.ranks_per_node
    ):
        try:
            chosen = _nodes_for(count, per_node, scope)
        except SeatrialError as error:
            raise SeatrialError(f"mpi: {error}") from None
        nodes = len(chosen.nodes)
        case = f"{name}-{nodes}x{per_node}"
        cases[case] = _BY_NAME[name].case(case, sweep, chosen, cost=cost, ranks=nodes * per_node)
    return list(cases.values())


def _nodes_for(count: int | None, per_node: int, scope: Scope) -> Scope:
    chosen = scope.first(count)
    if len(chosen.nodes) * per_node < 2:
        raise SeatrialError("one rank on one node has no one to talk to; raise ranks_per_node.")
    for node in chosen.nodes:
        if (slots := scope.slots.get(node) or per_node) < per_node:
            raise SeatrialError(f"ranks_per_node is {per_node}, and {node} has {slots} slot(s).")
    return chosen
