"""Run a search's trials, reuse those that an earlier attempt finished, and report the result."""

from collections.abc import Iterator

from seatrial.core.benchmark import Job, Scope
from seatrial.core.config.units import counted, format_quantity
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.case_files import load_output
from seatrial.core.execution.steps import Steps
from seatrial.core.result import Check, Conditions, Measurement, Outcome, Result
from seatrial.suites.storage.dataset.datasize import inventory_memory_bytes
from seatrial.suites.storage.search.blame import blame
from seatrial.suites.storage.search.bracket import Trial, bracket, next_trial
from seatrial.suites.storage.search.trials import Trials
from seatrial.suites.storage.specs import SearchRequest, TrainingRun
from seatrial.suites.storage.table import CEILING, DATAGEN, TRAINING
from seatrial.suites.storage.training.workloads import workload


def measure(job: Job, steps: Steps) -> Outcome:
    request, nodes = job.spec.settings_as(SearchRequest), job.spec.nodes
    if reason := request.run.workload.why_unavailable(job.node):
        return Outcome.not_run(reason)
    manifest = load_output(job.campaign_dir / request.datagen / DATAGEN.output).details
    memory = {node: inventory_memory_bytes(job, node) for node in nodes}
    scope = Scope(job.spec.scale or "full", nodes, request.slots, memory)
    foreign = manifest["written_by"] != "Seatrial"
    trials = Trials(request, scope, manifest["layout"]["total"] if foreign else None)
    floor, (most, bound) = request.run.workload.floor_percent, trials.most()

    results: dict[Trial, Result] = {}
    history: dict[Trial, float] = {}
    files_on_disk = manifest["files"]
    while trial := next_trial(history, floor, len(nodes), most):
        case = trials.case(trial)
        if not (result := steps.stored(case)):
            files = case.spec.settings_as(TrainingRun).workload.files or 0
            if files > files_on_disk:
                _grow(steps, trials, files, trial)
                files_on_disk = files
            result = steps.run(TRAINING, case)
        results[trial], history[trial] = result, result.one("au").value
        steps.say(f"{case.spec.case}: AU {format_quantity(history[trial], '%')}, floor {floor:g}%")

    held, failed = bracket(history, floor)
    case = trials.ceiling(failed.accelerators if failed else held)
    ceiling = steps.stored(case) or steps.run(CEILING, case)
    limit, evidence = "none", f"The search stopped at {most:,}, a bound set by {bound}."
    if failed:
        limit, evidence = blame(results[failed], ceiling)
    holding = counted(held, "accelerator holds", "accelerators hold")
    steps.say(f"{holding} the floor. Limit: {limit}. {evidence}")

    run, confirmed = request.run, results.get(Trial("confirm", held))
    deciding = [x for x in (confirmed, failed and results[failed]) if x]
    default = workload(run.model, run.accelerator, scope.scale, {})
    changed = run.workload.changes(default, but=("seed",))
    seen = deciding[0].one("au").conditions
    conditions = {key: seen[key] for key in ("model", "accelerator", "cache", "rules")}
    conditions |= {"nodes": len(nodes), **changed}
    count = Measurement(
        metric="accelerators", value=held, unit="", better="higher", conditions=conditions
    )
    headlines = ("au", "samples_per_second", "bytes_per_second")
    warnings = [warning for result in (*deciding, ceiling) for warning in result.warnings]
    return Outcome(
        checks=tuple(_checks(held, failed, history, floor)),
        warnings=tuple(dict.fromkeys(warnings)),
        measurements=(
            count,
            *(confirmed.one(metric) for metric in headlines if confirmed),
            *ceiling.measurements,
            *_trial_measurements(results, conditions),
        ),
        details={
            "limit": limit,
            "evidence": evidence,
            "au_floor": floor,
            "changed_parameters": changed,
            **({"rules": confirmed.details["rules"]} if confirmed else {}),
        },
    )


def _grow(steps: Steps, trials: Trials, files: int, trial: Trial) -> None:
    try:
        steps.run(DATAGEN, trials.datagen(files))
    except SeatrialError as error:
        raise SeatrialError(
            f"{error} To end the search sooner, set max_accelerators below {trial.accelerators:,}; "
            "its finished probes are kept.",
            error.defect,
        ) from None


def _checks(
    held: int, failed: Trial | None, history: dict[Trial, float], floor: float
) -> Iterator[Check]:
    def seen(count: int) -> str:
        trials = (x for x in history if x.accelerators == count)
        readings = ", ".join(f"{format_quantity(history[x], '%')} ({x.kind})" for x in trials)
        return f"AU with {count:,} was {readings}; the floor is {floor:g}%"

    if held:
        yield Check(name="a whole run holds the floor at that count", evidence=seen(held))
    if failed:
        yield Check(name="one more accelerator does not", evidence=seen(failed.accelerators))


def _trial_measurements(
    results: dict[Trial, Result], conditions: Conditions
) -> Iterator[Measurement]:
    for trial, result in results.items():
        own = conditions | {"accelerators": trial.accelerators, "trial": trial.kind}
        for metric in ("au", "bytes_per_second"):
            changes = {"metric": f"trial_{metric}", "role": "detail", "conditions": own}
            yield result.one(metric).model_copy(update=changes | {"samples": ()})
