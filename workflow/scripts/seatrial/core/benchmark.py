"""What a suite tells the rest of the program about a benchmark, and what it is given back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel

from seatrial.core.plan import RESULT, Case
from seatrial.core.result import Result
from seatrial.core.spec import Scale, Spec


@dataclass(frozen=True)
class Scope:
    """What the whole campaign decides for every suite."""

    scale: Scale
    nodes: tuple[str, ...]

    def each_node(self) -> dict[str, "Scope"]:
        return {node: replace(self, nodes=(node,)) for node in self.nodes}


@dataclass(frozen=True)
class Job:
    spec: Spec
    campaign_dir: Path  # where a preparing step finds the outputs of the steps before it


@dataclass(frozen=True)
class Benchmark:
    """A row in a suite's table.

    `module` is named, not imported, so that planning loads neither torch nor MPI. It defines
    `measure(job) -> Outcome` or, under MPI, `measure(job, world) -> Outcome | None`, where
    rank 0 returns the outcome.
    """

    suite: str
    name: str
    module: str
    method: int  # raise it when results before and after a change no longer compare
    mpi: bool = False
    bind_to_cores: bool = False
    requires: tuple[str, ...] = ()  # modules without which it is "not run"
    output: str = RESULT  # any other name marks a step that only prepares for a case
    scaled: bool = True  # whether the campaign's scale has any bearing on it
    # For a step that prepares something outside the results folder: is it still there?
    still_holds: Callable[[Result], bool] | None = None

    def case(
        self,
        name: str,
        settings: BaseModel,
        scope: Scope,
        *,
        ranks: int = 1,
        needs: tuple[str, ...] = (),
    ) -> Case:
        spec = Spec(
            suite=self.suite,
            benchmark=self.name,
            case=name,
            method=self.method,
            scale=scope.scale if self.scaled else None,
            nodes=scope.nodes,
            ranks=ranks,
            settings=settings.model_dump(mode="json", by_alias=True),
        )
        return Case(spec=spec, output=self.output, needs=needs)
