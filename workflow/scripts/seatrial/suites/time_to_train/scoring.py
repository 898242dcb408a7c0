"""The rules' two scores, each with and without the time that staging took."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from seatrial.core.config.units import counted
from seatrial.core.errors import SeatrialError
from seatrial.suites.time_to_train.mllog import Run

LEAST_RUNS = 3  # for an olympic mean


class TooFewRunsError(SeatrialError):
    """Fewer runs count than a score needs."""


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


def time_to_solution(runs: Sequence[Run], needed: int, crashed: Sequence[str] = ()) -> Times:
    """The olympic mean. A run that fails counts as the slowest, and two void it.

    `crashed` names the set's other logs, which hold no whole run.
    """
    _require_alike(runs)
    if (count := len(runs) + len(crashed)) < needed:
        raise TooFewRunsError(f"Too few runs: {counted(count, 'run')}, and a score needs {needed}.")
    if len(failed := [*(run.name for run in runs if not run.converged), *crashed]) > 1:
        workload = runs[0].workload
        raise SeatrialError(
            f"{len(failed)} of {count} runs did not reach {workload.quality_key} "
            f"{workload.target} or were aborted, and the rules allow one: {_names(failed)}."
        )
    each = [elapsed([run]) for run in runs if run.converged]

    def olympic(times_s: list[float]) -> float:
        return fmean(sorted(times_s)[1 : count - 1])

    staged = [x.with_staging_s for x in each if x.with_staging_s is not None]
    return Times(
        olympic([x.logged_s for x in each]),
        olympic([x.without_staging_s for x in each]),
        olympic(staged) if len(staged) == len(each) else None,
    )


def time_to_train_all(instances: Sequence[Run], needed: int) -> tuple[Times, list[Run]]:
    """Also returns the instances that count. Those that failed are pruned."""
    _require_alike(good := [run for run in instances if run.converged])
    if len(good) < needed:
        raise TooFewRunsError(
            f"Too few runs: {len(good)} of {len(instances)} instances converged, and a score "
            f"needs {needed}."
        )
    return elapsed(good), good


def _require_alike(runs: Sequence[Run]) -> None:
    for fact, of in (("benchmark", "benchmarks"), ("units", "sizes"), ("is_smoke", "scales")):
        kinds = {getattr(run, fact): run.name for run in runs if getattr(run, fact) is not None}
        if len(kinds) > 1:
            raise SeatrialError(f"The logs are of different {of}: {_names(kinds.values())}.")
    first: dict[tuple[object, ...], Run] = {}
    for run in runs:
        # Two instances that start together can also stop in the same millisecond.
        facts = run.start_ms, run.stop_ms, run.seed, run.instance, run.qualities
        if (same := first.setdefault(facts, run)) is not run:
            raise SeatrialError(f"Two logs are of the same run: {_names([same.name, run.name])}.")


def _names(paths: Iterable[str]) -> str:
    return ", ".join(Path(path).name for path in paths)
