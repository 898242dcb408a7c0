"""The little that a trend keeps of each campaign, so that only one is ever loaded in full."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.main_metrics import blamed_node, results_to_follow
from seatrial.analysis.pairing import identity
from seatrial.analysis.peers import NodeType, node_types
from seatrial.analysis.series import Location
from seatrial.analysis.verdict import Ruling, Verdict
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.document import digest, json_text
from seatrial.core.groups import grouped
from seatrial.core.plan import result_digest
from seatrial.core.spec import Scale, Spec

Numbers = NDArray[np.int32]
Hardware = tuple[tuple[str, ...], ...]  # the models of the CPU and GPUs of each type of node


class Part(NamedTuple):
    """What a measurement is of."""

    case: str  # its folder
    node: str  # empty for the whole cluster, a group of nodes or a file system
    name: str  # such as gpu3


class Metric(NamedTuple):
    """Measurements are set in one line over time only if all of this is equal."""

    family: str  # the folder of a family of cases
    name: str
    unit: str
    sign: int  # 1 if higher is better, and -1 if lower is
    node_type: NodeType | None  # None if it is of no single node
    conditions: tuple[Any, ...]  # those that describe the work, as pairs
    settings: str  # a digest, with the method and, without a node type, the hardware

    @property
    def device(self) -> str:
        """The node type's GPUs, or else its CPU."""
        return ", ".join(self.node_type.gpus) or self.node_type.cpu if self.node_type else ""

    @property
    def whatever_the_settings(self) -> tuple[object, ...]:
        return self.family, self.name, self.unit, self.node_type


class Readings(NamedTuple):
    parts: Numbers
    values: NDArray[np.float32]


@dataclass
class Snapshot:
    folder: Path
    name: str
    scale: Scale
    time: datetime  # when its median case started, which a late retest does not move
    finished: datetime
    decision: Ruling
    nodes: frozenset[str]
    drain: frozenset[str]
    suspects: frozenset[str]
    repairs: list[tuple[datetime, tuple[str, ...]]]  # when each retest began, and its nodes
    results: dict[str, str]  # a digest of each measured case's result, by its folder
    missing: int  # cases without a result
    damaged: int  # those of them whose result cannot be read
    readings: dict[Metric, list[Readings]] = field(default_factory=dict)


class Parts:
    """Gives each part one number in all campaigns."""

    def __init__(self) -> None:
        self._numbers: dict[Part, int] = {}

    def numbers(self, locations: list[Location]) -> Numbers:
        known = self._numbers
        parts = (Part(x.spec.folder, blamed_node(x), x.part) for x in locations)
        return np.array([known.setdefault(part, len(known)) for part in parts], np.int32)

    def listed(self) -> list[Part]:
        return list(self._numbers)


def snapshot_of(verdict: Verdict, parts: Parts) -> Snapshot | None:
    """None if nothing has been measured."""
    results, plan = verdict.results, verdict.results.plan
    measured = {
        case.spec.folder: case.result.provenance
        for case in results.cases
        if case.result and case.status == "measured"
        if not case.prepares and case.spec.suite != "inventory"
    }
    if not measured:
        return None
    starts = sorted(provenance.started for provenance in measured.values())
    return Snapshot(
        folder=results.folder,
        name=results.folder.resolve().name,
        scale=plan.scale,
        time=starts[(len(starts) - 1) // 2],
        finished=max(provenance.finished for provenance in measured.values()),
        decision=verdict.decision,
        nodes=frozenset(plan.fingerprints),
        drain=frozenset(verdict.drain),
        suspects=frozenset(verdict.suspects),
        repairs=[(x.time, x.nodes) for x in results.record.decisions if x.entry == "retest"],
        results={name: result_digest(results.folder / name) or "" for name in measured},
        missing=sum(case.is_missing for case in results.cases),
        damaged=sum(case.is_damaged for case in results.cases),
        readings=_readings(results, parts),
    )


def _readings(results: CampaignResults, parts: Parts) -> dict[Metric, list[Readings]]:
    types, found = node_types(results), dict[Metric, list[Readings]]()
    locations: list[Location] = []
    by_type: list[tuple[NodeType | None, list[int], Numbers, str]] = []
    hardware: dict[str, Hardware] = {}  # by case

    def kind_of(location: Location) -> tuple[NodeType | None, Hardware]:
        """A file system is the same whichever nodes are its clients."""
        if (kind := types.get(blamed_node(location))) or location.subject == "storage":
            return kind, ()
        if (spec := location.spec).folder not in hardware:
            known = {types[node] for node in spec.nodes if node in types}
            hardware[spec.folder] = tuple(sorted({(x.cpu, *x.gpus) for x in known}))
        return None, hardware[spec.folder]

    for series in results_to_follow(results):
        if series.is_a_count:  # Errors are no speed, and have findings of their own.
            continue
        if series.locations != locations:  # The series of one family mostly have the same.
            locations, by_type = series.locations, []
            kinds = [kind_of(location) for location in locations]
            for (kind, models), chosen in grouped(range(len(kinds)), kinds.__getitem__).items():
                own = [locations[index] for index in chosen]
                settings = _settings(_of_its_runs(results, own[0].spec), models)
                by_type.append((kind, chosen, parts.numbers(own), settings))
        for kind, chosen, numbers, settings in by_type:
            metric = Metric(
                *(f"{series.suite}/{series.family}", series.name, series.unit, series.sign),
                *(kind, identity(series)[4:], settings),
            )
            values = series.values[chosen].astype(np.float32)
            found.setdefault(metric, []).append(Readings(numbers, values))
    return found


def _of_its_runs(results: CampaignResults, spec: Spec) -> Spec:
    """A set's own settings only name its runs, and an entry may keep its name through a change."""
    is_storage_set = spec.is_set and spec.suite == "storage"
    first = results.by_folder.get(spec.settings["runs"][0]) if is_storage_set else None
    return first.spec if first else spec


def _settings(spec: Spec, hardware: Hardware) -> str:
    """A new library may be the very cause of a drift, and a moved folder is no other workload."""
    settings = {key: x for key, x in spec.settings.items() if key != "library"}
    if spec.suite == BURN_IN:  # Each segment has its own, and its rates do not depend on them.
        settings = {}
    without_paths = re.sub(r'(?<=")/(?:[^"\\]|\\.)*', "", json_text(settings))
    return digest([spec.method, without_paths, hardware])
