"""Turn checkpointing entries into cases."""

from collections.abc import Mapping
from dataclasses import dataclass

from seatrial.core.benchmark import Scope
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import Case, Cost
from seatrial.core.variant import Variant
from seatrial.suites.storage.checkpoint.entry import Checkpointing
from seatrial.suites.storage.checkpoint.models import COUNTS, SMOKE_RANKS, checkpoints, geometry
from seatrial.suites.storage.checkpoint.shards import Sharding, sharding
from seatrial.suites.storage.labels import Point, labelled, point_of
from seatrial.suites.storage.rules import sets
from seatrial.suites.storage.rules.divisions import MIN_RANKS_PER_HOST
from seatrial.suites.storage.settings import Folders, StorageSettings
from seatrial.suites.storage.specs import CheckpointLocation, CheckpointRun
from seatrial.suites.storage.table import CHECKPOINTING
from seatrial.suites.storage.training import sizing


@dataclass(frozen=True)
class PlannedRun:
    point: Point
    run: CheckpointRun
    sharding: Sharding
    scope: Scope
    runs: int | None

    def case(self, *needs: str) -> Case:
        run, (files, size_bytes) = self.run, self.sharding.total
        passes, nodes = run.writes + run.reads, len(self.scope.nodes)
        seconds = sizing.checkpoint_seconds(size_bytes, nodes, passes, run.workload.pause_s)
        cost = Cost(seconds=seconds, files=run.writes * files, size_bytes=run.writes * size_bytes)
        return CHECKPOINTING.case(
            self.point.case,
            run,
            self.scope,
            cost=cost,
            ranks=self.sharding.ranks,
            data_folder=run.place.folder,
            needs=needs,
        )


def planned_run(
    settings: StorageSettings, entry: Checkpointing, scope: Scope, folders: Folders | None = None
) -> PlannedRun:
    """`folders` is needed where the section lists several."""
    full, chosen = scope.scale == "full", entry.workload(scope.scale)
    folders = folders or settings.folders_of(entry, scope.scale)[0]
    ranks = entry.ranks or (geometry(entry.model, chosen).ranks if full else SMOKE_RANKS)
    shards = sharding(entry.model, chosen, ranks)
    asked_writes, asked_reads = chosen.counts(entry.writes, entry.reads)
    writes = COUNTS[scope.scale] if asked_writes is None else asked_writes
    reads = (writes or COUNTS[scope.scale]) if asked_reads is None else asked_reads
    if not (writes or reads):
        raise SeatrialError("It would neither write nor read a checkpoint.")
    if 0 < writes < reads:
        raise SeatrialError(f"It would read {reads} checkpoints, and writes only {writes}.")

    allowed, most = scope.first(entry.nodes), ranks
    if full and not entry.nodes:
        most = 1 if shards.mode == "subset" else ranks // MIN_RANKS_PER_HOST
    nodes = allowed.first(min(most, len(allowed.nodes)))
    nodes.deal(ranks)
    elsewhere = chosen.checkpoint_folder or folders.checkpoint_dir
    data_dir = chosen.within_root(elsewhere or folders.data_dir) or str(settings.data_folder)
    run = CheckpointRun(
        model=entry.model,
        workload=chosen,
        writes=writes,
        reads=reads,
        place=CheckpointLocation.of(entry.model, chosen, folders.checkpoint_dir, data_dir),
        container=settings.container.name if settings.container else None,
        rules=settings.rules,
        accelerator=entry.accelerator,
    )
    point = _point(entry, run, ranks, folders, scope)
    return PlannedRun(point, run, shards, nodes, entry.runs or (None if writes and reads else 1))


def _point(
    entry: Checkpointing, run: CheckpointRun, ranks: int, folders: Folders, scope: Scope
) -> Point:
    default = checkpoints(entry.model, scope.scale, {})
    stem = [entry.model, entry.accelerator, f"x{ranks}", f"on{entry.nodes}" if entry.nodes else ""]
    if {run.writes, run.reads} != {COUNTS[scope.scale]}:
        stem.append(f"w{run.writes}r{run.reads}")
    return point_of(
        entry,
        stem,
        scope,
        default=default,
        digested=run.workload.changes(default),
        folders=folders.named,
        settings={
            "model": entry.model,
            **({"accelerator": entry.accelerator} if entry.accelerator else {}),
            "ranks": ranks,
            "nodes": entry.nodes or "all",
            "writes": run.writes,
            "reads": run.reads,
            "data_dir": run.place.folder,
            "checkpoint_dir": run.place.folder,
        },
    )


def plan(entries: list[PlannedRun], known: Mapping[str, Variant]) -> list[Case]:
    """An entry that only reads runs right after the last earlier entry that writes its files."""
    cases: list[Case] = []
    writers: list[tuple[PlannedRun, Case]] = []
    for entry in entries:
        case, writer = entry.case(), None if entry.run.writes else _writer(entry, writers)
        if writer:
            case = entry.case(writer.spec.folder).model_copy(update={"follows": True})
        own = sets.of_checkpoints(case, entry.runs, entry.scope)
        if writer:
            own += sets.of_phases(writer, own[-1], entry.scope)
        cases += labelled(own, known[entry.point.case])
        if entry.run.writes:
            writers.append((entry, [x for x in own if x.data_folder][-1]))
    return cases


def _writer(reader: PlannedRun, writers: list[tuple[PlannedRun, Case]]) -> Case | None:
    """In a sweep, each combination reads what the one with the same parameters wrote."""

    def likeness(writer: PlannedRun) -> tuple[bool, bool]:
        is_equal = writer.run.workload.model_dump() == reader.run.workload.model_dump()
        return is_equal, writer.sharding.total == reader.sharding.total

    files = reader.run.place, reader.sharding.ranks
    found = [x for x in reversed(writers) if (x[0].run.place, x[0].sharding.ranks) == files]
    return max(found, key=lambda x: likeness(x[0]))[1] if found else None
