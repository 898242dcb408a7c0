"""The rules' two scores, each with and without the time that staging took."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from seatrial.core.errors import SeatrialError
from seatrial.suites.time_to_train.mllog import Run

LEAST_RUNS = 3  # for an olympic mean


@dataclass(frozen=True)
class Times:
    logged_s: float  # from run_start, whether or not staging came after it
    without_staging_s: float
    with_staging_s: float | None  # None: no staging was logged


def elapsed(runs: Sequence[Run]) -> Times:
    """From the first start to the last stop. Of one run, that is its own time."""

    def since(start_ms: Callable[[Run], float]) -> float:
        return (max(run.stop_ms for run in runs) - min(map(start_ms, runs))) / 1000

    staged = any(run.staging_ms for run in runs)
    return Times(
        since(lambda run: run.start_ms),
        since(lambda run: run.without_staging_from_ms),
        since(lambda run: run.with_staging_from_ms) if staged else None,
    )


def time_to_solution(runs: Sequence[Run], needed: int) -> Times:
    """The olympic mean. A run that does not converge counts as the slowest, and two void it."""
    _require_alike(runs, needed, "run" if len(runs) == 1 else "runs")
    if len(failed := [run for run in runs if not run.converged]) > 1:
        workload = runs[0].workload
        raise SeatrialError(
            f"{len(failed)} of {len(runs)} runs did not reach {workload.quality_key} "
            f"{workload.target}, and the rules allow one: {_names(failed)}."
        )
    each = [elapsed([run]) for run in runs if run.converged]

    def olympic(times_s: list[float]) -> float:
        return fmean(sorted(times_s)[1 : len(runs) - 1])

    staged = [x.with_staging_s for x in each if x.with_staging_s is not None]
    return Times(
        olympic([x.logged_s for x in each]),
        olympic([x.without_staging_s for x in each]),
        olympic(staged) if len(staged) == len(each) else None,
    )


def time_to_train_all(instances: Sequence[Run], needed: int) -> tuple[Times, list[Run]]:
    """Also returns the instances that count. Those that did not converge are pruned."""
    counted = [run for run in instances if run.converged]
    _require_alike(counted, needed, f"of {len(instances)} instances converged")
    if len({run.seed for run in counted} - {None}) < len(counted):
        raise SeatrialError("Each instance must log a different seed, and these do not.")
    return elapsed(counted), counted


def _require_alike(runs: Sequence[Run], needed: int, what: str) -> None:
    for fact, of in (("benchmark", "benchmarks"), ("units", "sizes"), ("is_smoke", "scales")):
        if len(kinds := {getattr(run, fact): run for run in runs}) > 1:
            raise SeatrialError(f"The logs are of different {of}: {_names([*kinds.values()])}.")
    if len(runs) < needed:
        raise SeatrialError(f"Too few runs: {len(runs)} {what}, and a score needs {needed}.")
    first: dict[tuple[object, ...], Run] = {}
    for run in runs:
        if (same := first.setdefault((run.start_ms, run.stop_ms, run.seed), run)) is not run:
            raise SeatrialError(f"Two logs are of the same run: {_names([same, run])}.")


def _names(runs: Sequence[Run]) -> str:
    return ", ".join(Path(run.name).name for run in runs)
