"""Find the runs in a results folder and read them, whether Seatrial made them or mlpstorage did."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import harmonic_mean
from typing import Any, NamedTuple

from seatrial.analysis.reckoning import Figure, figures
from seatrial.cli.compat.storage import summary
from seatrial.cli.compat.storage.layout import CONFIG, METADATA, SUMMARY
from seatrial.cli.compat.storage.log import log
from seatrial.cli.compat.storage.results_dir import DIVISIONS, SENTINEL
from seatrial.core.attempts import read_attempts
from seatrial.core.config.settings import validated
from seatrial.core.config.units import GIB, MIB
from seatrial.core.config.user_files import read_json, read_settings, read_text
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.plan import RESULT
from seatrial.core.result import Result
from seatrial.suites.storage.rules.ruling import Ruling

_MAX_BYTES = 64 * MIB
_OVERRIDES = "dlio_config/overrides.yaml"
_DEPTHS = {"training": 3, "checkpointing": 2}  # from the benchmark's folder down to a run's
_PHASES = {"save": "write_rate", "load": "read_rate"}


class System(NamedTuple):
    """Of v3.0's tree, whose runs are in <root>/<division>/<organization>/results/<name>/."""

    root: Path
    division: str
    organization: str
    name: str

    @property
    def submitter(self) -> Path:
        return self.root / self.division / self.organization


@dataclass(frozen=True)
class Run:
    folder: Path
    system: System | None  # None for a run of v2.0's tree
    benchmark: str
    command: str | None  # in mlpstorage's words
    model: str
    accelerator: str | None
    ranks: int
    hosts: int | None
    parameters: dict[str, Any]
    system_info: dict[str, int]
    metrics: dict[str, Any]  # under DLIO's keys
    figures: list[Figure]
    is_subset: bool
    result: Result | None  # None if Seatrial did not make it
    campaign_ruling: Ruling | None  # of the exported set that ends with this run

    def metric(self, key: str) -> float | None:
        return _positive(self.metrics.get(key))


class Found(NamedTuple):
    runs: list[Run]
    damaged: int
    starts: list[tuple[Path, datetime]]  # of every job, failed ones too, with its folder


def find(root: Path, system_name: str | None) -> Found:
    """`system_name` leaves out the other systems of a submission's tree."""
    runs, damaged, starts = [], 0, []
    for folder, names in _folders(root):
        place = _place(folder)
        if system_name and place and place.name != system_name:
            continue
        try:
            starts += [(folder, attempt.started) for attempt in read_attempts(folder)]
            run = _read(folder, names)
        except (SeatrialError, OSError) as error:
            damaged += 1
            log.error(f"{folder} is left out, because a file in it is damaged: {explain(error)}")
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            damaged += 1
            log.error(f"{folder} is left out: its {SUMMARY} or {CONFIG} is not one of DLIO's.")
        else:
            if run:
                runs.append(run)
    return Found(runs, damaged, starts)


def _folders(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each with the names of its metadata files. v3.0 keeps removed runs in a hidden folder."""
    for parent, folders, files in os.walk(root, onerror=_warn):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        names = [x for x in files if x.endswith(METADATA) and not x.startswith(".")]
        if names or (SUMMARY in files and Path(parent, CONFIG).exists()):
            yield Path(parent), names


def _warn(error: OSError) -> None:
    log.warning(f"Warning: A folder is left out. {explain(error)}")


def _place(folder: Path) -> System | None:
    """v2.0's submissions have this shape too, so it does not tell the version."""
    parts = Path(os.path.abspath(folder)).parts
    for benchmark, depth in _DEPTHS.items():
        if len(parts) > depth + 5 and parts[-depth - 1] == benchmark:
            *root, division, organization, results, name = parts[: -depth - 1]
            if division in DIVISIONS and results == "results":
                return System(Path(*root), division, organization, name)
    return None


def _read(folder: Path, names: list[str]) -> Run | None:
    if len(names) != 1:
        has = "several metadata files" if names else f"no *{METADATA}"
        log.warning(f"Warning: {folder} is left out, because it has {has}.")
        return None
    metadata = read_json(folder / names[0], _MAX_BYTES, "metadata")
    metadata = metadata if isinstance(metadata, dict) else {}
    if metadata.get("benchmark_type") in ("vector_database", "kv_cache"):
        log.warning(f"Warning: {folder} is left out: only training and checkpoints are reported.")
        return None
    arguments = metadata["args"] if isinstance(metadata.get("args"), dict) else {}
    if not (folder / SUMMARY).exists():
        command = metadata.get("command") or arguments.get("command")
        if metadata.get("status", "measured") != "measured" or command == "run":
            log.warning(f"Warning: {folder} has no result. {metadata.get('cause', '')}".strip())
        return None
    given = read_json(folder / SUMMARY, _MAX_BYTES, "results")
    workload = read_settings(folder / CONFIG, typed=True)["workload"]
    parameters = json.loads(json.dumps(workload, default=str))
    trains, generates = (parameters["workflow"].get(x) for x in ("train", "generate_data"))
    result = Result.load(folder / RESULT) if (folder / RESULT).exists() else None
    # An earlier release's summary.json has the samples' nominal size in place of the bytes read.
    metrics = {**given["metric"], **(summary.metrics(result) if result else {})}
    place = _place(folder)
    is_newer = place and ((place.root / SENTINEL).exists() or "override_parameters" in metadata)
    accelerator = metadata.get("accelerator") or arguments.get("accelerator_type")
    ruled = metadata.get("campaign_ruling")
    return Run(
        folder=folder,
        system=place if is_newer else None,
        benchmark="training" if trains or generates else "checkpointing",
        command="datagen" if generates else "run_benchmark" if trains else None,
        model=parameters["model"]["name"].replace("llama_", "llama3-"),
        accelerator=str(accelerator) if accelerator else _accelerator(folder, result, trains),
        ranks=int(given["num_accelerators"]),
        hosts=int(given["num_hosts"]) if "num_hosts" in given else None,
        parameters=parameters,
        system_info={
            "total_memory_bytes": round(sum(given["host_memory_GB"]) * GIB),
            "total_cores": sum(given["host_cpu_count"]),
        },
        metrics=metrics,
        figures=figures([result]) if result else list(_figures(metrics, parameters)),
        is_subset=bool(arguments.get("checkpoint_subset")) or _is_subset(parameters, result),
        result=result,
        campaign_ruling=validated(Ruling, ruled, f"{names[0]}: ") if ruled else None,
    )


def _accelerator(folder: Path, result: Result | None, trains: object) -> str | None:
    """DLIO knows it only from the name of the workload's file, as in `workload=unet3d_h100`."""
    if result:
        return result.spec.settings.get("accelerator")
    if not (trains and (folder / _OVERRIDES).exists()):
        return None
    text = read_text(folder / _OVERRIDES, MIB, "settings")
    named = re.search(r"^- ['\"]?workload=[^_\s]+_([^_\s'\"]+)", text, re.MULTILINE)
    return named[1] if named else None


def _is_subset(parameters: Mapping[str, Any], result: Result | None) -> bool:
    if result:
        return any(m.conditions.get("mode") == "subset" for m in result.measurements)
    return bool((parameters.get("checkpoint") or {}).get("mode") == "subset")


def _positive(value: object) -> float | None:
    """DLIO writes NaN for a phase that did not run."""
    return float(value) if isinstance(value, int | float) and 0 < value < math.inf else None


def _figures(metrics: Mapping[str, Any], parameters: Mapping[str, Any]) -> Iterator[Figure]:
    """From DLIO's summary. All epochs do the same work, so their harmonic mean is the total."""

    def of_epochs(metric: str, unit: str, key: str, scale: float = 1) -> Iterator[Figure]:
        each = metrics.get(key)
        if isinstance(each, list) and each and all(map(_positive, each)):
            mean = sum(each) / len(each)
            yield Figure(
                metric, unit, scale * harmonic_mean(each), scale * mean, floors.get(metric)
            )

    share = _positive((parameters.get("metric") or {}).get("au"))
    floors = {"au": share and round(100 * share, 9)}
    rates = "train_throughput_samples_per_second"
    yield from of_epochs("au", "%", "train_au_percentage")
    yield from of_epochs("samples_per_second", "samples/s", rates)
    rate_mib = _positive(metrics.get("train_io_mean_MB_per_second"))
    if rate_mib and (rate := _positive(metrics.get("train_throughput_mean_samples_per_second"))):
        yield from of_epochs("bytes_per_second", "B/s", rates, rate_mib * MIB / rate)
    size_gib = _positive(metrics.get("checkpoint_size_GB"))
    for phase, metric in _PHASES.items() if size_gib and rates not in metrics else ():
        rate_gib = _positive(metrics.get(f"{phase}_checkpoint_io_mean_GB_per_second"))
        time_s = _positive(metrics.get(f"{phase}_checkpoint_duration_mean_seconds"))
        if size_gib and rate_gib and time_s:
            yield Figure(metric, "B/s", size_gib * GIB / time_s, rate_gib * GIB)
