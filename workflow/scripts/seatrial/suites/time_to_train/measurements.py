"""Turn a run's log, or a score, into measurements."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from seatrial.core.result import Conditions, Measurement
from seatrial.suites.time_to_train.mllog import ABORTED, Run
from seatrial.suites.time_to_train.scoring import Times, elapsed

staging_bandwidth = partial(Measurement, metric="staging_bandwidth", unit="B/s", better="higher")


def of_times(
    metric: str, times: Times, conditions: Conditions, runs: Sequence[Run] = ()
) -> list[Measurement]:
    time = partial(Measurement, unit="s", better="lower", conditions=conditions)
    each = [elapsed([run]) for run in runs if run.converged]
    samples = tuple(x.without_staging_s for x in each)
    found = [time(metric=metric, value=times.without_staging_s, samples=samples)]
    if (whole_s := times.with_staging_s) is not None:
        samples = tuple(x.with_staging_s for x in each if x.with_staging_s)
        found.append(time(metric=f"{metric}_with_staging", value=whole_s, samples=samples))
    return found


def of_run(run: Run, conditions: Conditions) -> list[Measurement]:
    """A run that did not converge gets no time, as it could be mistaken for a fast one."""
    return of_times("time_to_train", elapsed([run]), conditions) if run.converged else []


def why_no_score(run: Run) -> str:
    if run.failure == ABORTED:
        return "Its log says that it was aborted, so it has no time, although it met the target."
    key, target = run.workload.quality_key, run.workload.target
    best = f"no valid {key}" if run.best is None else f"{key} {run.best:.4g} at best"
    return "" if run.converged else f"It did not converge: {best}, and the target is {target}."


def trace(run: Run, spent_s: dict[str, float]) -> dict[str, Any]:
    """For the report. `spent_s` splits the run into phases, which the log alone does not."""
    spans_ms = {"initialization": run.init_ms, "staging": run.staging_ms}
    phases_s = {name: (span[1] - span[0]) / 1000 for name, span in spans_ms.items() if span}
    start_ms = run.without_staging_from_ms
    return {
        "converged": run.converged,
        "quality_key": run.workload.quality_key,
        "target": run.workload.target,
        "quality": [[(time_ms - start_ms) / 1000, value] for time_ms, value in run.qualities],
        "phases_s": phases_s | (spent_s or {"training": (run.stop_ms - start_ms) / 1000}),
    }
