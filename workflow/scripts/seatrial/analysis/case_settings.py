"""The settings of a case under the campaign file's names, and those in which two cases differ."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from seatrial.analysis.campaign import CampaignResults, CaseRecord
from seatrial.analysis.conditions import setting_in_words
from seatrial.core.plan import Case, Plan
from seatrial.core.system.mounts import FileSystem
from seatrial.core.variant import Variant

DATA_DIR, CHECKPOINT_DIR, FILE_SYSTEM = "data_dir", "checkpoint_dir", "file system"
FILES = "dataset.num_files_train"
_FOLDERS = ("dataset.data_folder", "checkpoint.checkpoint_folder", "storage.storage_root")
# These name other cases, or are digests of other settings.
_INTERNAL = ("steps", "fetched_in", "collection", "local_files", "index_type", "warm_up")
# For a setting, those whose defaults it decides.
_DECIDES = {
    DATA_DIR: (FILE_SYSTEM, CHECKPOINT_DIR),
    "accelerator": ("train.computation_time", "reader.batch_size", "workflow.checkpoint", FILES),
    "accelerators": ("nodes", FILES),
    "ranks": ("nodes",),
    "reader.batch_size": (FILES,),
    "dataset.num_samples_per_file": (FILES,),
    "workflow.checkpoint": (CHECKPOINT_DIR,),
    "train.epochs": (CHECKPOINT_DIR,),
    "method.data_dir": ("root",),
    "index.type": ("index.params",),
}


class Difference(NamedTuple):
    key: str
    old: Any
    new: Any
    follows: bool = False  # whether it comes with another, as a step time with an accelerator

    def __str__(self) -> str:
        old, new = (setting_in_words(self.key, x) for x in (self.old, self.new))
        if self.key == FILE_SYSTEM:
            (mount, _, was), (same, _, now) = (x.partition(" with ") for x in (old, new))
            if mount == same and "; " not in old + new:  # Most of the options are equal.
                lost, gained = (
                    ",".join(x for x in own.split(",") if x not in other.split(",")) or "none"
                    for own, other in ((was, now), (now, was))
                )
                return f"the mount options of {mount} were {lost}, and are {gained}"
        return f"{self.key} was {old}, and is {new}"


@dataclass(frozen=True, eq=False)
class Point:
    """One choice of settings: a case that stands alone, or a set together with its runs."""

    results: CampaignResults
    case: CaseRecord
    runs: tuple[CaseRecord, ...]  # without the warm-up
    warm_up: CaseRecord | None
    planned: Case  # its first run

    @property
    def first(self) -> CaseRecord:
        return self.runs[0]

    @property
    def is_storage(self) -> bool:
        return self.case.spec.suite == "storage"

    @property
    def variant(self) -> Variant | None:
        return self.case.variant or self.first.variant

    @cached_property
    def settings(self) -> dict[str, Any]:
        spec = self.first.spec
        found = _of_storage(self) if self.is_storage else _of_any_suite(spec.settings)
        if self.case.spec.is_set or self.is_storage:
            found["runs"] = len(self.runs)
        if known := self.file_systems:
            found[FILE_SYSTEM] = "; ".join(sorted(map(with_options, known)))
        return found | {f"env.{name}": value for name, value in spec.env.items()}

    @cached_property
    def file_systems(self) -> dict[FileSystem, tuple[str, ...]]:
        """Those at its data folder, each with the hosts that have it, where that is known."""
        found = mounts_of(self.results.plan, self.planned)
        stored = self.first.result.provenance.file_systems if self.first.result else ()
        return found or dict.fromkeys(stored, ())

    @cached_property
    def data_within_working_folder(self) -> Path | None:
        with suppress(ValueError, IndexError, TypeError):
            working_folder = self.results.folder.resolve().parents[1]
            return Path(self.settings.get(DATA_DIR, "")).relative_to(working_folder)
        return None

    def is_given(self, key: str) -> bool:
        """Whether the user changed this parameter of a storage workload."""
        return any(key in x.details.get("changed_parameters", ()) for x in self.runs)


def with_options(mount: FileSystem) -> str:
    return f"{mount} with {','.join(mount.options)}" if mount.options else str(mount)


def mounts_of(plan: Plan, case: Case) -> dict[FileSystem, tuple[str, ...]]:
    nodes, mounts = set(case.spec.nodes), plan.mounts.get(case.data_folder or "", ())
    found = {x.file_system: tuple(node for node in x.nodes if node in nodes) for x in mounts}
    return {mount: hosts for mount, hosts in found.items() if hosts}


def points(results: CampaignResults) -> list[Point]:
    """In the order of the plan, without the steps that only prepare."""
    planned, cases = {x.spec.folder: x for x in results.plan.cases}, results.by_folder
    summed = {run for x in results.cases if x.spec.is_set for run in x.needs}
    found = []
    for case in (x for x in results.cases if not (x.prepares or x.spec.folder in summed)):
        own = case.spec.settings if case.spec.is_set else {}
        runs = tuple(cases[x] for x in own.get("runs", ()) if x in cases) or (case,)
        first = planned.get(runs[0].spec.folder) or Case(spec=runs[0].spec, cost=None)
        found.append(Point(results, case, runs, cases.get(own.get("warm_up") or ""), first))
    return found


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and key != "params":
            yield from _flat(value, f"{prefix}{key}.")
        elif key not in _INTERNAL:
            yield f"{prefix}{key}", value


def _of_any_suite(settings: Mapping[str, Any]) -> dict[str, Any]:
    found = {key: x for key, x in _flat(settings) if not key.startswith("index.load.place.")}
    if found.get("place.folder"):  # An embedded database, in a folder named after its collection.
        found[DATA_DIR] = str(Path(found.pop("place.folder")).parents[1])
    return found


def _of_storage(point: Point) -> dict[str, Any]:
    spec = point.first.spec
    run = dict(spec.settings.get("run", spec.settings))
    workload = run.pop("workload", {})
    place, checkpoints = run.pop("place", None), run.pop("checkpoints", None)
    run[DATA_DIR] = place["folder"] if place else run.get(DATA_DIR) or workload.get(_FOLDERS[0])
    run[CHECKPOINT_DIR] = checkpoints and checkpoints["folder"]
    run["host_memory"] = run.pop("host_memory_bytes", None)
    if spec.benchmark == "search":
        run["max_accelerators"] = spec.settings.get("most")
    else:
        run["accelerators" if spec.benchmark == "training" else "ranks"] = spec.ranks
    if "reads" in run:  # A set may be of one run that writes and one that reads.
        run["reads"] = max(x.spec.settings["reads"] for x in point.runs)
    run["nodes"] = len(spec.nodes)
    return dict(_flat(run)) | {key: x for key, x in workload.items() if key not in _FOLDERS}


def differences(old: Point, new: Point) -> list[Difference]:
    """Those that follow from another come last."""
    was, now = old.settings, new.settings
    keys = [key for key in now | was if was.get(key) != now.get(key) and _is_real(key, old, new)]
    decided = {x for key in keys for x in _DECIDES.get(key, ()) if _may_follow(x, old, new)}
    decided.add("runs")  # More of them give the same mean, with less noise.
    if all(x.get("reads") == x.get("writes") for x in (was, now)):
        decided.add("reads")
    place = old.data_within_working_folder
    if place and place == new.data_within_working_folder and FILE_SYSTEM not in keys:
        decided.add(DATA_DIR)  # Only the working folder is another.
    found = [Difference(key, was.get(key), now.get(key), key in decided) for key in keys]
    return sorted(found, key=lambda x: x.follows)


def _is_real(key: str, *both: Point) -> bool:
    """A file system may be unknown, and an earlier release stored fewer parameters."""
    having = [x for x in both if key in x.settings]
    if having[1:]:
        return True
    (own,) = having
    if own.is_storage and "." in key and not key.startswith("env."):
        return own.is_given(key) or not own.first.result or key == "train.seed"
    return key != FILE_SYSTEM


def _may_follow(key: str, *both: Point) -> bool:
    """An accelerator of the user's own comes with a step time of the user's own."""
    if key == FILES:
        return both[0].first.spec.scale == "smoke"  # At full scale, a spec has only the user's.
    return key == "train.computation_time" or not any(x.is_given(key) for x in both)
