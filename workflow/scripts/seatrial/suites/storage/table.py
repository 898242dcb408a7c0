"""The suite's benchmarks, each with its module and the version of its method."""

from pathlib import Path
from typing import Any

from seatrial.core.benchmark import Benchmark
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Result
from seatrial.core.spec import Spec
from seatrial.suites.storage.dataset.layout import Layout, read_marker


def _is_on_disk(manifest: Result) -> bool:
    """A dataset may be deleted, or enlarged by another campaign, which renames its files."""
    root = Path(manifest.details["root"])
    try:
        marker = read_marker(root)
        layout = Layout.model_validate(manifest.details["layout"])
        return (root / "train").is_dir() and (marker is None or marker.layout == layout)
    except (SeatrialError, OSError):
        return False  # The job will hit the same error, and record it.


def _loader(spec: Spec) -> dict[str, str]:
    workload = spec.settings.get("run", spec.settings)["workload"]
    return {"torch": ""} if workload.get("reader.data_loader") == "pytorch" else {}


def _benchmark(name: str, module: str, method: int, **traits: Any) -> Benchmark:
    return Benchmark("storage", name, f"{__package__}.{module}", method, **traits)


_GROWS = "A search may enlarge its dataset. Only the size that it starts with is counted."
DATASIZE = _benchmark("datasize", "dataset.datasize", 1, on_driver=True, output="datasize.json")
DATAGEN = _benchmark(
    "datagen", "dataset.datagen", 1, mpi=True, output="manifest.json", still_holds=_is_on_disk
)
TRAINING = _benchmark("training", "training.run", 3, mpi=True, imports=_loader)
CHECKPOINTING = _benchmark("checkpointing", "checkpoint.run", 2, mpi=True)
SET = _benchmark("set", "rules.set_result", 1, on_driver=True)
SEARCH = _benchmark(
    "search", "search.run_steps", 2, runs_steps=True, cost_caveat=_GROWS, imports=_loader
)
CEILING = _benchmark("ceiling", "search.ceiling", 2, mpi=True)
BENCHMARKS = (DATASIZE, DATAGEN, TRAINING, CHECKPOINTING, SET, SEARCH, CEILING)
