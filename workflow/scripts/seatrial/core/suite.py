"""A suite's declaration: all that the rest of the program knows about it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.config.settings import Settings
from seatrial.core.metrics import Metric
from seatrial.core.plan import Case, Cost, Subject
from seatrial.core.spec import Spec


def planned_data(cases: list[Case]) -> Iterable[tuple[Case, Cost]]:
    return [(case, case.cost) for case in cases if case.cost and case.cost.files]


@dataclass(frozen=True, kw_only=True)
class Suite:
    name: str  # its key in the campaign file, and its folder in the results
    description: str
    settings: type[Settings] | None  # the model of its section; None if it has no section
    is_list: bool = False  # whether its section is a list of such entries
    benchmarks: tuple[Benchmark, ...]
    # For a suite whose benchmarks the user names: the one that runs them all.
    user_named: Benchmark | None = None
    # Its section as cases, each after those that it needs.
    plan: Callable[[Any, Scope], list[Case]]
    shared_storage: bool  # whether its cases load it. Such cases never run at the same time.
    subject: Subject
    # What `run --only` measures of its section on this many nodes. Without this, nothing.
    narrow: Callable[[Any, int], Any] | None = None
    # For `seatrial plan`: the data that these pending cases still have to write.
    to_write: Callable[[list[Case]], Iterable[tuple[Case, Cost]]] = planned_data
    # For `seatrial plan`: refusals(pending specs, each node's GPUs if known, on SLURM) yields why a
    # run would refuse them.
    refusals: Callable[[list[Spec], Mapping[str, int | None], bool], Iterable[str]] | None = None
    # clean(results folder, campaign's name, dry run) removes its data, and yields lines to print.
    clean: Callable[[Path, str, bool], Iterable[str]] | None = None
    # The module that its templates know as `report`. They are in `templates/` beside it. It is
    # named and not imported, as it may load matplotlib. Without one, the report has plain tables.
    report: str | None = None
    # All that a case can measure, on any hardware. It is asked of one case of each family.
    # Without this, a slip in a criterion shows only in the verdict.
    metrics: Callable[[Spec], Iterable[Metric]] | None = None
