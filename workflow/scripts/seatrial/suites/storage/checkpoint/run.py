"""A checkpointing run: every rank writes its shards of each checkpoint, then restores them."""

import resource
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

from seatrial.core import in_use
from seatrial.core.benchmark import Job
from seatrial.core.config.units import GIB, KIB, counted, format_bytes
from seatrial.core.execution.world import World
from seatrial.core.result import Check, Conditions, Outcome, require
from seatrial.core.system import machine, shared_names
from seatrial.suites.storage import clients
from seatrial.suites.storage.checkpoint import metrics, store, transfer
from seatrial.suites.storage.checkpoint.metrics import Pass, RankRecord
from seatrial.suites.storage.checkpoint.models import checkpoints
from seatrial.suites.storage.checkpoint.shards import Shard, sharding
from seatrial.suites.storage.params import existing_folder
from seatrial.suites.storage.rules import divisions as rules
from seatrial.suites.storage.specs import CheckpointRun

_VERIFIED_BYTES = GIB  # by each rank
_UNSHIFTED = (
    "Despite checkpoint.recovery_rank_shift, some ranks restored shards of their own host. It "
    "needs two or more hosts, none of which has more than half of the ranks."
)

Files = dict[Path, Shard]  # one rank's files of one checkpoint


@dataclass(frozen=True)
class _Rank:
    run: CheckpointRun
    world: World
    record: RankRecord

    def write(self, checkpoints: list[Files], label: bytes) -> None:
        chosen = self.run.workload
        writer = transfer.Writer(label, checkpoints[0].values(), chosen.fsync, bool(chosen.direct))
        for files in checkpoints:
            time.sleep(self.run.workload.pause_s)
            self._timed("write", files, writer.write)
        self.record.moved_bytes["write"] = writer.bytes_written
        self.record.storage_s = writer.storage_s

    def require_written(self, checkpoints: list[Files]) -> list[transfer.Written]:
        if not self.run.writes:
            _refresh(checkpoints)
        return [
            transfer.require_written(*file, by_this_run=bool(self.run.writes))
            for files in checkpoints
            for file in files.items()
        ]

    def read(self, checkpoints: list[Files]) -> None:
        restorer = transfer.Restorer(checkpoints[0].values(), bool(self.run.workload.direct))
        for files in checkpoints:
            time.sleep(self.run.workload.pause_s)
            self.record.residency.append(transfer.evict(files))
            self._timed("read", files, restorer.read)
        self.record.moved_bytes["read"] = restorer.bytes_read

    def _timed(self, phase: str, files: Files, move: Callable[[Path, Shard], None]) -> None:
        self.world.barrier()
        started, start, cpu_start = time.time(), time.perf_counter(), time.process_time()
        for path, shard in files.items():
            move(path, shard)
        elapsed_s = time.perf_counter() - start
        if phase == "write":
            self.record.write_cpu_s += time.process_time() - cpu_start
        passes = self.record.passes.setdefault(phase, [])
        passes.append(Pass(started, elapsed_s))
        if times_s := self.world.gather(elapsed_s):
            print(f"{phase} {len(passes)}: {max(times_s):.2f} s", flush=True)


def _refresh(checkpoints: list[Files]) -> None:
    for files in filter(None, checkpoints):
        shared_names.refresh(next(iter(files)).parent, *(path.name for path in files))


def measure(job: Job, world: World) -> Outcome | None:
    run = job.spec.settings_as(CheckpointRun)
    shards = sharding(run.model, run.workload, world.size)
    (stored_bytes,) = world.sums(sum(map(transfer.file_bytes, shards.shards(world.rank))))
    folders = [store.step_folder(1, step + 1) for step in range(max(run.writes, run.reads))]
    root, described = run.place.root, clients.describe(world)
    rank = _Rank(run, world, RankRecord(world.host))

    def files_of(number: int) -> list[Files]:
        return [{root / x / shard.name: shard for shard in shards.shards(number)} for x in folders]

    with ExitStack() as held:
        existing_folder("checkpoint", run.place.folder)
        if world.rank == 0:
            if run.writes:
                needed = run.writes * shards.total.files, run.writes * stored_bytes
                store.prepare_folders(run.place, folders, *needed, job.campaign_dir)
            shared_names.refresh(root)
            held.enter_context(in_use.using(root, job.campaign_dir, is_writer=bool(run.writes)))
        world.barrier()
        if world.local_rank == 0:  # The last run's folders had the same names.
            shared_names.refresh(root, *folders)
        folder = root if root.exists() else Path(run.place.folder)
        own_cache = clients.own_cache_at(folder, world, direct=bool(run.workload.direct))
        # A host's own shards may be in a cache that cannot be emptied.
        shifts = bool(own_cache or run.workload.shifts_ranks)
        sources = metrics.restored_ranks(world.hosts) if shifts else range(world.size)
        own, restored = files_of(world.rank), files_of(sources[world.rank])
        if run.writes:
            rank.write(own, world.broadcast(store.new_label(job.campaign_dir)))
        written = rank.require_written(own)
        if shifts:
            transfer.evict(file.path for file in written)  # It syncs them, for the other host.
            world.barrier()
            _refresh(restored)
        if run.reads:
            rank.read(restored[: run.reads])
        rank.record.peak_memory_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * KIB
        written = rank.require_written(restored) if shifts else written
        transfer.evict(file.path for file in written)  # to verify storage, and not the cache
        (compared_bytes,) = world.sums(transfer.verify(written, _VERIFIED_BYTES))
        transfer.evict(file.path for file in written)
        world.barrier()
    records = world.gather(rank.record)
    if world.rank:
        return None

    is_apart = all(host != world.hosts[x] for host, x in zip(world.hosts, sources, strict=True))
    cache = metrics.judge_cache(records, own_cache, of_other_hosts=is_apart and bool(run.writes))
    files, size_bytes = shards.total
    changed = run.workload.changes(checkpoints(run.model, job.spec.scale or "full", {}))
    ruling = rules.checkpointing(run, job.spec.ranks_by_node())
    ruling = ruling.and_also(rules.folders(ruling.version, run.place.root, job.campaign_dir))
    if run.reads:
        memories = {host: x["memory_bytes"] for host, x in described["hosts"].items()}
        outgrown = rules.outgrows_memory(run, job.spec.ranks_by_node(), memories)
        ruling = ruling.and_also([rules.cleared(cache.label, outgrown=outgrown)])
    unshifted = run.workload.shifts_ranks and run.reads and not is_apart
    conditions: Conditions = {
        "model": run.model,
        "ranks": world.size,
        "mode": shards.mode,
        "size_bytes": size_bytes,
        "rules": ruling.version,
        **changed,
    }
    intact = (
        f"{format_bytes(compared_bytes)} of {format_bytes(len(folders) * size_bytes)} were read "
        "again after the timed phases, and compared"
    )
    return Outcome(
        checks=(
            *_check_work(run, records, files, stored_bytes),
            Check(name="the tensors hold what was written", evidence=intact),
            *cache.checks,
        ),
        warnings=(
            *cache.warnings,
            *metrics.writer_warnings(records, run.workload.fsync),
            *([_UNSHIFTED] if unshifted else []),
        ),
        measurements=tuple(metrics.measurements(records, size_bytes, conditions, cache.label)),
        details={
            "rules": ruling.model_dump(),
            "folder": str(run.place.root),
            "file_system": machine.file_system(run.place.root),
            "files": files,
            "size_bytes": size_bytes,
            "stored_bytes": stored_bytes,
            "tensor_fraction": shards.fraction,
            "changed_parameters": changed,
            "ranks": [asdict(record)["passes"] for record in records],
            **described,
        },
    )


def _check_work(
    run: CheckpointRun, records: list[RankRecord], files: int, stored_bytes: int
) -> Iterator[Check]:
    for phase, count, done in (("write", run.writes, "written"), ("read", run.reads, "read")):
        if count:
            moved_bytes = sum(record.moved_bytes[phase] for record in records)
            synced = ", each synced while timed" if phase == "write" and run.workload.fsync else ""
            yield require(
                moved_bytes == count * stored_bytes,
                f"every byte was {done}",
                f"{moved_bytes:,} bytes, where "
                f"{counted(count, 'checkpoint has', 'checkpoints have')} {count * stored_bytes:,} "
                f"in {count * files:,} files{synced}",
            )
