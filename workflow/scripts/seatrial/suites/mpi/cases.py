"""The suite's table, its section of the campaign file, and that section expanded into cases."""

from typing import Annotated

from pydantic import Field, field_validator

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.document import Record
from seatrial.core.plan import Case
from seatrial.core.settings import Bytes, Count, Settings, Several, choice
from seatrial.core.units import GIB, MIB

BENCHMARKS = (
    Benchmark(
        "mpi", "imb-allreduce", f"{__package__}.allreduce", method=1, mpi=True, bind_to_cores=True
    ),
)
_BY_NAME = {benchmark.name: benchmark for benchmark in BENCHMARKS}
_SECONDS_PER_SIZE = {"full": 10.0, "smoke": 0.5}  # IMB's own limit is 10


class MpiSettings(Settings):
    benchmarks: Several[Annotated[str, choice("benchmark", _BY_NAME)]] = Field(
        description="The benchmarks to run."
    )
    ranks_per_node: Several[Annotated[Count, Field(ge=2)]] = Field(
        [2], description="A list makes one case for each count."
    )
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


def plan(settings: MpiSettings, scope: Scope) -> list[Case]:
    sweep = Sweep(max_size_bytes=settings.max_size, seconds_per_size=_SECONDS_PER_SIZE[scope.scale])
    nodes = len(scope.nodes)
    return [
        _BY_NAME[name].case(f"{name}-{nodes}x{ranks}", sweep, scope, ranks=nodes * ranks)
        for name in dict.fromkeys(settings.benchmarks)
        for ranks in dict.fromkeys(settings.ranks_per_node)
    ]
