"""Group runs into sets: the latest runs of each configuration, which make one result together."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from seatrial.analysis.reckoning import Figure, of_set
from seatrial.cli.compat.storage.reports.runs import Found, Run, System
from seatrial.cli.compat.storage.summary import both_ways
from seatrial.core.document import digest
from seatrial.core.groups import grouped
from seatrial.core.result import Outcome, Result
from seatrial.suites.storage.rules.ruling import Ruling
from seatrial.suites.storage.rules.sequence import RUNS
from seatrial.suites.storage.rules.set_result import (
    latest_checkpoint_runs,
    latest_training_runs,
    sum_up,
)

_PHASE_KEYS = [f"{phase}_checkpoint_io_mean_GB_per_second" for phase in ("save", "load")]


@dataclass(frozen=True)
class RunSet:
    warm_up: Run | None
    runs: Sequence[Run]
    later: Sequence[Run] = ()  # calls after its last, such as a write that nothing has read yet
    outcome: Outcome | None = None  # None if Seatrial did not make the runs

    @property
    def results(self) -> list[Result]:
        return [run.result for run in self.runs if run.result]

    @property
    def system(self) -> System | None:
        return self.runs[0].system

    @property
    def figures(self) -> list[Figure]:
        return of_set([run.figures for run in self.runs])


def sets_of(found: Found) -> list[RunSet]:
    measured = [run for run in found.runs if run.command != "datagen"]
    ours = [(run.result.provenance.started, run) for run in measured if run.result]
    groups = [
        *_configurations([run for _, run in sorted(ours, key=lambda x: x[0])]),
        *grouped((run for run in measured if not run.result), _foreign_key).values(),
    ]
    return [_set(group, _starts(found, group[0].system)) for group in groups]


def _configurations(runs: Sequence[Run]) -> Iterator[list[Run]]:
    """A call that only reads joins the last that wrote its checkpoints, on whichever hosts."""
    groups: dict[Hashable, list[Run]] = {}
    writers: dict[Hashable, tuple[str, ...]] = {}
    for run, spec in ((x, x.result.spec) for x in runs if x.result):
        settings = {
            k: v for k, v in spec.settings.items() if k not in ("writes", "reads", "warm_up")
        }
        key = run.system, spec.ranks, digest(settings)
        if spec.settings.get("writes"):
            writers[key] = spec.nodes
        groups.setdefault((key, writers.get(key, spec.nodes)), []).append(run)
    yield from groups.values()


def _foreign_key(run: Run) -> Hashable:
    """Runs of a sweep are not averaged. The calls of checkpointing differ in their counts."""
    swept = [run.parameters.get(x) for x in ("dataset", "reader") if run.benchmark == "training"]
    return run.folder.parent, run.model, run.accelerator, run.ranks, run.hosts, digest(swept)


def _starts(found: Found, system: System | None) -> list[datetime]:
    """A job on another system does not come between two runs of this one."""
    if not system:
        return [start for _, start in found.starts]
    own = (system.organization, "results", system.name)
    return [start for folder, start in found.starts if _has_parts(folder.absolute(), own)]


def _has_parts(path: Path, parts: tuple[str, ...]) -> bool:
    return any(parent.parts[-len(parts) :] == parts for parent in path.parents)


def _set(group: list[Run], starts: Sequence[datetime]) -> RunSet:
    if not (results := [run.result for run in group if run.result]):
        return _foreign_set(group)
    if group[0].benchmark == "training":
        warm_up, counted = latest_training_runs(results)
    else:
        warm_up, counted = None, latest_checkpoint_runs(results)
    numbers = {id(result): number for number, result in enumerate(results)}
    runs = [group[numbers[id(result)]] for result in counted]
    outcome = sum_up(warm_up, counted, starts)
    ruling = no_better_than_ruled(outcome, [run.campaign_ruling for run in runs]).model_dump()
    return RunSet(
        warm_up=group[numbers[id(warm_up)]] if warm_up else None,
        runs=runs,
        later=group[numbers[id(counted[-1])] + 1 :],
        outcome=outcome.model_copy(update={"details": outcome.details | {"rules": ruling}}),
    )


def no_better_than_ruled(of_set: Outcome, exported: Sequence[Ruling | None]) -> Ruling:
    """The set's ruling, or that of its campaign, which saw jobs that the tree lacks."""
    own = Ruling.model_validate(of_set.details["rules"])
    ruled = next(filter(None, reversed(exported)), own)
    return own if ruled.allows(own.division) else ruled


def _foreign_set(group: list[Run]) -> RunSet:
    """In the order of their folders' names, which are their times."""
    if group[0].benchmark == "training":
        return RunSet(group[-RUNS - 1] if len(group) > RUNS else None, group[-RUNS:])
    last = {key: run.folder for run in group for key in _PHASE_KEYS if run.metric(key)}
    return RunSet(None, [run for run in group if run.folder in last.values()] or group[-1:])


def as_json(sets: Sequence[RunSet]) -> list[dict[str, Any]]:
    """Only Seatrial's own runs have the evidence for a ruling."""
    return [
        {
            "benchmark_type": first.benchmark,
            "model": first.model,
            "accelerator": first.accelerator,
            "num_processes": first.ranks,
            "warm_up": x.warm_up and str(x.warm_up.folder),
            "runs": [str(run.folder) for run in x.runs],
            "means": {m.metric: {"value": m.value, "unit": m.unit} for m in x.outcome.measurements},
            "scores": x.outcome.details["scores"],
            "rules": x.outcome.details["rules"],
            "warnings": x.outcome.warnings,
            **both_ways(x.figures),
        }
        for x in sets
        for first in x.runs[:1]
        if x.outcome
    ]
