"""What a package imports to add a benchmark or a suite. It loads neither torch nor MPI."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, PlainSerializer

from seatrial.core.benchmark import Benchmark, Job, Scope
from seatrial.core.config import settings as _settings
from seatrial.core.config.settings import Bytes, Count, Folder, Settings
from seatrial.core.errors import Defect, SeatrialError, concerning
from seatrial.core.metrics import Metric
from seatrial.core.placement import Placement
from seatrial.core.plan import Case, Cost
from seatrial.core.result import Check, Measurement, Outcome, require
from seatrial.core.suite import Suite

__all__ = [
    "Benchmark",
    "Bytes",
    "Case",
    "Check",
    "Cost",
    "Count",
    "Defect",
    "Field",
    "Folder",
    "Job",
    "Measurement",
    "Metric",
    "Outcome",
    "Placement",
    "Scope",
    "SeatrialError",
    "Seconds",
    "Settings",
    "Suite",
    "require",
    "single_benchmark",
]

# Stored with its unit, because a rank reads the spec with the same model as the campaign file.
Seconds = Annotated[_settings.Seconds, PlainSerializer(lambda x: f"{x:.9f} s", when_used="json")]


def single_benchmark(
    name: str,
    module: str,
    *,
    description: str,
    settings: type[Placement] = Placement,
    mpi: bool = False,
    gpus: bool = False,
    shared_storage: bool = False,
    method: int = 1,
    metrics: Sequence[Metric] | None = None,
) -> Suite:
    """A suite of one benchmark, whose section says where it runs."""
    benchmark = Benchmark(name, name, module, method, mpi=mpi, gpus=gpus)

    def plan(given: Placement, scope: Scope) -> list[Case]:
        own = given.for_spec()
        cases, cost = [], Cost(seconds=given.expected_s)
        with concerning(name):
            if shared_storage and given.side_by_side:
                raise SeatrialError("it loads shared storage, so leave out side_by_side.")
            for label, group, ranks in given.placed(scope):
                if ranks > 1 and not mpi:
                    raise SeatrialError("it runs as one process, so on one node at a time.")
                case = benchmark.case(f"{name}-{label}", own, group, cost=cost, ranks=ranks)
                cases.append(case.model_copy(update={"side_by_side": bool(given.side_by_side)}))
        return cases

    return Suite(
        name=name,
        description=description,
        settings=settings,
        benchmarks=(benchmark,),
        plan=plan,
        shared_storage=shared_storage,
        subject="storage" if shared_storage else "node",
        narrow=lambda given, nodes: given.each_node_alone(),
        metrics=None if metrics is None else lambda spec: metrics,
    )
