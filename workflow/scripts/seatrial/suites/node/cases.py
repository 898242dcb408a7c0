"""The suite's table, its section of the campaign file, and that section expanded into cases."""

from typing import Annotated

from pydantic import Field

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.document import Record
from seatrial.core.plan import Case, Cost
from seatrial.core.settings import Several, SuiteSettings, choice

BENCHMARKS = (
    Benchmark(
        "node", "gemm-flops", f"{__package__}.gemm", method=1, gpus=True, requires=("torch",)
    ),
)
_BY_NAME = {benchmark.name: benchmark for benchmark in BENCHMARKS}
_SECONDS = {"full": 120, "smoke": 30}  # for a node of eight GPUs


class NodeSettings(SuiteSettings):
    benchmarks: Several[Annotated[str, choice("benchmark", _BY_NAME)]] = Field(
        description="The benchmarks to run, once on each node."
    )


def plan(settings: NodeSettings, scope: Scope) -> list[Case]:
    return [
        _BY_NAME[name].case(
            f"{name}-{node}", Record(), alone, cost=Cost(seconds=_SECONDS[scope.scale])
        )
        for name in dict.fromkeys(settings.benchmarks)
        for node, alone in scope.each_node().items()
    ]
