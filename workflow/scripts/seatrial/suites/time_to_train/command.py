"""A run by the user's own command. Seatrial starts it once, and it launches its own ranks."""

import time

from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import launchers, slurm
from seatrial.core.execution.process import out_of_time
from seatrial.core.execution.steps import Steps
from seatrial.core.result import Conditions, Outcome, require
from seatrial.core.system import shared_names
from seatrial.suites.time_to_train import measurements
from seatrial.suites.time_to_train.events import MARK, lines_of
from seatrial.suites.time_to_train.mllog import Run
from seatrial.suites.time_to_train.specs import RunSettings

_CLOCK_SKEW_S = 60


def measure(job: Job, steps: Steps) -> Outcome:
    settings = job.spec.settings_as(RunSettings)
    began_s, name = time.time() - _CLOCK_SKEW_S, f"result_{settings.number}.txt"
    lines = _log(job, settings, steps)
    run = Run.of("The command's log", lines).model_copy(update={"name": name})
    ended_s = time.time() + _CLOCK_SKEW_S
    is_fresh = began_s <= run.start_ms / 1000 and run.stop_ms / 1000 <= ended_s
    evidence = f"its times lie {'within' if is_fresh else 'outside'} the time that the command ran."
    checks = (
        require(run.benchmark == settings.model, "the right benchmark", f"it is {run.benchmark}."),
        require(is_fresh, "the log is of this run", evidence),
        require(
            run.nodes == len(job.spec.nodes),
            "it trained on the case's nodes",
            f"its number_of_nodes is {run.nodes}, and the case has {len(job.spec.nodes)}.",
        ),
    )
    conditions: Conditions = {"model": settings.model, "nodes": len(job.spec.nodes)}
    if run.units:
        conditions["ranks"] = run.units
    no_score = measurements.why_no_score(run)
    return Outcome(
        checks=checks,
        warnings=tuple(filter(None, [no_score, *(f"{name} {x}." for x in run.oddities)])),
        measurements=tuple(measurements.of_run(run, conditions)),
        details={
            "run": run.model_dump(),
            "conditions": conditions,
            "no_score": no_score,
            "traces": {str(settings.number): measurements.trace(run, {})},
            "placement": "The command places its own data, and flushes its own caches.",
        },
        logs={name: "".join(lines)},
    )


def _log(job: Job, settings: RunSettings, steps: Steps) -> list[str]:
    steps.folder.mkdir(parents=True, exist_ok=True)
    (path := steps.folder.absolute() / "mllog.txt").unlink(missing_ok=True)
    hosts, seed = ",".join(job.spec.nodes), settings.seed_or_random()
    variables = {"HOSTS": hosts, "RUN": settings.number, "SEED": seed, "LOG": path}
    printed: list[str] = []

    def on_line(line: str) -> None:
        steps.say(line.rstrip())
        if MARK in line:
            printed.append(line)

    assignments = [f"SEATRIAL_{key}={x}" for key, x in variables.items()]
    if steps.launch.transport == "slurm":
        for_launchers = slurm.variables_for_launchers(job.spec.nodes, steps.launch.cpus or 1)
        assignments += [f"{name}={value}" for name, value in for_launchers.items()]
    command = ["env", *assignments, *launchers.assignments({}, job.spec.env), *settings.command]
    ended = steps.follow(command, on_line, has_input=False)
    if ended.status is None:
        raise SeatrialError(out_of_time(steps.time_limit_s))
    if ended.status:
        raise SeatrialError(f"The command ended with {ended}. {ended.last_lines}".strip())
    shared_names.refresh(path)  # Another node may have written it.
    return [x for x in lines_of(path) if MARK in x] if path.exists() else printed
