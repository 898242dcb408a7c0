"""The suite's table, and its settings expanded into cases."""

from dataclasses import dataclass
from pathlib import Path

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.document import Record, digest
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import Case, Cost, inventory_folder
from seatrial.core.result import Result
from seatrial.suites.storage import sizing
from seatrial.suites.storage.dataset import Layout, Place, Shape, read_marker
from seatrial.suites.storage.settings import DEFAULT_DATA_DIR, Cache, StorageSettings, Training
from seatrial.suites.storage.workloads import MODELS, Workload, workload


def _dataset_is_still_there(manifest: Result) -> bool:
    """It may have been deleted since, or grown by another campaign, which renames its files."""
    root = Path(manifest.details["root"])
    try:
        marker = read_marker(root)
        layout = Layout.model_validate(manifest.details["layout"])
        return (root / "train").is_dir() and (marker is None or marker.layout == layout)
    except (SeatrialError, OSError):
        return False  # The job will meet the same fault, and record it.


_HERE = __package__
DATASIZE = Benchmark(
    "storage", "datasize", f"{_HERE}.datasize", method=1, on_driver=True, output="datasize.json"
)
DATAGEN = Benchmark(
    "storage",
    "datagen",
    f"{_HERE}.datagen",
    method=1,
    mpi=True,
    output="manifest.json",
    still_holds=_dataset_is_still_there,
)
TRAINING = Benchmark("storage", "training", f"{_HERE}.training", method=1, mpi=True)
BENCHMARKS = (DATASIZE, DATAGEN, TRAINING)


class TrainingRun(Record):
    """The settings in a training case's spec."""

    model: str
    accelerator: str
    workload: Workload
    data_dir: str | None  # None when the workload names its own folder
    host_memory_bytes: int | None  # only where it decides the number of files
    cache: Cache

    @property
    def place(self) -> Place:
        return Place(
            shape=Shape.of(self.model, self.workload),
            folder=self.workload.folder or self.data_dir or DEFAULT_DATA_DIR,
            is_root=self.workload.folder is not None,
        )


class Demand(Record):
    """What one run asks of a dataset."""

    accelerators: int
    nodes: int
    batch_size: int
    files: int | None  # None: as many as the rules require


class DatasetOrder(Record):
    """The settings in the specs of datasize and datagen, which so go out of date together."""

    place: Place
    demands: tuple[Demand, ...]
    host_memory_bytes: int | None
    datasize: str  # the folder of the datasize step


def data_dir(settings: StorageSettings) -> Path:
    return Path(settings.data_dir or DEFAULT_DATA_DIR).absolute()


@dataclass(frozen=True)
class _Placed:
    run: TrainingRun
    accelerators: int
    scope: Scope

    @property
    def files(self) -> int | None:
        """None while the nodes' memory is unknown."""
        run, nodes = self.run, self.scope.nodes
        memories = [run.host_memory_bytes or self.scope.memory_bytes.get(x, 0) for x in nodes]
        if run.workload.files or not all(memories):
            return run.workload.files
        asked = (self.accelerators, run.workload.batch_size)
        return sizing.files_by_rules(run.place.shape, *asked, sum(memories))

    def case(self, name: str, datagen: Case) -> Case:
        ranks, nodes = self.accelerators, len(self.scope.nodes)
        files = self.files
        return TRAINING.case(
            name,
            self.run,
            self.scope,
            cost=sizing.training_cost(self.run.workload, ranks, nodes, files) if files else None,
            ranks=ranks,
            data_folder=self.run.place.folder,
            needs=(datagen.spec.folder,),
        )


def plan(settings: StorageSettings, scope: Scope) -> list[Case]:
    by_place: dict[Place, dict[str, _Placed]] = {}
    for position, entry in enumerate(settings.training):
        for accelerators in entry.accelerators:
            try:
                run = _run(settings, entry, accelerators, scope)
                allowed = scope.first(entry.nodes)
                chosen = allowed.first(min(accelerators, len(allowed.nodes)))
                chosen.deal(accelerators)
            except SeatrialError as error:
                raise SeatrialError(f"storage.training[{position}]: {error}") from None
            name = _run_name(entry, accelerators, scope)
            by_place.setdefault(run.place, {})[name] = _Placed(run, accelerators, chosen)

    cases = []
    for place, runs in by_place.items():
        # A faulty node must not keep the dataset from the runs that do not use that node.
        able = [x for x in runs.values() if not scope.fault(x.scope.nodes, place.folder)]
        datasize, datagen = _dataset_steps(settings, place, able or list(runs.values()))
        cases += [datasize, datagen, *(run.case(name, datagen) for name, run in runs.items())]
    return cases


def _run(
    settings: StorageSettings, entry: Training, accelerators: int, scope: Scope
) -> TrainingRun:
    chosen = workload(entry.model, entry.accelerator, scope.scale, entry.params)
    if chosen.files is None and scope.scale == "smoke":
        files = sizing.files_to_fill(chosen, accelerators, MODELS[entry.model].smoke_steps)
        chosen = chosen.model_copy(update={"files": files})
    if chosen.files is not None:
        sizing.steps_per_epoch(chosen, accelerators, chosen.files)
    cache = entry.cache or settings.cache
    if cache == "warm" and chosen.direct:
        raise SeatrialError("reader.odirect bypasses the cache that 'cache: warm' fills; drop one.")
    return TrainingRun(
        model=entry.model,
        accelerator=entry.accelerator,
        workload=chosen,
        data_dir=None if chosen.folder else str(data_dir(settings)),
        host_memory_bytes=settings.host_memory if chosen.files is None else None,
        cache=cache,
    )


def _run_name(entry: Training, accelerators: int, scope: Scope) -> str:
    """From the entry alone, so that adding or moving another entry never renames a case."""
    chosen = workload(entry.model, entry.accelerator, scope.scale, entry.params)
    usual = dict(workload(entry.model, entry.accelerator, scope.scale, {}))
    changes = {name: value for name, value in chosen if value != usual[name]}
    on = f"on{entry.nodes}" if entry.nodes else None
    parts = [entry.model, entry.accelerator, f"x{accelerators}", on, entry.cache]
    return "-".join(filter(None, [*parts, digest(changes)[:6] if changes else None]))


def _dataset_steps(
    settings: StorageSettings, place: Place, runs: list[_Placed]
) -> tuple[Case, Case]:
    """One dataset serves every run of its shape. The largest run's nodes write it."""
    first, scope = runs[0].run, max((x.scope for x in runs), key=lambda x: len(x.nodes))
    name = first.model
    usual = Shape.of(first.model, workload(first.model, first.accelerator, scope.scale, {}))
    if place.is_root or place.shape != usual:
        name += "-" + digest([place.shape.digest, first.workload.folder])[:6]
    demands = {
        Demand(
            accelerators=x.accelerators,
            nodes=len(x.scope.nodes),
            batch_size=x.run.workload.batch_size,
            files=x.run.workload.files,
        )
        for x in runs
    }
    order = DatasetOrder(
        place=place,
        demands=tuple(sorted(demands, key=repr)),
        host_memory_bytes=settings.host_memory,
        datasize=f"{DATASIZE.suite}/datasize-{name}",
    )
    inventories = tuple(map(inventory_folder, scope.nodes))
    most = settings.datagen_ranks_per_node
    ranks = sum(min(scope.slots.get(node) or most, most) for node in scope.nodes)
    counts = [x.files or 0 for x in runs]
    cost = sizing.datagen_cost(place.shape, len(scope.nodes), max(counts)) if all(counts) else None
    return (
        DATASIZE.case(f"datasize-{name}", order, scope, cost=Cost(seconds=0), needs=inventories),
        DATAGEN.case(
            f"datagen-{name}",
            order,
            scope,
            cost=cost,
            ranks=ranks,
            data_folder=place.folder,
            needs=(order.datasize,),
        ),
    )
