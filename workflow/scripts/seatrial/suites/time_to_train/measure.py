"""Train CosmoFlow on all the devices of the case's nodes, or several models on them at once."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from seatrial.core import owned
from seatrial.core.benchmark import Job
from seatrial.core.config.units import counted, format_bytes
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.gpu_workers import GpuWorkers
from seatrial.core.result import Check, Conditions, Measurement, Outcome
from seatrial.core.system import machine, shared_names
from seatrial.core.system.own_cache import own_cache
from seatrial.suites.time_to_train import inputs, measurements, records, scoring, worker
from seatrial.suites.time_to_train.mllog import Run
from seatrial.suites.time_to_train.specs import RunSettings
from seatrial.suites.time_to_train.training import why_no_tf32
from seatrial.suites.time_to_train.worker import Assignment, WorkerResult
from seatrial.suites.time_to_train.workloads import RECIPES, SPLITS

if TYPE_CHECKING:
    from seatrial.core.execution.world import World

_NOTABLE_WAIT = 0.25


def measure(job: Job, world: "World") -> Outcome | None:
    settings, workers = job.spec.settings_as(RunSettings), GpuWorkers(job.node, world)
    if settings.method.precision == "tf32":
        lack = next(filter(None, map(why_no_tf32, workers.devices)), "")
        lacks = world.allgather(lack and f"{job.node} cannot train in tf32: {lack}.")
        if reason := next(filter(None, lacks), ""):
            return Outcome.not_run(reason)
    shared_names.refresh(settings.root, *SPLITS)
    work = _assignment(job, settings, world, len(workers.hosts))
    if work.staged:
        owned.remove(work.staged)
        owned.claim(work.staged)
    try:
        with owned.using(None if world.rank else work.root, job.campaign_dir):
            results = workers.run(worker.serve, work)
    finally:
        if work.staged:
            owned.remove(work.staged)
    if world.rank:
        return None
    device = workers.devices[0]
    conditions: Conditions = {
        "model": "cosmoflow" if work.scale == "full" else "small cosmoflow",
        "device": device.model if device.is_gpu else f"CPU ({machine.cpu_model()})",
        "ranks": len(workers.hosts),
        "nodes": world.size,
        "precision": settings.method.precision,
        "data": "staged" if work.staged else "in place",
    }
    return _outcome(settings, work, results, conditions, workers)


def _assignment(job: Job, settings: RunSettings, world: "World", ranks: int) -> Assignment:
    scale, root, method = job.spec.scale or "full", Path(settings.root), settings.method
    names = world.broadcast(None if world.rank else [records.listing(root / x) for x in SPLITS])
    first_seed = world.broadcast(settings.seed_or_random())
    devices = inputs.devices_for_each_model(settings, ranks)
    inputs.require_a_batch(settings, scale, len(names[0]), devices)
    staged = inputs.staged_folder(settings, scale, job.node)
    models = settings.throughput.models if settings.throughput else 1
    seeds = {settings.number + index: first_seed + index for index in range(models)}
    return Assignment(scale, method, root, names, staged, seeds, devices)


def _outcome(
    settings: RunSettings,
    work: Assignment,
    results: list[WorkerResult],
    conditions: Conditions,
    workers: GpuWorkers,
) -> Outcome:
    logs = {number: text for result in results for number, text in result.logs.items()}
    runs = {n: Run.of(f"result_{n}.txt", logs[n].splitlines()) for n in sorted(logs)}
    spent_s = {n: result.spent_s[n] for result in results for n in result.logs}
    first, (checks, warnings) = runs[settings.number], _evidence(work, results)
    if settings.throughput:
        conditions |= {"ranks_a_model": work.devices}
        found, no_score = _of_throughput([*runs.values()], settings.needed, conditions)
        if pruned := sum(not run.converged for run in runs.values()):
            warnings.append(f"{pruned} of {len(runs)} models did not converge, and do not count.")
    else:
        found = measurements.of_run(first, conditions)
        found += _of_training(settings.number, results, conditions)
        no_score = measurements.why_no_score(first)
    # Two models on one node read the same files, and the second finds them in memory.
    groups_by_host = {(host, rank // work.devices) for rank, host in enumerate(workers.hosts)}
    if first.staging_ms and len(groups_by_host) == len(set(workers.hosts)):
        took_s = max(first.staging_ms[1] - first.staging_ms[0], 1) / 1000
        rate = sum(x.source.size_bytes for x in results) / took_s
        found.append(measurements.staging_bandwidth(value=rate, conditions=conditions))
    if any(m.metric == "data_wait" and m.value > 100 * _NOTABLE_WAIT for m in found):
        warnings.append("A device waited for data for over a quarter of the run; see data_wait.")
    pruned_in = "pruned_results/" if settings.throughput else ""
    return Outcome(
        checks=tuple(checks),
        warnings=tuple(dict.fromkeys(filter(None, [no_score, *workers.warnings, *warnings]))),
        measurements=tuple(found),
        details={
            "run": first.model_dump(),
            "conditions": conditions,
            "no_score": no_score,
            "traces": {str(n): measurements.trace(run, spent_s[n]) for n, run in runs.items()},
            "placement": _placement(work, results),
            "parameters": results[0].parameters,
        },
        logs={("" if x.converged else pruned_in) + x.name: logs[n] for n, x in runs.items()},
    )


def _of_throughput(runs: list[Run], needed: int, of: Conditions) -> tuple[list[Measurement], str]:
    """The score, or why there is none. Failing would lose the logs, and retry until lucky."""
    try:
        times, scored = scoring.time_to_train_all(runs, needed)
    except SeatrialError as error:
        return [], str(error)
    found = measurements.of_times("time_to_train_all", times, of | {"models": len(scored)})
    trained = Measurement(
        metric="models_trained", value=len(scored), unit="models", better="higher", conditions=of
    )
    return [*found, trained], ""


def _of_training(number: int, results: list[WorkerResult], of: Conditions) -> list[Measurement]:
    spent_s, measured = results[0].spent_s[number], partial(Measurement, conditions=of)
    rate = results[0].samples[number] / spent_s["training"]
    waited = max(x.waited_s for x in results) / (spent_s["training"] + spent_s["evaluation"])
    return [
        measured(metric="training_rate", value=rate, unit="samples/s", better="higher"),
        measured(metric="data_wait", value=100 * waited, unit="%", better="lower", role="detail"),
    ]


def _evidence(work: Assignment, results: list[WorkerResult]) -> tuple[list[Check], list[str]]:
    checks, warnings = [Check(name="the replicas agree", evidence="to the bit, at the end")], []
    if work.staged:
        evidence = "the CRC-32C of each, read back from its disk after the clock stopped"
        checks.append(Check(name="the staged files are intact", evidence=evidence))
    flushes = {"training": [x.flush for x in results]}
    flushes |= {"staging": [x.source for x in results]} if work.staged else {}
    for phase, each in flushes.items():
        folder = work.staged.parent if work.staged and phase == "training" else work.root
        share = sum(x.resident_bytes or 0 for x in each) / sum(x.size_bytes for x in each)
        if any(x.resident_bytes is None for x in each):
            warnings.append(f"The kernel does not show whether {phase} began with a cold cache.")
        elif share > worker.MAX_RESIDENT:
            warnings.append(f"{share:.0%} of the data was still in memory as {phase} began.")
        elif cache := own_cache(machine.file_system(folder)):
            warnings.append(
                f"That {phase} began with a cold cache is unproven: the data was evicted from the "
                f"page cache, and may have stayed in {cache}."
            )
        else:
            evidence = f"{share:.1%} was in the page cache. A server's cache cannot be seen."
            checks.append(Check(name=f"{phase} began with a cold cache", evidence=evidence))
    counts, whole = tuple(map(len, work.names)), RECIPES[work.scale].samples
    if counts != whole:
        warnings.append(
            f"The dataset has {counts[0]:,} and {counts[1]:,} samples, where the whole one has "
            f"{whole[0]:,} and {whole[1]:,}. Its times do not compare with others."
        )
    return checks, warnings


def _placement(work: Assignment, results: list[WorkerResult]) -> str:
    def named(folder: Path) -> str:
        return f"{folder} ({machine.file_system(folder)['type']})"

    size = format_bytes(sum(x.source.size_bytes for x in results[: work.devices]))
    text = (
        f"{sum(map(len, work.names)):,} files, {size}, start in {named(work.root)}. They are "
        f"split at random among a model's {counted(work.devices, 'rank')}. Each rank "
    )
    if not work.staged:
        return text + "reads its share in place, in a new order each epoch."
    verb = "unpacks" if work.method.unpack else "copies"
    target = named(work.staged.parent)
    return f"{text}{verb} its share to {target} on its node, and shuffles within it."
