"""The suite's table, and its settings expanded into cases."""

from pathlib import Path

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.document import Record, digest
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import Case, inventory_folder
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
DATASIZE = Benchmark("storage", "datasize", f"{_HERE}.datasize", method=1, output="datasize.json")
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


def plan(settings: StorageSettings, scope: Scope) -> list[Case]:
    by_place: dict[Place, dict[str, tuple[TrainingRun, int]]] = {}
    for position, entry in enumerate(settings.training):
        for accelerators in entry.accelerators:
            try:
                run = _run(settings, entry, accelerators, scope)
            except SeatrialError as error:
                raise SeatrialError(f"storage.training[{position}]: {error}") from None
            name = _run_name(entry, accelerators, scope)
            by_place.setdefault(run.place, {})[name] = run, accelerators

    cases = []
    for place, runs in by_place.items():
        datasize, datagen = _dataset_steps(settings, place, list(runs.values()), scope)
        cases += [datasize, datagen]
        for name, (run, ranks) in runs.items():
            needs = (datagen.spec.folder,)
            cases.append(TRAINING.case(name, run, scope, ranks=ranks, needs=needs))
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
    parts = [entry.model, entry.accelerator, f"x{accelerators}", entry.cache]
    return "-".join(filter(None, [*parts, digest(changes)[:6] if changes else None]))


def _dataset_steps(
    settings: StorageSettings, place: Place, runs: list[tuple[TrainingRun, int]], scope: Scope
) -> tuple[Case, Case]:
    """One dataset serves every run of its shape, and is as large as the largest needs."""
    first, _ = runs[0]
    name = first.model
    usual = Shape.of(first.model, workload(first.model, first.accelerator, scope.scale, {}))
    if place.is_root or place.shape != usual:
        name += "-" + digest([place.shape.digest, first.workload.folder])[:6]
    demands = {
        Demand(accelerators=count, batch_size=run.workload.batch_size, files=run.workload.files)
        for run, count in runs
    }
    order = DatasetOrder(
        place=place,
        demands=tuple(sorted(demands, key=repr)),
        host_memory_bytes=settings.host_memory,
        datasize=f"{DATASIZE.suite}/datasize-{name}",
    )
    inventories = tuple(map(inventory_folder, scope.nodes))
    ranks = settings.datagen_ranks_per_node * len(scope.nodes)
    return (
        DATASIZE.case(f"datasize-{name}", order, scope, needs=inventories),
        DATAGEN.case(f"datagen-{name}", order, scope, ranks=ranks, needs=(order.datasize,)),
    )
