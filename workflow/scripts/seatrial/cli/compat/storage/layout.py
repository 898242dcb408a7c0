"""mlpstorage's results folder: one folder a run, with its metadata and its parameters."""

import time
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import yaml

from seatrial import __version__
from seatrial.cli.compat.storage import summary
from seatrial.cli.compat.storage.log import STATUS, Exit, also_to_files, log
from seatrial.cli.compat.storage.results_dir import checked_name, submitter_folder
from seatrial.core.document import json_text
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.files import write_whole
from seatrial.core.result import Result, now
from seatrial.core.spec import Spec
from seatrial.suites.storage.specs import CheckpointRun, DatasetRequest, TrainingRun
from seatrial.suites.storage.table import DATAGEN, TRAINING

SUMMARY, CONFIG, METADATA = "summary.json", "dlio_config/config.yaml", "_metadata.json"
_EXIT_STATUSES = {"measured": 0, "failed": int(Exit.FAILURE), "unfinished": None}


def stamp(moment: datetime | None = None) -> str:
    return f"{(moment or now()).astimezone():%Y%m%d_%H%M%S}"


def _local(moment: datetime) -> str:
    """Without a zone, as in summary.json."""
    return moment.astimezone().replace(tzinfo=None).isoformat()


def _nested(params: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in sorted(params.items()):
        *groups, name = key.split(".")
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        if value is not None:
            branch[name] = value
    return tree


def _workflow(*, generate: bool = False, train: bool = False) -> dict[str, bool]:
    return {"workflow.generate_data": generate, "workflow.train": train}


def training_config(run: TrainingRun) -> dict[str, Any]:
    more = {
        "model.name": run.model,
        "dataset.data_folder": str(run.place.default_root),
        "checkpoint.checkpoint_folder": str(run.checkpoints.root) if run.checkpoints else None,
    }
    params = run.workload.model_dump(by_alias=True) | more | _workflow(train=True)
    if not run.workload.checkpoints:
        unused = ("checkpoint.", "model.model_size")
        params = {key: value for key, value in params.items() if not key.startswith(unused)}
    return _nested(params)


def config(spec: Spec) -> dict[str, Any]:
    """A case's parameters in the form of DLIO's workload files."""
    if spec.benchmark == TRAINING.name:
        return training_config(spec.settings_as(TrainingRun))
    if spec.benchmark == DATAGEN.name:
        wanted = spec.settings_as(DatasetRequest)
        shape = wanted.place.shape
        dataset = {
            "data_folder": str(wanted.place.default_root),
            "format": shape.format,
            "num_files_train": wanted.files,
            "num_subfolders_train": shape.subfolders or 0,
            "num_samples_per_file": shape.samples_per_file,
            "record_length_bytes": shape.sample_bytes,
            "record_length_bytes_stdev": shape.sample_stdev_bytes,
        }
        return _nested({"model.name": shape.model, "dataset": dataset} | _workflow(generate=True))
    run = spec.settings_as(CheckpointRun)
    more = {
        "model.name": run.model.replace("llama3-", "llama_"),
        "workflow.checkpoint": True,
        "checkpoint.checkpoint_folder": str(run.place.root),
        "checkpoint.num_checkpoints_write": run.writes,
        "checkpoint.num_checkpoints_read": run.reads,
    }
    return _nested(run.workload.model_dump(by_alias=True) | more | _workflow())


def _workload_name(spec: Spec) -> str:
    """That of DLIO's workload file. mlpstorage's reportgen takes the accelerator from it."""
    if spec.benchmark == DATAGEN.name:
        return f"{spec.settings_as(DatasetRequest).place.shape.model}_datagen"
    if spec.benchmark == TRAINING.name:
        return "{model}_{accelerator}".format(**spec.settings)
    return spec.settings_as(CheckpointRun).model.replace("-", "_")


def _type(options: Namespace) -> str:
    return "vector_database" if options.program == "vectordb" else str(options.program)


def _is_v3(options: Namespace) -> bool:
    return vars(options).get("dialect") == "v3.0"


def has_tree(options: Namespace) -> bool:
    """Whether runs are filed by division and system. Without an organization they cannot be."""
    return _is_v3(options) and options.organization is not None


def description_path(options: Namespace) -> Path:
    folder = Path(options.results_dir)
    if has_tree(options):
        folder = submitter_folder(folder, options.division, options.organization)
    return folder / "systems" / f"{options.systemname}.yaml"


def parent_of(options: Namespace) -> Path:
    """The folder that holds a command's runs."""
    root = Path(options.results_dir).absolute()
    below = Path(_type(options), vars(options).get("model") or "")
    if options.program == "vectordb" and has_tree(options):
        below = Path(_type(options), "milvus", options.index_type)
    if options.program != "checkpointing":
        below /= options.command
    if not has_tree(options):
        return root / below
    if options.command == "datasize" and not (options.program == "training" and options.systemname):
        # The rules have no place for it, and would count it as a run.
        return root / ".mlps" / "datasize" / below
    submitter = submitter_folder(root, options.division, options.organization)
    return submitter / "results" / checked_name(options.systemname, "--systemname") / below


@dataclass(frozen=True)
class RunFolder:
    path: Path
    options: Namespace
    started: datetime = field(default_factory=now)
    finished: datetime | None = None  # None: when its metadata is written

    @classmethod
    def create(cls, options: Namespace) -> Self:
        parent = parent_of(options)
        while True:
            try:
                (path := parent / stamp()).mkdir(parents=True)
            except FileExistsError as error:
                if error.filename != str(path):
                    raise
                time.sleep(0.2)  # Another run has this second's name.
            else:
                return cls(path, options)

    @contextmanager
    def recording(self, **facts: Any) -> Iterator[None]:
        """Copy the log to the run's files, and keep its metadata true if it fails or is killed."""
        log.log(STATUS, f"Results go to {self.path}")
        with also_to_files(self.path / f"{self.options.program}_{self.options.command}"):
            self.write_metadata(**facts, status="unfinished")
            try:
                yield
            except (SeatrialError, OSError) as error:
                self.write_metadata(**facts, status="failed", cause=explain(error))
                raise

    def _write(self, name: str, text: str) -> None:
        write_whole(self.path / name, text, durable=False)

    def write_metadata(self, **facts: Any) -> None:
        metadata: dict[str, Any] = {
            "benchmark_type": _type(self.options),
            "args": {
                k: str(v) if isinstance(v, Path) else v for k, v in vars(self.options).items()
            },
            "run_datetime": self.path.name,
            "run_result_output": str(self.path),
            "written_by": f"seatrial {__version__}",
        }
        if _is_v3(self.options):
            metadata |= self._newer_metadata(facts)
        name = f"{_type(self.options)}_{self.path.name}{METADATA}"
        self._write(name, json_text(metadata | facts))

    def _newer_metadata(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        """v3.0's keys. It has no code image and no provenance.json, which describe its own code."""
        get, parameters = vars(self.options).get, facts.get("combined_params", {})
        if "num_files_train" in facts:
            dataset = {key: facts[key] for key in ("num_files_train", "num_subfolders_train")}
            parameters = {"dataset": dataset | {"total_disk_bytes": facts["size_bytes"]}}
        return {
            "model": get("model"),
            "command": self.options.command,
            "num_processes": get("num_accelerators") or get("num_processes"),
            "accelerator": get("accelerator_type"),
            "result_dir": str(self.path),
            "parameters": parameters,
            "override_parameters": facts.get("params_dict", {}),
            "invocation_start_time": _local(self.started),
            "invocation_end_time": _local(self.finished or now()),
            "exit_status": _EXIT_STATUSES[facts.get("status", "measured")],
        }

    def write_config(self, spec: Spec, params: Mapping[str, str]) -> None:
        overrides = [f"workload={_workload_name(spec)}"]
        overrides += [f"++workload.{key}={value}" for key, value in params.items()]
        hydra = {"run": {"dir": str(self.path)}, "overrides": {"task": list(overrides)}}
        self._write(CONFIG, yaml.safe_dump({"workload": config(spec)}))
        self._write("dlio_config/overrides.yaml", yaml.safe_dump(overrides))
        self._write("dlio_config/hydra.yaml", yaml.safe_dump({"hydra": hydra}))

    def write_summary(self, result: Result) -> None:
        for name, content in summary.rank_files(result):
            self._write(name, json_text(content))
        label = {"scale": "smoke"} if result.spec.scale == "smoke" else {}
        write_whole(self.path / SUMMARY, json_text(summary.summary(result) | label))
