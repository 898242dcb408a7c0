"""Seatrial's ranks and DLIO's on one workload, each under its mpiexec and with nothing above."""

import json
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from benchmarks.steps import Bench
from seatrial.campaign.suites import benchmark_of
from seatrial.core.execution.handover import Handover
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.launchers import case_command
from seatrial.core.files import write_whole
from seatrial.core.plan import LAUNCH, SPEC
from seatrial.core.result import Outcome
from seatrial.suites.storage.training.workloads import Workload, workload

_RESIZED_BYTES = {"unet3d": 2_097_152, "resnet50": 150_528}  # as in DLIO's own workloads


@dataclass(frozen=True)
class Load:
    bench: Bench
    model: str
    params: dict[str, Any]
    accelerators: int = 1
    cache: str = "warm"

    @property
    def workload(self) -> Workload:
        return workload(self.model, "h100", "full", self.params)

    @property
    def root(self) -> Path:
        return Path(self.workload.folder or self.bench.scratch / self.model)

    @property
    def campaign(self) -> dict[str, Any]:
        entry = {"model": self.model, "accelerator": "h100", "accelerators": self.accelerators}
        entry["params"] = self.params | {"workflow.checkpoint": False}
        return {"storage": {"cache": self.cache, "training": [entry]}}

    def but(self, params: dict[str, Any]) -> Self:
        return replace(self, params=self.params | params)

    def generate(self) -> int:
        """Gives the dataset's bytes."""
        manifest = self.bench.run(self.campaign, "inventory", "datasize", "datagen")
        return int(manifest.details["size_bytes"])


class Ours:
    EPOCH_ENDS = r"^epoch \d+ of"

    def __init__(self, load: Load) -> None:
        (case,) = load.bench.cases(load.campaign, "training")
        self._folder = folder = Path(tempfile.mkdtemp(dir=load.bench.scratch))
        write_whole(folder / SPEC, case.spec.text())
        write_whole(folder / LAUNCH, Launch().text())
        self.command = case_command(Launch(), benchmark_of(case.spec), case.spec, folder, folder)

    def _outcome(self) -> Outcome:
        delivery = Handover(self._folder).delivery()
        assert delivery
        return delivery.outcome

    def by_epoch(self) -> tuple[list[float], list[float]]:
        """AU, and samples a second."""
        au, rate = self._outcome().measurements[:2]
        return list(au.samples), list(rate.samples)

    def cpu_s_by_epoch(self) -> list[float]:
        """Of the first rank's process, without the reads that warm the cache before each epoch."""
        return [epoch["timing"]["cpu_s"] for epoch in self._outcome().details["ranks"][0]]


class Dlio:
    EPOCH_ENDS = r"Ending epoch \d+"

    def __init__(self, load: Load, *, generate: bool = False) -> None:
        chosen, programs = load.workload, load.bench.peers / "dlio/bin"
        self._folder = folder = Path(tempfile.mkdtemp(dir=load.bench.scratch))
        settings = {
            "framework": chosen.framework,
            "workflow.generate_data": generate,
            "workflow.train": not generate,
            "workflow.evaluation": False,
            "dataset.data_folder": load.root,
            "dataset.format": chosen.format,
            "dataset.num_files_train": chosen.files,
            "dataset.num_files_eval": 0,
            "dataset.num_subfolders_train": 0,
            "dataset.num_subfolders_eval": 0,
            "dataset.num_samples_per_file": chosen.samples_per_file,
            # MLPerf's branch of DLIO adds "_bytes" to these names.
            "dataset.record_length": chosen.sample_bytes,
            "dataset.record_length_stdev": chosen.sample_stdev_bytes,
            "dataset.record_length_resize": _RESIZED_BYTES.get(load.model, 0),
            "reader.data_loader": chosen.framework,
            "reader.batch_size": chosen.batch_size,
            "reader.read_threads": chosen.read_threads,
            "reader.computation_threads": chosen.computation_threads,
            "train.epochs": chosen.epochs,
            "train.computation_time": chosen.step_time_s,
        }
        # Generation calls this program of DALI's, for index files that only DALI reads.
        (folder / "tfrecord2idx").symlink_to("/bin/true")
        self.command = [
            *("env", "-C", str(folder), f"PATH={programs}:{os.environ['PATH']}:{folder}"),
            *("mpiexec", "-n", str(load.accelerators), "dlio_benchmark"),
            f"++hydra.run.dir={folder}",
            *(f"++workload.{key}={value}" for key, value in settings.items()),
        ]

    def by_epoch(self) -> tuple[list[float], list[float]]:
        metric = json.loads((self._folder / "summary.json").read_bytes())["metric"]
        return metric["train_au_percentage"], metric["train_throughput_samples_per_second"]
