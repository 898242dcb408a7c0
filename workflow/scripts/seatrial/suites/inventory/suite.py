"""The suite's declaration, and one case for each node."""

from collections.abc import Callable

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.metrics import no_metrics
from seatrial.core.plan import Case, Cost
from seatrial.core.suite import Suite
from seatrial.suites.inventory.settings import Expect
from seatrial.suites.inventory.specs import InventorySettings

INVENTORY = Benchmark(
    "inventory", "inventory", f"{__package__}.measure", method=1, gpus=True, scaled=False
)


def plan(asked: tuple[Callable[[str], Expect], bool], scope: Scope) -> list[Case]:
    expect_of_group, has_storage = asked
    cases, cost = [], Cost(seconds=0.5)
    for name, group in scope.each_group().items():
        # A group that skips the storage suite need not mount its folder.
        folder = str(scope.data_folder) if has_storage and group.running("storage").nodes else None
        expected = expect_of_group(name).model_dump(exclude_none=True)
        if group.rail_names:
            expected["rails"] = ",".join(group.rail_names)
        settings = InventorySettings(data_dir=folder, mpi=scope.mpi, expect=expected)
        cases += [
            INVENTORY.case(node, settings, alone, cost=cost, data_folder=folder)
            for node, alone in group.each_node().items()
        ]
    return cases


SUITE = Suite(
    name="inventory",
    description="What each node is made of.",
    settings=None,
    benchmarks=(INVENTORY,),
    plan=plan,
    shared_storage=False,
    subject="cluster",
    report=__name__,
    metrics=no_metrics,
)
