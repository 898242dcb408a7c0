"""A training run: one rank emulates one accelerator, and storage has to keep it fed."""

import resource
import secrets
from dataclasses import asdict

from seatrial.core import machine
from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError
from seatrial.core.histogram import merged
from seatrial.core.result import Conditions, Outcome
from seatrial.core.spec import Scale
from seatrial.core.units import GIB, KIB, MIB, format_quantity
from seatrial.core.world import World
from seatrial.suites.storage import contents, evidence, metrics, sizing
from seatrial.suites.storage.cache import CacheKeeper, Policy
from seatrial.suites.storage.cases import TrainingRun
from seatrial.suites.storage.dataset import Dataset, Found, Shape, find
from seatrial.suites.storage.epoch import run_epoch, sharpen_sleep
from seatrial.suites.storage.loader import Loader
from seatrial.suites.storage.reader import Reader
from seatrial.suites.storage.schedule import Schedule
from seatrial.suites.storage.shuffle import Shuffle
from seatrial.suites.storage.workloads import PARAMETERS, workload

_VERIFIED_BYTES = 64 * MIB  # by each rank, or one file if that is more
_MOST_VERIFIED_FILES = 64


def measure(job: Job, world: World) -> Outcome | None:
    run = job.spec.settings_as(TrainingRun)
    chosen, shape = run.workload, run.place.shape
    memory_by_host = dict(world.allgather((world.host, machine.memory_gib() * GIB)))
    memory_bytes = sum(memory_by_host.values())
    assumed_bytes = (run.host_memory_bytes or 0) * len(memory_by_host) or memory_bytes
    files = chosen.files or sizing.files_by_rules(
        shape, world.size, chosen.batch_size, assumed_bytes
    )
    schedule = Schedule(chosen, files, sizing.steps_per_epoch(chosen, world.size, files))
    dataset = _dataset(world.broadcast(find(run.place) if world.rank == 0 else None), files)
    seed: int = world.broadcast(secrets.randbits(32) if chosen.seed is None else chosen.seed)
    # The 5× rule is relied on only where it holds for the memory that the hosts really have.
    # A step limit shrinks the dataset to what one epoch reads.
    files_read = schedule.samples * world.size // chosen.samples_per_file
    outgrown = (files_read if schedule.is_cut else files) >= sizing.files_for_memory(
        shape, memory_bytes
    )
    policy: Policy = "outgrow" if outgrown and run.cache == "evict" else run.cache

    record = _train(schedule, CacheKeeper(policy, dataset, shape, schedule, world), world, seed)
    (verified,) = world.sums(_verify_some(dataset, shape, files, world, seed))
    records = world.gather(record)
    if world.rank:
        return None

    cache = evidence.judge_cache(policy, chosen, records)
    changed = _changed_parameters(run, job.spec.scale or "full")
    conditions: Conditions = {
        "model": run.model,
        "accelerator": f"emulated {run.accelerator}",
        "accelerators": world.size,
        "files": files,
        "cache": cache.label,
        **changed,
    }
    compute_s = (schedule.steps - 1) * chosen.step_time_s
    floor = round(100 * chosen.au_floor, 9)
    measurements = metrics.measurements(records, compute_s, floor, conditions)
    au, _, rate = measurements[:3]
    shown_au, shown_rate = (format_quantity(m.value, m.unit) for m in (au, rate))
    print(f"AU {shown_au} (floor {floor:g}%), {shown_rate}")
    by_rules = sizing.files_by_rules(shape, world.size, chosen.batch_size, memory_bytes)
    return Outcome(
        checks=(*evidence.check_work(schedule, shape, records, verified), *cache.checks),
        warnings=(
            *cache.warnings,
            *evidence.client_warnings(records),
            *(evidence.size_warnings(files, by_rules) if job.spec.scale == "full" else ()),
        ),
        measurements=tuple(measurements),
        details={
            "au_floor_met": au.value >= floor,
            "dataset": str(dataset.root),
            "file_system": machine.file_system(dataset.root),
            "files": files,
            "files_by_rules": by_rules,
            "steps_per_epoch": schedule.steps,
            "short_epoch": schedule.is_short,
            "transfer_bytes": schedule.transfer_bytes,
            "seed": seed,
            "cache_policy": policy,
            "changed_parameters": changed,
            "read_latency_ns": merged(r.read_latency for r in records).buckets(),
            "ranks": [[asdict(epoch) for epoch in r.epochs] for r in records],
        },
    )


def _dataset(found: Found, files: int) -> Dataset:
    total = found.layout.total if found.layout else 0
    if not found.layout or total < files:
        raise SeatrialError(
            f"Too few files: {found.root} holds {total:,} and this run needs {files:,}. "
            "Run the campaign, which generates the dataset first."
        )
    return Dataset(found.root, found.layout)


def _train(schedule: Schedule, keeper: CacheKeeper, world: World, seed: int) -> metrics.RankRecord:
    chosen = schedule.workload
    readers = [Reader(chosen, schedule.transfer_bytes) for _ in range(schedule.readers)]
    sharpen_sleep()
    epochs: list[metrics.Epoch] = []
    for epoch in range(chosen.epochs):
        order = f"{seed} {epoch}"
        residency = keeper.before_epoch(epoch, order)
        loader = Loader(schedule, keeper.dataset, readers, world.rank, order)
        timing = run_epoch(loader, world, schedule.steps, chosen.step_time_s)
        samples = loader.finish()
        size_bytes = sum(r.bytes_read for r in readers) - sum(e.size_bytes for e in epochs)
        epochs.append(metrics.Epoch(timing, samples, size_bytes, residency))
        if world.rank == 0:
            print(f"epoch {epoch + 1} of {chosen.epochs}: {timing.elapsed_s:.1f} s", flush=True)
    reads, opens = zip(*(reader.latencies() for reader in readers), strict=True)
    return metrics.RankRecord(
        host=world.host,
        cpus=machine.usable_cpus(),
        peak_memory_bytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * KIB,
        epochs=epochs,
        read_latency=merged(reads),
        open_latency=merged(opens),
    )


def _verify_some(dataset: Dataset, shape: Shape, files: int, world: World, seed: int) -> int:
    """Checksums cost about as much CPU as the reads, so a sample is checked after the clock."""
    order = Shuffle(files, f"{seed} verify")
    count = size_bytes = 0
    for position in range(world.rank, files, world.size):
        size_bytes += contents.verify(shape, dataset.path(order[position]))
        count += 1
        if size_bytes >= _VERIFIED_BYTES or count == _MOST_VERIFIED_FILES:
            break
    return count


def _changed_parameters(run: TrainingRun, scale: Scale) -> Conditions:
    """How the workload departs from the table, in what bears on its figures or their floor."""
    usual = dict(workload(run.model, run.accelerator, scale, {}))
    return {
        PARAMETERS[name]: str(value).lower() if isinstance(value, bool) else value
        for name, value in run.workload
        if value != usual[name] and name not in ("files", "seed")
    }
