"""Plan `seeded-training`: its settings, its work, its cases and its metrics."""

from collections.abc import Iterator
from typing import NamedTuple

from pydantic import Field

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.config.settings import Count, Settings
from seatrial.core.document import Record
from seatrial.core.metrics import Metric
from seatrial.core.plan import Case, Cost
from seatrial.core.spec import Spec
from seatrial.suites.node.models.llama_shape import LlamaShape

RUNS = 2  # on each device, so that it is also compared with itself
STEP_TIME = Metric("step_time", "ms", "lower")
_STEPS = {"full": 500, "smoke": 20}
_START_S = 15  # for the rank and then its processes to import torch, and to fill the weights
_SLOWEST_START_S = 150


class Work(NamedTuple):
    shape: LlamaShape
    batch: int
    length: int
    step_s: float  # as assumed for the plan
    slowest_step_s: float


# By the kind of device and never by its memory, so that peers do the same work. A GPU's products
# have more tiles than it has multiprocessors, so that each of those takes part.
GPU_WORK = Work(LlamaShape(4, 1024, 8, 2, 2816, 4096), 16, 512, 0.04, 1.0)
CPU_WORK = Work(LlamaShape(2, 128, 4, 2, 352, 256), 4, 64, 0.02, 0.5)


class SeededSettings(Settings):
    seed: int = Field(
        42, ge=0, lt=2**63, description="The random seed of the weights and the data."
    )
    steps: Count | None = Field(
        None,
        ge=10,
        le=100_000,
        description="Training steps in each of a device's two runs. By default 500.",
    )


class Seeded(Record):
    seed: int
    steps: int


def cases(benchmark: Benchmark, asked: SeededSettings, scope: Scope) -> Iterator[Case]:
    seeded = Seeded(seed=asked.seed, steps=asked.steps or _STEPS[scope.scale])
    for node, alone in scope.running(benchmark.name).each_node().items():
        work, steps = GPU_WORK if alone.first_node.gpus else CPU_WORK, RUNS * seeded.steps
        cost = Cost(
            seconds=_START_S + steps * work.step_s,
            slowest_s=_SLOWEST_START_S + steps * work.slowest_step_s,
        )
        yield benchmark.case(f"{benchmark.name}-{node}", seeded, alone, cost=cost)


def metrics(spec: Spec) -> list[Metric]:
    """A loss is no metric: it would be set against a median, and it has to match exactly."""
    return [STEP_TIME]
