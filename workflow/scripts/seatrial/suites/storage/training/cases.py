"""Turn training entries into cases, with the steps that prepare their datasets."""

from collections.abc import Mapping
from dataclasses import dataclass

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.document import Record
from seatrial.core.errors import SeatrialError
from seatrial.core.groups import grouped
from seatrial.core.plan import Case, Cost, inventory_folder
from seatrial.core.variant import Variant
from seatrial.suites.storage.dataset.layout import Shape
from seatrial.suites.storage.labels import Point, labelled, plain, point_of, variants
from seatrial.suites.storage.rules import sets
from seatrial.suites.storage.settings import Folders, StorageSettings
from seatrial.suites.storage.specs import (
    CheckpointLocation,
    DatasetRequest,
    Demand,
    SearchRequest,
    TrainingRun,
)
from seatrial.suites.storage.table import DATAGEN, DATASIZE, SEARCH, TRAINING
from seatrial.suites.storage.training import sizing
from seatrial.suites.storage.training.entry import Training
from seatrial.suites.storage.training.workloads import MODELS, Workload, workload


@dataclass(frozen=True)
class PlannedRun:
    """An entry at one accelerator count, with its nodes. A search has its starting count."""

    point: Point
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
            self.point.case,
            settings,
            self.scope,
            cost=estimate(*asked, files) if (files := self.files) else None,
            ranks=self.accelerators,
            data_folder=self.run.place.folder,
            more_folders=(self.run.checkpoints.folder,) if self.run.checkpoints else (),
            needs=needs,
        )


def planned_run(
    settings: StorageSettings,
    entry: Training,
    count: int | None,
    scope: Scope,
    folders: Folders | None = None,
) -> PlannedRun:
    """A count of None plans a search. `folders` is needed where the section lists several."""
    folders = folders or settings.folders_of(entry, scope.scale)[0]
    run = unsized = run_of(settings, entry, scope, folders)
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
    return PlannedRun(
        _point(entry, unsized, count, folders, scope), entry, run, first, chosen, searched
    )


def check_roots(runs: list[PlannedRun]) -> None:
    """Of one entry's runs. The second dataset would otherwise fail only after the first's runs."""
    places = dict.fromkeys(x.run.place for x in runs if x.run.place.is_root)
    for folder, sharing in grouped(places, lambda x: x.folder).items():
        if sharing[1:]:
            raise SeatrialError(
                f"Its lists ask for {len(sharing)} different datasets, and dataset.data_folder, "
                f"{folder}, holds one. Give data_dir in its place."
            )


def plan(
    settings: StorageSettings,
    runs: list[PlannedRun],
    known: Mapping[str, Variant],
    usual: str | None,
    *,
    names_folders: bool,
) -> list[Case]:
    """`usual` is the data folder that is no part of its datasets' names."""
    cases, by_place = [], grouped(runs, lambda x: x.run.place)
    datasets = [_dataset(sharing[0], usual) for sharing in by_place.values()]
    of_datasets = variants(datasets, names_folders=names_folders)
    for dataset, (place, sharing) in zip(datasets, by_place.items(), strict=True):
        # A faulty node must not keep the dataset from the runs that do not use that node.
        healthy = [x for x in sharing if not x.scope.fault(x.scope.nodes, place.folder)]
        steps = _dataset_steps(settings, dataset.case, healthy or sharing)
        own = of_datasets[dataset.case]
        for step in steps:
            title = f"{step.spec.benchmark}-{own.title}"
            variant = Variant(case=step.spec.case, title=title, differences=own.differences)
            cases += labelled([step], variant)
        for run in sharing:
            cases += labelled(run.cases(steps[-1]), known[run.point.case])
    return cases


def run_of(
    settings: StorageSettings, entry: Training, scope: Scope, folders: Folders | None = None
) -> TrainingRun:
    chosen = entry.workload(scope.scale)
    folders = folders or settings.folders_of(entry, scope.scale)[0]
    cache = entry.cache or settings.cache
    if cache == "warm" and chosen.direct:
        raise SeatrialError("reader.odirect bypasses the cache that 'cache: warm' fills; drop one.")
    named = chosen.within_root(chosen.folder or folders.data_dir)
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
        checkpoints=CheckpointLocation.of(entry.model, chosen, folders.checkpoint_dir, folder)
        if writes
        else None,
        container=settings.container.name if settings.container else None,
        rules=settings.rules,
    )


def _point(
    entry: Training, run: TrainingRun, count: int | None, folders: Folders, scope: Scope
) -> Point:
    default = workload(entry.model, entry.accelerator, scope.scale, {})
    on = f"on{entry.nodes}" if entry.nodes else None
    return point_of(
        entry,
        [entry.model, entry.accelerator, f"x{count}" if count else "search", on, entry.cache],
        scope,
        default=default,
        digested={name: x for name, x in run.workload if x != getattr(default, name)},
        folders=folders.named,
        settings={
            "model": entry.model,
            "accelerator": entry.accelerator,
            "accelerators": count or "search",
            "nodes": entry.nodes or "all",
            "cache": run.cache,
            "data_dir": run.place.folder,
            **({"checkpoint_dir": run.checkpoints.folder} if run.checkpoints else {}),
        },
    )


def _dataset(planned: PlannedRun, usual: str | None) -> Point:
    run, scope = planned.run, planned.scope
    place, name, keys = run.place, run.model, Workload.names()
    default = dict(Shape.of(run.model, workload(run.model, run.accelerator, scope.scale, {})))
    changes = {keys[name]: plain(x) for name, x in place.shape if x != default[name]}
    elsewhere = None if place.folder == usual else place.folder
    if place.is_root or elsewhere or changes:
        name += "-" + scope.short_digest([place.shape.digest, run.workload.folder or elsewhere])
    return Point(name, run.model, run.model, "", {"data_dir": place.folder}, changes)


def _dataset_steps(
    settings: StorageSettings, name: str, runs: list[PlannedRun]
) -> tuple[Case, Case]:
    """One dataset serves every run of its shape. The largest run's nodes write it."""
    place, scope = runs[0].run.place, max((x.scope for x in runs), key=lambda x: len(x.nodes))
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
