"""The suite's declaration, and its section of the campaign file expanded into cases."""

from seatrial.core.benchmark import Scope
from seatrial.core.errors import concerning
from seatrial.core.plan import Case
from seatrial.core.suite import Suite
from seatrial.suites.storage.checkpoint import cases as checkpoint_cases
from seatrial.suites.storage.data import clean, to_write
from seatrial.suites.storage.declared import metrics_of
from seatrial.suites.storage.settings import StorageSettings
from seatrial.suites.storage.table import BENCHMARKS
from seatrial.suites.storage.training import cases as training_cases


def plan(settings: StorageSettings, scope: Scope) -> list[Case]:
    runs, checkpoints = {}, {}
    for position, training in enumerate(settings.training or ()):
        with concerning(f"storage.training[{position}]"):
            for count in training.accelerators:
                run = training_cases.planned_run(settings, training, count, scope)
                runs[run.name] = run
    for position, entry in enumerate(settings.checkpointing or ()):
        with concerning(f"storage.checkpointing[{position}]"):
            checkpoint = checkpoint_cases.planned_run(settings, entry, scope)
            checkpoints[checkpoint.name] = checkpoint
    return [
        *training_cases.plan(settings, list(runs.values())),
        *checkpoint_cases.plan(list(checkpoints.values())),
    ]


SUITE = Suite(
    name="storage",
    description="MLPerf Storage.",
    settings=StorageSettings,
    benchmarks=BENCHMARKS,
    plan=plan,
    shared_storage=True,
    subject="storage",
    to_write=to_write,
    clean=clean,
    report=f"{__package__}.report",
    metrics=metrics_of,
)
