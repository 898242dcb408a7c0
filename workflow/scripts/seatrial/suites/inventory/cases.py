"""The suite's table, and one case for each node."""

from pathlib import Path

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.plan import Case, Cost
from seatrial.suites.inventory.settings import Expect
from seatrial.suites.inventory.specs import Survey

INVENTORY = Benchmark(
    "inventory", "inventory", f"{__package__}.measure", method=1, gpus=True, scaled=False
)
BENCHMARKS = (INVENTORY,)


def plan(data_dir: Path | None, expect: Expect, scope: Scope) -> list[Case]:
    folder = str(data_dir) if data_dir else None
    survey = Survey(data_dir=folder, mpi=scope.mpi, expect=expect.model_dump(exclude_none=True))
    return [
        INVENTORY.case(node, survey, alone, cost=Cost(seconds=5), data_folder=folder)
        for node, alone in scope.each_node().items()
    ]
