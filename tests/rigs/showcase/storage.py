"""Storage: a set of training runs, two runs that miss their floor, a search and checkpoints."""

from dataclasses import asdict
from functools import partial

from seatrial.core.result import Measurement, Outcome
from seatrial.suites.storage.checkpoint import metrics as checkpoint_metrics
from seatrial.suites.storage.rules import divisions
from seatrial.suites.storage.rules.ruling import Ruling, rule
from seatrial.suites.storage.rules.set_result import sum_up
from seatrial.suites.storage.search import run_steps
from seatrial.suites.storage.search.blame import blame
from seatrial.suites.storage.search.bracket import bracket, next_trial
from seatrial.suites.storage.specs import TrainingRun
from seatrial.suites.storage.training import evidence, metrics, sizing
from seatrial.suites.storage.training.cache import Residency
from seatrial.suites.storage.training.epoch import Timing
from seatrial.suites.storage.training.histogram import Histogram
from seatrial.suites.storage.training.schedule import Schedule
from seatrial.suites.storage.training.workloads import is_mlperf_pair, workload
from tests.rigs.showcase.campaign import ALIVE, FILE_SYSTEM

_STORAGE_BYTES_PER_S, _MEMORY_BYTES = 76e9, 2**41
CLIENTS = ALIVE[:4]


def add(campaign):
    add_search(campaign)
    warm_up, *runs = (
        _add_run(campaign, f"resnet50-h100-x16-{x}", "resnet50", 16, warm_up=x == "warm-up")
        for x in ("warm-up", "run1", "run2", "run3", "run4", "run5")
    )
    folders = [x.spec.folder for x in runs]
    campaign.add(
        *("storage/resnet50-h100-x16", "set", CLIENTS, partial(sum_up, warm_up, runs, [])),
        settings={"warm_up": warm_up.spec.folder, "runs": folders},
        needs=(warm_up.spec.folder, *folders),
    )
    _add_run(campaign, "unet3d-h100-x32", "unet3d", 32)
    _add_run(campaign, "cosmoflow-h100-x16", "cosmoflow", 16, late_share=0.55)
    write = partial(checkpoints, campaign)
    campaign.add("storage/llama3-70b-x64", "checkpointing", ALIVE[:8], write, ranks=64)


def _run(model, warm_up=False):
    return TrainingRun(
        model=model, accelerator="h100", workload=workload(model, "h100", "full", {}),
        data_dir=FILE_SYSTEM["folder"], host_memory_bytes=None, cache="evict", warm_up=warm_up,
    )  # fmt: skip


def _add_run(campaign, name, model, count, *, warm_up=False, late_share=0.001):
    run = _run(model, warm_up)
    measure = partial(train, campaign, run, count, late_share)
    planned = {
        "ranks": count,
        "settings": run.model_dump(mode="json", by_alias=True),
        "seconds": 1500,
    }
    return campaign.add(f"storage/{name}", "training", CLIENTS, measure, **planned)


def train(campaign, run, count, late_share=0.001, bytes_per_s=_STORAGE_BYTES_PER_S):
    """Storage gives a fixed rate at the most. The ranks wake late by this share of each step."""
    chosen = run.workload
    files = run.files_for(count, [_MEMORY_BYTES] * len(CLIENTS))
    schedule = Schedule(chosen, files, sizing.steps_per_epoch(chosen, count, files))
    compute_s = (schedule.steps - 1) * chosen.step_time_s
    size_bytes = round(schedule.samples * chosen.sample_bytes)
    counted_s = max(count * size_bytes / bytes_per_s, compute_s * (1.02 + late_share))
    counted_s = campaign.near(counted_s, 0.002)
    (latency := Histogram()).add(campaign.random.lognormal(13.3, 0.7, 2000).astype(int).tolist())

    def epoch():
        late_s = compute_s * late_share
        data_s = campaign.near(0.8, 0.03) * (lost_s := counted_s - compute_s - late_s)
        timing = Timing(
            elapsed_s=counted_s + 2.5 * chosen.step_time_s, cpu_s=1.4 * counted_s,
            counted_s=counted_s, data_wait_s=data_s, barrier_wait_s=lost_s - data_s,
            oversleep_s=late_s,
        )  # fmt: skip
        return metrics.Epoch(timing, schedule.samples, size_bytes, Residency(256, 10**9, 0))

    records = [
        metrics.RankRecord(
            *(CLIENTS[rank * len(CLIENTS) // count], frozenset(range(224)), 3 * 10**8),
            *([epoch(), epoch()], latency, latency),
        )
        for rank in range(count)
    ]
    changed = _changed(run)
    conditions = {"model": run.model, "accelerator": f"emulated {run.accelerator}"}
    conditions |= {"accelerators": count, "files": files, "cache": "5x memory", "rules": "v2.0"}
    conditions |= changed
    conditions |= {"run": "warm-up"} if run.warm_up else {}
    found = metrics.measurements(records, compute_s, chosen.floor_percent, conditions)
    reasons = [
        divisions.utilization(found[0].value, chosen.floor_percent),
        rule(True, "No parameter is changed."),
    ]
    if not is_mlperf_pair(run.model, run.accelerator):
        reasons.append(divisions.counted_workload("v2.0", run.model, run.accelerator))
    details = {
        "longest_waits": metrics.longest_waits(records),
        "rules": Ruling.of("v2.0", reasons).model_dump(),
        "dataset": f"{run.data_dir}/{run.model}",
        "file_system": FILE_SYSTEM,
        "files": files,
        "files_by_rules": files,
        "steps_per_epoch": schedule.steps,
        "short_epoch": schedule.is_short,
        "transfer_bytes": schedule.transfer_bytes,
        "seed": int(campaign.random.integers(2**32)),
        "changed_parameters": changed,
        "ranks": [[asdict(x) for x in record.epochs] for record in records],
    }
    warnings = tuple(evidence.client_warnings(records))
    return Outcome(measurements=tuple(found), warnings=warnings, details=details)


def _changed(run):
    default = workload(run.model, run.accelerator, "full", {})
    return run.workload.changes(default, but=("files", "seed"))


def add_search(campaign):
    settings = {"run": _run("unet3d").model_dump(mode="json", by_alias=True)}
    spec = campaign.plan("storage/unet3d-h100-search", "search", CLIENTS, settings=settings)
    search(campaign, spec)


def search(campaign, spec, bytes_per_s=_STORAGE_BYTES_PER_S):
    run, results, history = TrainingRun.model_validate(spec.settings["run"]), {}, {}
    steps, settings = campaign.folder / spec.folder / "steps", spec.settings
    while trial := next_trial(history, 90, len(CLIENTS), 64):
        name = f"{trial.kind}-x{trial.accelerators}"
        own = {"benchmark": "training", "case": name, "ranks": trial.accelerators}
        own = spec.model_copy(update=own | {"settings": settings["run"]})
        (steps / name).mkdir(parents=True)
        outcome = train(campaign, run, trial.accelerators, bytes_per_s=bytes_per_s)
        results[trial] = campaign.store(own, outcome, steps / name, 200)
        history[trial] = results[trial].one("au").value
    held, failed = bracket(history, 90)
    in_memory = {"model": "unet3d", "accelerators": failed.accelerators, "data": "in memory"}
    of_client = partial(Measurement, better="higher", role="context", conditions=in_memory)
    measurements = (
        of_client(metric="client_au", value=99.6, unit="%"),
        of_client(metric="client_ceiling", value=212e9, unit="B/s"),
    )
    ceiling = results[failed].model_copy(update={"measurements": measurements})
    confirmed = [x for y, x in results.items() if (y.kind, y.accelerators) == ("confirm", held)]
    headlines = [x.one(metric) for x in confirmed for metric in ("au", "bytes_per_second")]
    conditions = {"model": "unet3d", "accelerator": "emulated h100", "cache": "5x memory"}
    conditions |= {"rules": "v2.0", "nodes": len(CLIENTS)} | _changed(run)
    most = Measurement(
        metric="accelerators", value=held, unit="", better="higher", conditions=conditions
    )
    limit, why = blame(results[failed], ceiling)
    outcome = Outcome(
        measurements=(
            *(most, *headlines, *measurements),
            *run_steps._trial_measurements(results, conditions),
        ),
        details={"limit": limit, "evidence": why, "changed_parameters": {}, "au_floor": 90}
        | ({"rules": confirmed[0].details["rules"]} if confirmed else {}),
    )
    campaign.store(spec, outcome, steps.parent, 60)


def checkpoints(campaign, slowdown=1, changed=()):
    size_bytes, records = 912 * 10**9, []
    for rank in range(64):
        passes = {
            phase: [
                checkpoint_metrics.Pass(0, campaign.near(seconds, 0.04) * slowdown)
                for _ in range(10)
            ]
            for phase, seconds in (("write", 19), ("read", 12))
        }
        moved = dict.fromkeys(passes, 10 * size_bytes // 64)
        records.append(
            checkpoint_metrics.RankRecord(
                ALIVE[rank // 8], passes, moved, storage_s=181, peak_memory_bytes=10**9
            )
        )
    conditions = {"model": "llama3-70b", "mode": "default", "ranks": 64, "size_bytes": size_bytes}
    conditions |= dict(changed)
    ruling = Ruling.of("v2.0", [divisions.cleared("evicted")])
    details = {"rules": ruling.model_dump(), "folder": "/lustre/seatrial/checkpoints/llama3-70b"}
    details |= {"file_system": FILE_SYSTEM, "files": 72, "tensor_fraction": 1}
    return Outcome(
        measurements=tuple(
            checkpoint_metrics.measurements(records, size_bytes, conditions, "evicted")
        ),
        details=details | {"changed_parameters": dict(changed)},
    )
