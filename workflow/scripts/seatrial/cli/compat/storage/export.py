"""Copy a campaign's storage runs into the folders that mlpstorage's commands would have left."""

import shlex
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.cli.compat.storage import layout
from seatrial.cli.compat.storage.layout import METADATA, RunFolder
from seatrial.core.attempts import ATTEMPTS
from seatrial.core.errors import SeatrialError
from seatrial.core.files import replacing, write_whole
from seatrial.core.plan import LOG, RESULT, SPEC
from seatrial.core.result import Result
from seatrial.suites.storage.rules.ruling import Ruling
from seatrial.suites.storage.rules.set_result import sum_up
from seatrial.suites.storage.specs import CheckpointRun, DatasetRequest, TrainingRun
from seatrial.suites.storage.table import CHECKPOINTING, DATAGEN, DATASIZE, SET, TRAINING

SMOKE = "SMOKE RUN: it shows that the benchmark works, and its figures describe no storage."
_RUNS = (TRAINING.name, CHECKPOINTING.name)


@dataclass(frozen=True)
class Step:
    """A case's stored output."""

    source: Path
    result: Result

    @classmethod
    def at(cls, source: Path) -> "Step":
        return cls(source, Result.load(source))


@dataclass(frozen=True)
class Entry:
    """The runs that make one result, with the steps that prepared them."""

    name: str  # of its case
    label: str  # which says how it differs from the others
    ruling: Ruling  # of the runs together, so a lone training run is INVALID
    preparations: list[Step]
    runs: list[Step]

    @property
    def first(self) -> Result:
        return self.runs[0].result

    @property
    def model(self) -> str:
        return str(self.first.spec.settings["model"])

    @property
    def is_smoke(self) -> bool:
        return self.first.spec.scale == "smoke"


def entries_of(results: CampaignResults) -> list[Entry]:
    storage = [x for x in results.cases if x.spec.suite == SET.suite]
    wanted = (x for x in storage if x.spec.benchmark in (*_RUNS, SET.name))
    if unfinished := [x for x in wanted if x.status in ("failed", "waiting")]:
        raise SeatrialError(
            f"The campaign is not finished. {unfinished[0].spec.folder}: {unfinished[0].cause} "
            "`seatrial run` goes on with it."
        )
    headlines = [x for name in _RUNS for x in results.headlines(SET.suite, name)]
    if not headlines:
        raise SeatrialError(
            f"{results.folder} has no run of storage.training or storage.checkpointing. "
            "A search is none: give the entry the number of accelerators that it found."
        )
    return [_entry(results, case) for case in headlines]


def _entry(results: CampaignResults, case: CaseRecord) -> Entry:
    folders = case.needs if case.spec.is_set else (case.spec.folder,)
    runs = [Step.at(results.folder / x / RESULT) for x in folders]
    needed = (results.by_folder[x] for x in results.by_folder[folders[0]].needs)
    sources = []
    for datagen in (x for x in needed if x.spec.benchmark == DATAGEN.name):
        sources += [results.folder / x / DATASIZE.output for x in datagen.needs]
        sources.append(results.folder / datagen.spec.folder / DATAGEN.output)
    preparations = [Step.at(x) for x in sources if x.exists()]
    name = case.spec.case.removesuffix("-set") if case.spec.is_set else case.spec.case
    label = case.variant.label if case.variant else name
    details = case.details if case.spec.is_set else sum_up(None, [runs[0].result], ()).details
    return Entry(name, label, Ruling.model_validate(details["rules"]), preparations, runs)


def write_entry(entry: Entry, tree: Namespace) -> Iterator[tuple[Path, bool]]:
    """Each step's folder, and whether it is new. `tree` has the options that choose the place."""
    for step in (*entry.preparations, *entry.runs):
        options = Namespace(**vars(tree), **_options(entry, step.result))
        path = _folder_for(step, layout.parent_of(options))
        if is_new := not any(path.glob(f"*{METADATA}")):
            provenance = step.result.provenance
            _write(entry, step, RunFolder(path, options, provenance.started, provenance.finished))
        yield path, is_new


def _options(entry: Entry, result: Result) -> dict[str, Any]:
    """Those of the command that would have done this step."""
    spec, first = result.spec, entry.first.spec
    options = {
        "program": first.benchmark,
        "command": "run" if spec.benchmark in _RUNS else spec.benchmark,
        "model": entry.model,
        "accelerator_type": first.settings.get("accelerator"),
        "hosts": [f"{node}:{count}" for node, count in spec.ranks_by_node().items()],
        "num_processes": spec.ranks,
    }
    if first.benchmark == CHECKPOINTING.name:
        return options | {"checkpoint_folder": str(first.settings_as(CheckpointRun).place.root)}
    options["data_dir"] = first.settings_as(TrainingRun).place.folder
    if spec.benchmark == DATASIZE.name:
        options |= {"max_accelerators": first.ranks, "num_processes": None}
    return options


def _folder_for(step: Step, parent: Path) -> Path:
    """The one that has this very output already, or else a free one, named for its start."""
    output = step.source.read_bytes()
    for copy in parent.glob(f"*/{step.source.name}"):
        if copy.is_file() and copy.read_bytes() == output:
            return copy.parent
    moment = step.result.provenance.started
    while (path := parent / layout.stamp(moment)).exists() and not _is_empty(path):
        moment += timedelta(seconds=1)
    return path


def _is_empty(folder: Path) -> bool:
    return folder.is_dir() and all(x.name.endswith(".partial") for x in folder.iterdir())


def _copy(sources: Sequence[Path], target: Path, heading: str = "") -> None:
    with replacing(target) as file:
        file.write(heading.encode())
        file.writelines(x.read_bytes() for x in sources if x.exists())


def _write(entry: Entry, step: Step, folder: RunFolder) -> None:
    """The output goes first and the metadata last, so that a second export can finish the first."""
    result, case, path = step.result, step.source.parent, folder.path
    spec, provenance = result.spec, result.provenance
    _copy([step.source], path / step.source.name)
    facts: dict[str, Any] = {"status": "measured", "exported_from": str(case.absolute())}
    facts |= {"scale": "smoke"} if entry.is_smoke else {}
    if len(entry.runs) > 1 and step is entry.runs[-1]:
        facts["campaign_ruling"] = entry.ruling.model_dump()
    if spec.benchmark == DATASIZE.name:
        folder.write_metadata(**facts, **_sized(entry, result))
        return
    write_whole(path / SPEC, spec.text())
    _copy([case / ATTEMPTS], path / ATTEMPTS)
    stem = f"{folder.options.program}_{folder.options.command}"
    for name in ("dlio.log", f"{stem}.stdout.log"):
        _copy([case / LOG], path / name, f"{SMOKE}\n" if entry.is_smoke else "")
    _copy([], path / f"{stem}.stderr.log")  # A case has one log for both streams.
    if spec.benchmark == DATAGEN.name:
        settings = spec.settings | {"files": result.details["files"]}
        spec = spec.model_copy(update={"settings": settings})
    else:
        folder.write_summary(result)
        facts["verification"] = result.details["rules"]["division"].lower()
    if spec.benchmark == TRAINING.name:  # The rules may have chosen the number.
        run = spec.settings_as(TrainingRun).changed(files=result.details["files"])
        spec = spec.model_copy(update={"settings": run.model_dump(mode="json", by_alias=True)})
    params = {key: str(x) for key, x in result.details.get("changed_parameters", {}).items()}
    folder.write_config(spec, params)
    folder.write_metadata(
        **facts,
        params_dict=params,
        combined_params=layout.config(spec),
        runtime=(provenance.finished - provenance.started).total_seconds(),
        executed_command=shlex.join(provenance.command),
    )


def _sized(entry: Entry, datasize: Result) -> dict[str, int]:
    """What the rules ask of this entry. The campaign's datasize serves others too."""
    shape, ranks = datasize.spec.settings_as(DatasetRequest).place.shape, entry.first.spec.ranks
    demands = datasize.details["runs"]
    own = [x for x in demands if x["accelerators"] == ranks] or demands
    files = min(x["files_by_rules"] for x in own)
    return {
        "num_files_train": files,
        "num_subfolders_train": shape.subfolders or 0,
        "size_bytes": round(files * shape.nominal_file_bytes),
    }
