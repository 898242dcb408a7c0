"""The suite's declaration, and its section of the campaign file expanded into cases."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from seatrial.core import owned
from seatrial.core.benchmark import USUAL_GPUS, Benchmark, Scope
from seatrial.core.errors import SeatrialError, concerning
from seatrial.core.plan import Case, Cost
from seatrial.core.result import Result
from seatrial.core.spec import Spec
from seatrial.core.suite import Suite
from seatrial.suites.time_to_train.data import clean
from seatrial.suites.time_to_train.declared import metrics_of
from seatrial.suites.time_to_train.scoring import LEAST_RUNS
from seatrial.suites.time_to_train.settings import Method, TimeToTrain
from seatrial.suites.time_to_train.specs import FieldsSettings, RunSettings, SetSettings
from seatrial.suites.time_to_train.workloads import RECIPES, SPLITS, WORKLOADS

_NAME = "time_to_train"
# Published runs take about a minute on 512 H100s. Plain torch is allowed far longer.
_RUN_GPU_S, _SMOKE_S = 96 * 3600, 15
_SLOWDOWN = 5


def _data_exists(manifest: Result) -> bool:
    root = Path(manifest.spec.settings_as(FieldsSettings).root)
    counts = tuple(sum(1 for _ in (root / split).glob("*.tfrecord")) for split in SPLITS)
    return owned.is_ours(root) and counts == RECIPES["smoke"].samples


FIELDS = Benchmark(
    _NAME,
    "fields",
    f"{__package__}.fields",
    method=1,
    output="manifest.json",
    still_holds=_data_exists,
)
TRAIN = Benchmark(
    _NAME, "train", f"{__package__}.measure", method=2, mpi=True, gpus=True, requires=("torch",)
)
THROUGHPUT = replace(TRAIN, name="throughput")
COMMAND = Benchmark(_NAME, "train-command", f"{__package__}.command", 1, gpus=True, runs_steps=True)
SET = Benchmark(_NAME, "set", f"{__package__}.set_result", method=1, on_driver=True)


def plan(entries: list[TimeToTrain], scope: Scope) -> list[Case]:
    cases: dict[str, Case] = {}
    for index, entry in enumerate(entries):
        with concerning(f"{_NAME}[{index}]"):
            for case in _cases(entry, scope.first(entry.nodes)):
                if case.spec.case in cases and not case.prepares:
                    raise SeatrialError("an earlier entry has the same name; give it a `name`.")
                limited = case.model_copy(update={"time_limit_s": entry.time_limit})
                cases.setdefault(case.spec.case, limited)
    return list(cases.values())


def _cases(entry: TimeToTrain, scope: Scope) -> list[Case]:
    is_smoke, nodes, name = (
        scope.scale == "smoke",
        len(scope.nodes),
        entry.name or _name(entry, scope),
    )
    count = entry.runs or (LEAST_RUNS if is_smoke else WORKLOADS[entry.model].runs)
    method = Method(**{key: getattr(entry, key) for key in Method.model_fields})
    first_seed = entry.seed or (1 if is_smoke else None)
    folder, root, steps = None, "", []
    if not entry.command:
        if not (is_smoke or entry.data_dir):
            raise SeatrialError("give data_dir, the folder that holds the CosmoFlow dataset.")
        folder = root = entry.data_dir or str(scope.data_folder)
    if folder and is_smoke:
        root, label = str(Path(folder, "fields")), "fields" + _suffix(entry.data_dir, scope)
        fields, first = FieldsSettings(root=root), scope.first(1)
        steps = [FIELDS.case(label, fields, first, cost=Cost(seconds=5), data_folder=folder)]

    def case(benchmark: Benchmark, suffix: str, number: int, **more: object) -> Case:
        seed = first_seed and first_seed + number - 1
        run = RunSettings(model=entry.model, number=number, seed=seed, root=root, method=method)
        times = entry.throughput.models if entry.throughput and more else 1
        run_s, slow_s = (
            _SMOKE_S if is_smoke and folder else _RUN_GPU_S / (nodes * gpus) + 600
            for gpus in (scope.first_node.gpus or USUAL_GPUS, USUAL_GPUS)
        )
        return benchmark.case(
            f"{name}-{suffix}",
            run.model_copy(update={"command": entry.command, **more}),
            scope,
            cost=Cost(seconds=times * run_s, slowest_s=_SLOWDOWN * times * slow_s),
            ranks=nodes,
            data_folder=folder,
            needs=tuple(step.spec.folder for step in steps),
        )

    runs = [case(COMMAND if entry.command else TRAIN, f"run{n}", n) for n in range(1, count + 1)]
    cases, folders = steps + runs, tuple(run.spec.folder for run in runs)
    if count > 1:
        score, cost = SetSettings(runs=folders), Cost(seconds=0)
        cases.append(SET.case(f"{name}-set", score, scope, cost=cost, ranks=nodes, needs=folders))
    if entry.throughput:
        if entry.throughput.models < count:
            raise SeatrialError(f"throughput needs as many models as there are runs, {count}.")
        cases.append(case(THROUGHPUT, "throughput", 1, throughput=entry.throughput, needed=count))
    return cases


def _name(entry: TimeToTrain, scope: Scope) -> str:
    """From the entry alone, so that adding or moving another never renames a case."""
    excluded = {"model", "nodes", "runs", "throughput", "time_limit", "data_dir", "stage_dir"}
    changes = entry.model_dump(mode="json", exclude=excluded, exclude_defaults=True)
    on = f"-on{entry.nodes}" if entry.nodes else ""
    return entry.model + on + ("-staged" if entry.stage_dir else "") + _suffix(changes, scope)


def _suffix(content: object, scope: Scope) -> str:
    return f"-{scope.short_digest(content)}" if content else ""


def _refusals(specs: list[Spec], gpus: Mapping[str, int | None], on_slurm: bool) -> Iterable[str]:
    from seatrial.suites.time_to_train import inputs  # It loads numpy, which few commands need.

    runs = [x for x in specs if x.benchmark not in (FIELDS.name, SET.name)]
    return inputs.refusals(runs, gpus, on_slurm)


SUITE = Suite(
    name=_NAME,
    description="Training to a quality target, as in MLPerf HPC.",
    settings=TimeToTrain,
    is_list=True,
    benchmarks=(FIELDS, TRAIN, THROUGHPUT, COMMAND, SET),
    plan=plan,
    shared_storage=True,
    subject="cluster",
    clean=clean,
    report=f"{__package__}.report",
    metrics=metrics_of,
    refusals=_refusals,
)
