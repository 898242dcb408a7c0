"""A training run: one rank emulates one accelerator, and storage has to keep it fed."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict

from seatrial.core import in_use
from seatrial.core.authorship import writer_name
from seatrial.core.benchmark import Job
from seatrial.core.config.units import GIB, MIB, format_quantity
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.world import World
from seatrial.core.result import Check, Conditions, Outcome
from seatrial.core.system import machine
from seatrial.suites.storage import clients
from seatrial.suites.storage.checkpoint.in_training import TrainingCheckpoints
from seatrial.suites.storage.dataset import contents
from seatrial.suites.storage.dataset.layout import Dataset, Found, Shape, find
from seatrial.suites.storage.rules import divisions as rules
from seatrial.suites.storage.specs import TrainingRun
from seatrial.suites.storage.training import evidence, metrics, sizing
from seatrial.suites.storage.training.cache import CacheControl, Policy
from seatrial.suites.storage.training.feed import feed
from seatrial.suites.storage.training.histogram import merged
from seatrial.suites.storage.training.schedule import Schedule
from seatrial.suites.storage.training.shuffle import Shuffle
from seatrial.suites.storage.training.workloads import outside_rules, workload

_VERIFIED_BYTES = 64 * MIB  # by each rank, or one file if that is more
_MAX_VERIFIED_FILES = 64
_OUTSIDE = " (outside MLPerf's rules)"


def measure(job: Job, world: World) -> Outcome | None:
    run = job.spec.settings_as(TrainingRun)
    chosen, shape = run.workload, run.place.shape
    if reason := world.broadcast(chosen.why_unavailable(job.node)):
        return Outcome.not_run(reason)
    described = clients.describe(world)
    memories = [host["memory_gib"] * GIB for host in described["hosts"].values()]
    files = run.files_for(world.size, memories)
    schedule = Schedule(chosen, files, sizing.steps_per_epoch(chosen, world.size, files))
    found: Found = world.broadcast(find(run.place) if world.rank == 0 else None)
    dataset = _dataset(found, files)
    seed: int = world.broadcast(secrets.randbits(32) if chosen.seed is None else chosen.seed)
    policy = _policy(run, schedule, world.size, sum(memories))
    control = CacheControl(policy, dataset, schedule, world)
    with ExitStack() as held:
        if world.rank == 0 and found.marker:
            is_writer = found.marker.writer == writer_name(job.campaign_dir)
            held.enter_context(in_use.using(dataset.root, job.campaign_dir, is_writer=is_writer))
        checkpoints = TrainingCheckpoints(run, schedule.steps, job.campaign_dir, world.rank, held)
        if world.local_rank == 0:
            dataset.refresh_folders()
        own_cache = clients.own_cache_at(dataset.root, world, direct=chosen.direct)
        record = feed(schedule, dataset, world, seed, control.before_epoch, checkpoints.after_epoch)
        (verified,) = world.sums(_verify_some(dataset, shape, files, world, seed))
        checkpoint_checks = list(checkpoints.checks())
    records = world.gather(record)
    if world.rank:
        return None

    cache = evidence.judge_cache(policy, chosen, records, own_cache)
    default = workload(run.model, run.accelerator, job.spec.scale or "full", {})
    changed = chosen.changes(default, but=("files", "seed"))
    ruled_bytes = rules.ruled_memory_bytes(x["memory_gib"] for x in described["hosts"].values())
    ruling = rules.training(run, job.spec.ranks_by_node(), ruled_bytes, files)
    outside = outside_rules(run.model, run.accelerator, chosen)
    conditions: Conditions = {
        "model": run.model,
        "accelerator": f"emulated {run.accelerator}" + (_OUTSIDE if outside else ""),
        "accelerators": world.size,
        "files": files,
        "cache": cache.label,
        "rules": ruling.version,
        **({"run": "warm-up"} if run.warm_up else {}),
        **changed,
    }
    compute_s = (schedule.steps - 1) * chosen.step_time_s
    measurements = metrics.measurements(records, compute_s, chosen.floor_percent, conditions)
    au, _, rate = measurements[:3]
    shown_au, shown_rate = (format_quantity(m.value, m.unit) for m in (au, rate))
    print(f"AU {shown_au} (floor {chosen.floor_percent:g}%), {shown_rate}")
    least = workload(run.model, run.accelerator, "full", {}).floor_percent
    folders = rules.folders(ruling.version, dataset.root, job.campaign_dir)
    ruling = ruling.and_also([rules.utilization(au.value, least), *folders])
    by_rules = sizing.files_by_rules(shape, world.size, chosen.batch_size, ruled_bytes)
    too_few = f"The run read {files:,} files. For these hosts, the rules ask for {by_rules:,}."
    intact = f"{verified:,} of {files:,} files, picked at random, after the run"
    return Outcome(
        checks=(
            *evidence.check_work(schedule, shape, records),
            Check(name="checksums hold", evidence=intact),
            *cache.checks,
            *checkpoint_checks,
        ),
        warnings=(
            *([outside] if outside else []),
            *cache.warnings,
            *evidence.client_warnings(records),
            *evidence.loader_warnings(schedule, default),
            *_shuffle_warnings(schedule),
            *([too_few] if job.spec.scale == "full" and files < by_rules else []),
        ),
        measurements=(*measurements, *checkpoints.measurements()),
        details={
            "au_floor_met": au.value >= chosen.floor_percent,
            "longest_waits": metrics.longest_waits(records),
            "rules": ruling.model_dump(),
            "dataset": str(dataset.root),
            "file_system": machine.file_system(dataset.root),
            "files": files,
            "files_by_rules": by_rules,
            "subfolders": dataset.layout.subfolders,
            "steps_per_epoch": schedule.steps,
            "short_epoch": schedule.is_short,
            "read_pattern": "DataLoader" if chosen.loader == "pytorch" else chosen.pattern,
            "transfer_bytes": schedule.transfer_bytes,
            "seed": seed,
            "cache_policy": policy,
            "changed_parameters": changed,
            "read_latency_ns": merged(r.read_latency for r in records).buckets(),
            "ranks": [[asdict(epoch) for epoch in r.epochs] for r in records],
            **described,
        },
    )


def _shuffle_warnings(schedule: Schedule) -> Iterator[str]:
    if schedule.workload.shuffle_size and not schedule.shuffle_buffer:
        yield (
            "reader.shuffle_size had no effect: only TensorFlow's loader has a shuffle buffer, and "
            "only with reader.sample_shuffle on and more than two samples."
        )
    if schedule.held_samples < schedule.shuffle_buffer:
        yield (
            f"The shuffle buffer held {schedule.held_samples:,} samples, not "
            f"{schedule.shuffle_buffer:,}. It fills during the first step, which AU leaves out, so "
            "it may hold at most 1% of an epoch."
        )


def _policy(run: TrainingRun, schedule: Schedule, ranks: int, memory_bytes: int) -> Policy:
    """The 5× rule is relied on only where it holds for the memory that the hosts really have."""
    shape, files = run.place.shape, schedule.files
    if schedule.has_step_limit:  # A step limit shrinks the dataset to what one epoch reads.
        files = schedule.samples * ranks // shape.samples_per_file
    outgrown = files >= sizing.files_for_memory(shape, memory_bytes)
    return "outgrow" if outgrown and run.cache == "evict" else run.cache


def _dataset(found: Found, files: int) -> Dataset:
    total = found.layout.total if found.layout else 0
    if not found.layout or total < files:
        raise SeatrialError(
            f"Too few files: {found.root} holds {total:,} of this format, size and spread, and "
            f"this run needs {files:,}. Generate them first: a campaign does, and so does "
            "the `datagen` command of `seatrial storage`, with the same dataset parameters."
        )
    return Dataset(found.root, found.layout)


def _verify_some(dataset: Dataset, shape: Shape, files: int, world: World, seed: int) -> int:
    """Checksums cost about as much CPU as the reads, so only a sample is verified, untimed."""
    order = Shuffle(files, f"{seed} verify")
    count = size_bytes = 0
    for position in range(world.rank, files, world.size):
        size_bytes += contents.verify(shape, dataset.path(order[position]))
        count += 1
        if size_bytes >= _VERIFIED_BYTES or count == _MAX_VERIFIED_FILES:
            break
    return count
