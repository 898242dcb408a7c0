"""The list of planned cases, and how far each has come."""

import hashlib
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from seatrial.core import format_1
from seatrial.core.attempts import Attempt, read_attempts
from seatrial.core.config.acceptance import Acceptance
from seatrial.core.document import DamagedFileError, Document, Record, digest
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.launch import Launch
from seatrial.core.moves import keeps_file_system, move_between, moved
from seatrial.core.result import Result
from seatrial.core.spec import Scale, Spec
from seatrial.core.system.mounts import FileSystem, from_facts
from seatrial.core.system.mpi_install import Mpi
from seatrial.core.variant import Variant

PLAN = "plan.json"
SPEC = "spec.json"
LAUNCH = "launch.json"
RESULT = "result.json"
LOG, LOGS, SUPERSEDED = "log.txt", "logs", "superseded"
REPORT, MARKDOWN, JUNIT = "report.html", "report.md", "junit.xml"
MEASUREMENTS, SUSPECTS, DRAIN = "measurements.csv", "suspects.txt", "drain.txt"
VERDICT, METRICS = "verdict.json", "metrics.prom"
REPORTS = (REPORT, MARKDOWN, JUNIT, MEASUREMENTS, SUSPECTS, DRAIN, VERDICT, METRICS)
_MOST_ROUNDING_S = 30

Status = Literal["measured", "not run", "failed", "waiting"]
# What a case's measurements describe. Nodes are compared with each other. A file system or a
# server is "storage", and the node that happened to be its client is not blamed for it.
Subject = Literal["node", "cluster", "storage"]


def inventory_folder(node: str) -> str:
    return f"inventory/{node}"


def fingerprint_path(campaign_dir: Path, node: str) -> Path:
    return campaign_dir / inventory_folder(node) / "fingerprint.json"


def spec_digest(spec: Spec) -> str:
    return digest(spec.model_dump(mode="json"))


def file_digest(path: Path) -> str | None:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    except FileNotFoundError:
        return None


def result_digest(folder: Path) -> str | None:
    return file_digest(folder / RESULT)


def label_of(spec: Spec, variant: Variant | None) -> str:
    return variant.label_of(spec.case) if variant else spec.case


class Cost(Record):
    seconds: float  # expected, on healthy hardware
    files: int = 0  # that it puts on storage
    size_bytes: int = 0
    slowest_s: float = 0  # on the slowest hardware that its default time limit has to allow for


class Case(Record):
    """A spec, and all about running it that has no bearing on its result."""

    spec: Spec
    cost: Cost | None  # None: it depends on memory that has not been probed yet
    time_limit_s: float | None = None  # None: from its cost
    data_folder: str | None = None  # which its nodes must all see
    more_folders: tuple[str, ...] = ()  # that its first rank uses or, if `by_node`, all nodes
    output: str = RESULT
    needs: tuple[str, ...] = ()  # the folders of cases that come earlier in the plan
    follows: bool = False  # whether no other case may come between it and the last that it needs
    mpi: Mpi | None = None  # in place of the campaign's
    gpus: bool = False  # whether it needs its nodes' GPUs, though its benchmark may not
    verbose: bool = False
    # A digest of each of the user's files that it reads. A change in one reruns it.
    files: dict[str, str] = Field(default_factory=dict)
    subject: Subject | None = None  # None: its suite's
    shared_storage: bool = False  # whether it loads it, even if the rest of its suite does not
    # Whether its first reading may be taken while other groups of its family use the fabric.
    side_by_side: bool = False
    outlives_a_node: bool = Field(False, exclude=True)  # whether its job goes on if a node fails
    # Whether its result counts for each node by itself, as a segment of the burn-in does. It then
    # stands for the others when one is repaired, changed or excluded, and `not_counted` names that.
    by_node: bool = False
    not_counted: tuple[str, ...] = ()
    # Only in a stored plan: its nodes are those of the case before, and its spec names the first.
    same_nodes: bool = False
    variant: Variant | None = None

    @property
    def label(self) -> str:
        """Its name for people. Programs and paths have `spec.case`."""
        return label_of(self.spec, self.variant)

    @property
    def family_label(self) -> str:
        """`spec.family_folder`, for people."""
        return f"{self.spec.suite}/{self.label}" if self.variant else self.spec.family_folder

    @property
    def folders(self) -> tuple[str, ...]:
        """All in which it reads or writes data."""
        return tuple(filter(None, (self.data_folder, *self.more_folders)))

    @property
    def prepares(self) -> bool:
        """Whether it only prepares for other cases, as generating a dataset does."""
        return self.output != RESULT

    def among(self, chosen: Container[str]) -> "Case":
        """On those of its nodes that are chosen, with one rank on each."""
        nodes = tuple(node for node in self.spec.nodes if node in chosen)
        spec = self.spec.model_copy(update={"nodes": nodes, "ranks": len(nodes)})
        return self.model_copy(update={"spec": spec})


def _with_nodes(case: Case, nodes: tuple[str, ...], *, same_nodes: bool = False) -> Case:
    spec = case.spec.model_copy(update={"nodes": nodes})
    return case.model_copy(update={"spec": spec, "same_nodes": same_nodes})


class Mount(Record):
    file_system: FileSystem
    nodes: tuple[str, ...]  # that have it


class Plan(Document):
    campaign: str
    scale: Scale
    seatrial: str
    fingerprints: dict[str, str]  # a digest for each node
    with_optional_tools: dict[str, str] | None = None  # the same, for results that are "not run"
    excluded: tuple[str, ...] = ()
    acceptance: Acceptance = Acceptance()
    asked: str = ""  # a digest of the campaign without its criteria
    run_with: tuple[str, ...] = ()  # the arguments with which `seatrial run` does the same
    cases: tuple[Case, ...]
    groups: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # the nodes of each type
    racks: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    # The nodes that gave the preflight no sign of life and so missed a case, each with the cause.
    dead: dict[str, str] = Field(default_factory=dict)
    is_partial: bool = False  # whether `run --only` left out most of the campaign
    mounts: dict[str, tuple[Mount, ...]] = Field(default_factory=dict)  # at each data folder
    burn_in_s: float = 0  # for how long each node of the burn-in has to be under load
    burn_in_nodes: tuple[str, ...] = ()

    def shown(self, folder: str) -> str:
        """A case's folder for people, as `storage/resnet50-h100-x1 read_threads=8`."""
        return self._labels.get(folder, folder)

    @cached_property
    def _labels(self) -> dict[str, str]:
        return {x.spec.folder: x.family_label for x in self.cases if x.variant}

    def burn_in_shortfall_s(self, loaded_s: float) -> float:
        """What a node lacks that has been under load for so long. Rounding leaves it none."""
        lacking_s = self.burn_in_s - loaded_s
        return lacking_s if lacking_s > min(self.burn_in_s / 100, _MOST_ROUNDING_S) else 0

    def file_systems(self, case: Case) -> dict[FileSystem, int]:
        """Those known at the case's data folder, each with how many of its nodes have it."""
        nodes, mounts = set(case.spec.nodes), self.mounts.get(case.data_folder or "", ())
        return {x.file_system: count for x in mounts if (count := len(nodes.intersection(x.nodes)))}

    def text(self) -> str:
        """A long burn-in would otherwise list a thousand nodes hundreds of times."""
        cases = list(self.cases)
        for index, (last, case) in enumerate(pairwise(self.cases), 1):
            if case.by_node and case.spec.nodes == last.spec.nodes:
                cases[index] = _with_nodes(case, case.spec.nodes[:1], same_nodes=True)
        return Document.text(self.model_copy(update={"cases": tuple(cases)}))

    @field_validator("cases")
    @classmethod
    def _with_all_nodes(cls, stored: tuple[Case, ...]) -> tuple[Case, ...]:
        cases = list(stored[:1])
        for x in stored[1:]:
            cases.append(_with_nodes(x, cases[-1].spec.nodes) if x.same_nodes else x)
        return tuple(cases)

    @field_validator("cases")
    @classmethod
    def _with_subjects(cls, cases: tuple[Case, ...]) -> tuple[Case, ...]:
        return tuple(
            case if case.subject else case.model_copy(update=format_1.case_fields(case.spec.suite))
            for case in cases
        )


def require_plan(folder: Path) -> Plan:
    if not (folder / PLAN).is_file():
        raise SeatrialError(
            f"{folder} holds no {PLAN}: no campaign has run there. Name one like results/default."
        )
    return Plan.load(folder / PLAN)


@dataclass(frozen=True)
class CaseState:
    case: Case
    result: Result | None  # only one whose spec and fingerprints are still those of the plan
    outdated: str  # why the stored output, if there is one, does not count
    attempts: list[Attempt]
    is_damaged: bool = False
    stored_since: datetime | None = None  # when the output that does not count was started

    @property
    def status(self) -> Status:
        if self.result:
            return self.result.status
        last = self.attempts[-1] if self.attempts else None
        failed = last and last.status == "failed" and last.spec == spec_digest(self.case.spec)
        return "failed" if failed else "waiting"


def _changed_file(case: Case, known: dict[str, str] | None, launch: Path) -> str | None:
    if known is None and case.files and launch.exists():
        # The first release recorded no files, so they count from the first run that did.
        known = Launch.load(launch).files
    return next((x for x, was in (known or {}).items() if case.files.get(x, was) != was), None)


def _changed_file_system(
    plan: Plan, case: Case, result: Result, launch: Path, *, has_moved: bool
) -> str:
    if not (today := plan.file_systems(case)):
        return ""
    known = result.provenance.file_systems
    if not known and launch.exists():
        # For a result that lacks them, they count from the first run that knew them.
        known = Launch.load(launch).file_systems
    if not known and has_moved:
        if not (facts := result.details.get("file_system")):
            return f"{case.data_folder} has moved, and may be on another file system"
        known = (from_facts(facts),)
    new = [x for x in today if x not in known]
    is_all_known = sum(today.values()) == len(case.spec.nodes)
    gone = [x for x in known if x not in today and is_all_known]
    if not known or not (new or gone):
        return ""
    change = [*gone, *known][0].change_to([*new, *today][0])
    return f"the file system at {case.data_folder} has changed {change}"


def why_outdated(
    campaign_dir: Path,
    plan: Plan,
    case: Case,
    result: Result,
    launch: Path,
    digest_of: Callable[[str], str | None],
) -> str:
    """Empty if the result counts. Content decides, as file times do not survive a copy.

    `launch` is the file that was beside it, and `digest_of` gives that of another case's result.
    """
    if case.by_node and result.status == "measured":
        return "" if result.spec == case.spec else "its spec has changed"
    files, has_moved = result.provenance.files, result.spec != case.spec
    if has_moved:
        then, now = (spec.model_dump(mode="json") for spec in (result.spec, case.spec))
        if not (move := move_between(campaign_dir, then, now)):
            return "its spec has changed"
        if not case.data_folder:  # Such as a command's, whose paths may be what it measures.
            is_kept = keeps_file_system(campaign_dir, *move)
            if is_kept is False or (is_kept is None and case.shared_storage):
                return "a path in its spec has moved, and may be on another file system"
        files = files and files | moved(files, *move)
    if changed := _changed_file(case, files, launch):
        return f"{changed} has changed"
    today = (result.status == "not run" and plan.with_optional_tools) or plan.fingerprints
    for node in case.spec.nodes:
        if result.provenance.fingerprints.get(node) != today[node]:
            return f"the fingerprint of {node} has changed"
    if changed := _changed_file_system(plan, case, result, launch, has_moved=has_moved):
        return changed
    for source, summed_up in result.sources.items():
        if digest_of(source) != summed_up:
            return f"the result of {source} has changed"
    return ""


def _without(result: Result, nodes: set[str]) -> Result:
    """Their faults stay on the campaign's record."""
    dropped = {x.text for x in result.health if x.node in nodes}
    kept = {
        "measurements": tuple(x for x in result.measurements if x.node not in nodes),
        "health": tuple(x for x in result.health if x.node not in nodes),
        "warnings": tuple(x for x in result.warnings if x not in dropped),
    }
    return result.model_copy(update=kept)


def case_state(
    campaign_dir: Path,
    plan: Plan,
    case: Case,
    *,
    replaced: Mapping[str, datetime] | None = None,
    digest_of: Callable[[str], str | None] | None = None,
) -> CaseState:
    """`replaced` holds the start of each result that a retest replaces, by its case's folder."""
    folder = campaign_dir / case.spec.folder
    attempts = read_attempts(folder)
    try:
        result = Result.load(folder / case.output)
    except FileNotFoundError:
        return CaseState(case, None, "", attempts)
    except DamagedFileError as error:
        return CaseState(case, None, str(error), attempts, is_damaged=True)
    digest_of = digest_of or (lambda name: result_digest(campaign_dir / name))
    why = why_outdated(campaign_dir, plan, case, result, folder / LAUNCH, digest_of)
    if case.not_counted:
        result = _without(result, set(case.not_counted))
    if not case.by_node and (replaced or {}).get(case.spec.folder) == result.provenance.started:
        why = "a node was repaired"
    if why:
        return CaseState(case, None, why, attempts, stored_since=result.provenance.started)
    return CaseState(case, result, "", attempts)
