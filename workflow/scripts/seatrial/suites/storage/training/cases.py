"""Turn training entries into cases, with the steps that prepare their datasets."""

from dataclasses import dataclass

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.document import Record
from seatrial.core.errors import SeatrialError
from seatrial.core.groups import grouped
from seatrial.core.plan import Case, Cost, inventory_folder
from seatrial.suites.storage.dataset.layout import DatasetLocation, Shape
from seatrial.suites.storage.rules import sets
from seatrial.suites.storage.settings import StorageSettings, Training
from seatrial.suites.storage.specs import (
    CheckpointLocation,
    DatasetRequest,
    Demand,
    SearchRequest,
    TrainingRun,
)
from seatrial.suites.storage.table import DATAGEN, DATASIZE, SEARCH, TRAINING
from seatrial.suites.storage.training import sizing
from seatrial.suites.storage.training.workloads import MODELS, workload


@dataclass(frozen=True)
class PlannedRun:
    """An entry at one accelerator count, with its nodes. A search has its starting count."""

    name: str
    entry: Training
    run: TrainingRun
    accelerators: int
    scope: Scope
    searched: TrainingRun | None  # for a search: the run before it was sized for a count

    @property
    def files(self) -> int | None:
        """None while the nodes' memory is unknown."""
        memories = [self.scope.memory_bytes.get(node, 0) for node in self.scope.nodes]
        if not (all(memories) or self.run.host_memory_bytes):
            return self.run.workload.files
        return self.run.files_for(self.accelerators, memories)

    def case(self, *needs: str, warm_up: bool = False) -> Case:
        return self._case(TRAINING, self.run.model_copy(update={"warm_up": warm_up}), needs)

    def cases(self, datagen: Case) -> list[Case]:
        dataset, nodes = datagen.spec.folder, self.scope.nodes
        if not self.searched:
            warm_up = self.case(dataset, warm_up=True)
            return sets.repeated(self.case(dataset), self.entry.runs, self.scope, warm_up)
        shares = datagen.spec.ranks_by_node()
        request = SearchRequest(
            run=self.searched,
            most=self.entry.max_accelerators,
            slots={x: count for x in nodes if (count := self.scope.slots.get(x))},
            datagen=dataset,
            datagen_ranks=sum(shares.get(x, 1) for x in nodes),
        )
        return [self._case(SEARCH, request, (dataset, *map(inventory_folder, nodes)))]

    def _case(self, benchmark: Benchmark, settings: Record, needs: tuple[str, ...]) -> Case:
        asked = (self.run.workload, self.accelerators, len(self.scope.nodes))
        estimate = sizing.search_cost if self.searched else sizing.training_cost
        return benchmark.case(
            self.name,
            settings,
            self.scope,
            cost=estimate(*asked, files) if (files := self.files) else None,
            ranks=self.accelerators,
            data_folder=self.run.place.folder,
            more_folders=(self.run.checkpoints.folder,) if self.run.checkpoints else (),
            needs=needs,
        )


def planned_run(
    settings: StorageSettings, entry: Training, count: int | None, scope: Scope
) -> PlannedRun:
    """A count of None plans a search."""
    run = unsized = run_of(settings, entry, scope)
    allowed = scope.first(entry.nodes)
    first = count or min(len(allowed.nodes), entry.max_accelerators or len(allowed.nodes))
    chosen = allowed.first(min(first, len(allowed.nodes)))
    chosen.deal(first)
    if run.workload.files is None and scope.scale == "smoke":
        steps = MODELS[entry.model].smoke_steps
        run = run.changed(files=sizing.files_to_fill(run.workload, first, steps))
    if run.workload.files is not None:
        sizing.steps_per_epoch(run.workload, first, run.workload.files)
    searched = None if count else unsized
    return PlannedRun(_name(entry, count, scope), entry, run, first, chosen, searched)


def plan(settings: StorageSettings, runs: list[PlannedRun]) -> list[Case]:
    cases = []
    for place, sharing in grouped(runs, lambda x: x.run.place).items():
        # A faulty node must not keep the dataset from the runs that do not use that node.
        healthy = [x for x in sharing if not x.scope.fault(x.scope.nodes, place.folder)]
        datasize, datagen = _dataset_steps(settings, place, healthy or sharing)
        cases += [datasize, datagen, *(case for run in sharing for case in run.cases(datagen))]
    return cases


def run_of(settings: StorageSettings, entry: Training, scope: Scope) -> TrainingRun:
    chosen = workload(entry.model, entry.accelerator, scope.scale, entry.params)
    cache = entry.cache or settings.cache
    if cache == "warm" and chosen.direct:
        raise SeatrialError("reader.odirect bypasses the cache that 'cache: warm' fills; drop one.")
    named = chosen.within_root(chosen.folder or settings.data_dir)
    folder = named or str(settings.data_folder)
    writes = bool(chosen.checkpoint_epochs)
    sized_by_memory = chosen.files is None and scope.scale == "full"
    return TrainingRun(
        model=entry.model,
        accelerator=entry.accelerator,
        workload=chosen,
        data_dir=None if chosen.folder else folder,
        host_memory_bytes=settings.host_memory if sized_by_memory else None,
        cache=cache,
        checkpoints=CheckpointLocation.of(entry.model, chosen, settings, folder)
        if writes
        else None,
        container=settings.container.name if settings.container else None,
        rules=settings.rules,
    )


def _name(entry: Training, count: int | None, scope: Scope) -> str:
    """From the entry alone, so that adding or moving another entry never renames a case."""
    chosen = workload(entry.model, entry.accelerator, scope.scale, entry.params)
    default = dict(workload(entry.model, entry.accelerator, scope.scale, {}))
    changes = {name: value for name, value in chosen if value != default[name]}
    on = f"on{entry.nodes}" if entry.nodes else None
    parts = [entry.model, entry.accelerator, f"x{count}" if count else "search", on, entry.cache]
    return "-".join(filter(None, [*parts, scope.short_digest(changes) if changes else None]))


def _dataset_steps(
    settings: StorageSettings, place: DatasetLocation, runs: list[PlannedRun]
) -> tuple[Case, Case]:
    """One dataset serves every run of its shape. The largest run's nodes write it."""
    first, scope = runs[0].run, max((x.scope for x in runs), key=lambda x: len(x.nodes))
    name = first.model
    default = Shape.of(first.model, workload(first.model, first.accelerator, scope.scale, {}))
    elsewhere = None if place.folder == str(settings.data_folder) else place.folder
    if place.is_root or elsewhere or place.shape != default:
        name += "-" + scope.short_digest([place.shape.digest, first.workload.folder or elsewhere])
    demands = {
        Demand(
            accelerators=x.accelerators,
            nodes=len(x.scope.nodes),
            batch_size=x.run.workload.batch_size,
            files=x.run.workload.files,
        )
        for x in runs
    }
    datasize = f"{DATASIZE.suite}/datasize-{name}"
    request = DatasetRequest(
        place=place,
        demands=tuple(sorted(demands, key=repr)),
        host_memory_bytes=settings.host_memory,
        datasize=datasize,
    )
    inventories = tuple(map(inventory_folder, scope.nodes))
    most = settings.datagen_ranks_per_node
    ranks = sum(min(scope.slots.get(node) or most, most) for node in scope.nodes)
    counts = [x.files or 0 for x in runs]
    cost = sizing.datagen_cost(place.shape, len(scope.nodes), max(counts)) if all(counts) else None
    return (
        DATASIZE.case(f"datasize-{name}", request, scope, cost=Cost(seconds=0), needs=inventories),
        DATAGEN.case(
            f"datagen-{name}",
            request,
            scope,
            cost=cost,
            ranks=ranks,
            data_folder=place.folder,
            needs=(datasize,),
        ),
    )
