"""The suite's table, and one case for each node."""

from pathlib import Path

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.document import Record
from seatrial.core.plan import Case

INVENTORY = Benchmark("inventory", "inventory", f"{__package__}.survey", method=1, scaled=False)
BENCHMARKS = (INVENTORY,)


class Survey(Record):
    data_dir: str | None


def plan(data_dir: Path | None, scope: Scope) -> list[Case]:
    survey = Survey(data_dir=str(data_dir) if data_dir else None)
    return [INVENTORY.case(node, survey, alone) for node, alone in scope.each_node().items()]
