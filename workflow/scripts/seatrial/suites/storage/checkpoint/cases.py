"""Turn checkpointing entries into cases."""

from dataclasses import dataclass

from seatrial.core.benchmark import Scope
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import Case, Cost
from seatrial.suites.storage.checkpoint.models import COUNTS, LLAMAS, SMOKE_RANKS, checkpoints
from seatrial.suites.storage.checkpoint.shards import Sharding, sharding
from seatrial.suites.storage.rules import sets
from seatrial.suites.storage.rules.divisions import MIN_RANKS_PER_HOST
from seatrial.suites.storage.settings import Checkpointing, StorageSettings
from seatrial.suites.storage.specs import CheckpointLocation, CheckpointRun
from seatrial.suites.storage.table import CHECKPOINTING
from seatrial.suites.storage.training import sizing


@dataclass(frozen=True)
class PlannedRun:
    name: str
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
            self.name,
            run,
            self.scope,
            cost=cost,
            ranks=self.sharding.ranks,
            data_folder=run.place.folder,
            needs=needs,
        )


def planned_run(settings: StorageSettings, entry: Checkpointing, scope: Scope) -> PlannedRun:
    full = scope.scale == "full"
    chosen = checkpoints(entry.model, scope.scale, entry.params)
    ranks = entry.ranks or (LLAMAS[entry.model].ranks if full else SMOKE_RANKS)
    shards = sharding(entry.model, chosen, ranks)
    writes = COUNTS[scope.scale] if entry.writes is None else entry.writes
    reads = (writes or COUNTS[scope.scale]) if entry.reads is None else entry.reads
    if not (writes or reads):
        raise SeatrialError("It would neither write nor read a checkpoint.")
    if 0 < writes < reads:
        raise SeatrialError(f"It would read {reads} checkpoints, and writes only {writes}.")

    allowed, most = scope.first(entry.nodes), ranks
    if full and not entry.nodes:
        most = 1 if shards.mode == "subset" else ranks // MIN_RANKS_PER_HOST
    nodes = allowed.first(min(most, len(allowed.nodes)))
    nodes.deal(ranks)
    elsewhere = chosen.checkpoint_folder or settings.checkpoint_dir
    data_dir = chosen.within_root(elsewhere or settings.data_dir) or str(settings.data_folder)
    run = CheckpointRun(
        model=entry.model,
        workload=chosen,
        writes=writes,
        reads=reads,
        place=CheckpointLocation.of(entry.model, chosen, settings, data_dir),
        container=settings.container.name if settings.container else None,
        rules=settings.rules,
    )
    changes = chosen.changes(checkpoints(entry.model, scope.scale, {}))
    parts = [entry.model, f"x{ranks}", f"on{entry.nodes}" if entry.nodes else None]
    parts += [f"w{writes}r{reads}" if {writes, reads} != {COUNTS[scope.scale]} else None]
    name = "-".join(filter(None, [*parts, scope.short_digest(changes) if changes else None]))
    return PlannedRun(name, run, shards, nodes, entry.runs or (None if writes and reads else 1))


def plan(entries: list[PlannedRun]) -> list[Case]:
    """An entry that only reads runs right after the last earlier entry that writes its files."""
    cases: list[Case] = []
    writers: dict[tuple[CheckpointLocation, int], str] = {}
    for entry in entries:
        files = (entry.run.place, entry.sharding.ranks)
        case = entry.case()
        if not entry.run.writes and files in writers:
            case = entry.case(writers[files]).model_copy(update={"follows": True})
        cases += (own := sets.repeated(case, entry.runs, entry.scope))
        if entry.run.writes:
            writers[files] = [x for x in own if x.data_folder][-1].spec.folder
    return cases
