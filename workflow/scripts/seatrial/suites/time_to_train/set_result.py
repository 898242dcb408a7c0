"""The score of a set of runs. `seatrial score` can read its folder of logs."""

from statistics import harmonic_mean

from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import LOGS, RESULT, result_digest
from seatrial.core.result import Check, Outcome, Result
from seatrial.suites.time_to_train import scoring
from seatrial.suites.time_to_train.measurements import of_times, staging_bandwidth
from seatrial.suites.time_to_train.mllog import Run
from seatrial.suites.time_to_train.specs import SetSettings


def measure(job: Job) -> Outcome:
    folders = job.spec.settings_as(SetSettings).runs
    sources = {x: result_digest(job.campaign_dir / x) or "" for x in folders}
    results = [Result.load(job.campaign_dir / x / RESULT) for x in folders]
    if reasons := [x.reason for x in results if x.status == "not run"]:
        return Outcome.not_run(reasons[0]).model_copy(update={"sources": sources})
    # From the logs: what an earlier release stored of a run does not say whether it was aborted.
    names = [result.details["run"]["name"] for result in results]
    logs = {
        name: (job.campaign_dir / folder / LOGS / name).read_text("utf-8")
        for folder, name in zip(folders, names, strict=True)
    }
    runs = [Run.of(name, text.split("\n")) for name, text in logs.items()]
    try:
        times = scoring.time_to_solution(runs, len(runs))
    except SeatrialError as error:
        advice = "The rules forbid picking runs. To repeat them all, remove their folders."
        raise SeatrialError(f"{error} {advice}") from None
    conditions = results[0].details["conditions"] | {"runs": len(runs)}
    found = of_times("time_to_train", times, conditions, runs)
    all_measured = (m for result in results for m in result.measurements)
    if rates := tuple(m.value for m in all_measured if m.metric == "staging_bandwidth"):
        mean = harmonic_mean(rates)
        found.append(staging_bandwidth(value=mean, conditions=conditions, samples=rates))
    warnings = [x for result in results for x in result.warnings if x != result.details["no_score"]]
    failed = [run for run in runs if not run.converged]
    warnings += [f"{run.name} {run.failure}, and counts as the slowest." for run in failed]
    if len(runs) != (needed := runs[0].workload.runs) and job.spec.scale == "full":
        warnings.append(f"The rules ask for {needed} runs, and this score is of {len(runs)}.")
    converged = f"{len(runs) - len(failed)} of {len(runs)} runs reached the target"
    return Outcome(
        checks=(Check(name="no more than one run failed to converge", evidence=converged),),
        warnings=tuple(dict.fromkeys(warnings)),
        measurements=tuple(found),
        details={
            "of": results[0].spec.benchmark,
            "placement": results[0].details["placement"],
            "traces": {k: v for x in results for k, v in x.details["traces"].items()},
        },
        sources=sources,
        logs=logs,
    )
