"""All segments of a burn-in, taken in one at a time so that none has to stay in memory."""

from array import array
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seatrial.analysis.burn_in.timeline import Timeline
from seatrial.core.burn_in import QUANTITIES, SUITE, Alike, Errors, Loss, Name, SegmentLog
from seatrial.core.check.table import DEFAULT_LIMITS, RISE
from seatrial.core.faults import FaultRecord
from seatrial.core.groups import grouped
from seatrial.core.plan import Case, Plan
from seatrial.core.result import Result
from seatrial.core.spec import Spec

_Placed = list[tuple[Timeline, NDArray[np.intp], NDArray[np.intp]]]  # which stored rows go where


class Kind(NamedTuple):
    """Parts that ought to be alike."""

    group: str
    model: str
    is_gpu: bool

    def __str__(self) -> str:
        model = self.model or "the nodes"  # The storage load alone names no device.
        if self.model and not (self.is_gpu or model.startswith("CPU")):
            model = f"CPU: {model}"
        return f"{self.group}, {model}" if self.group else model


@dataclass
class Hours:
    """One node's time, in seconds."""

    loaded_s: float = 0
    pending_s: float = 0  # in planned segments that have no result yet
    first: Spec | None = None  # the first segment that counts for it
    last_loaded: float = 0  # when the latest such segment began, in seconds since 1970
    out_since: float = 0  # the same, when it last missed a segment or was lost in one
    losses: list[Loss] = field(default_factory=list)
    absence: str = ""  # why it missed a segment, the last time that it did
    coverage: float | None = None  # the least share of a device's memory that held the patterns


class Rise(NamedTuple):
    """Of one error counter."""

    total: Errors
    segments: int
    first_count: int  # in the first segment in which it rose
    last_count: int


class BurnIn:
    def __init__(self, plan: Plan | None = None, record: FaultRecord | None = None) -> None:
        """Without a plan, it is that of a campaign which has no burn-in."""
        retests = (x for x in (record.decisions if record else ()) if x.entry == "retest")
        self.repaired = {node: x.time for x in retests for node in x.nodes}
        self.hours = {node: Hours() for node in plan.burn_in_nodes} if plan else {}
        self.asked_s = plan.burn_in_s if plan else 0
        self.timelines: dict[tuple[Kind, Name], Timeline] = {}
        self.rises: dict[tuple[str, str, str], Rise] = {}
        # By node, three numbers for each segment with errors: the first and last time, the count.
        self.errors: dict[str, array[float]] = {}
        self.segments = self.finished = 0
        self.repeated: set[tuple[str, str, str]] = set()  # warnings that `rises` says better
        self._plan = plan
        groups = plan.groups if plan else {}
        self._groups = {node: name for name, nodes in groups.items() for node in nodes}
        self._fleet: tuple[Alike, ...] = ()
        self._placed: dict[Name, _Placed] = {}

    def __bool__(self) -> bool:
        return bool(self.hours)

    def add(self, case: Case, result: Result | None) -> Result | None:
        """Takes any case of the plan. Gives its result back without what is kept here."""
        if (spec := case.spec).suite != SUITE or case.prepares:
            return result
        self.segments += 1
        counted = self.hours.keys() & spec.nodes
        if not result or SUITE not in result.details:
            for node in counted:
                self.hours[node].pending_s += spec.settings["seconds"]
            return result
        log = SegmentLog.model_validate(result.details[SUITE])
        self.finished += 1
        counted.difference_update(case.not_counted)
        self._add_hours(spec, log, counted)
        self._add_readings(log, counted)
        for node, own in grouped(log.errors, lambda x: x.node).items():
            if node in counted:
                self._add_errors(node, own)
        risen = {(x.node, x.part) for x in log.errors}
        of_counters = (x for x in result.health if x.check + RISE in DEFAULT_LIMITS)
        self.repeated |= {
            (x.node, x.part, x.topic) for x in of_counters if (x.node, x.part) in risen
        }
        return self._thinned(spec, result)

    @property
    def is_unfinished(self) -> bool:
        return self.finished < self.segments

    @property
    def unfinished_nodes(self) -> set[str]:
        """Those that still have segments to run."""
        return {node for node, own in self.hours.items() if own.pending_s}

    def lacking_s(self, node: str) -> float:
        return self._plan.burn_in_shortfall_s(self.hours[node].loaded_s) if self._plan else 0

    def missing_s(self, node: str) -> float:
        """What it will lack even when all planned segments have run."""
        own = self.hours[node]
        return self._plan.burn_in_shortfall_s(own.loaded_s + own.pending_s) if self._plan else 0

    def _thinned(self, spec: Spec, result: Result) -> Result:
        """The report shows the checks of the first segment only."""
        details = {key: value for key, value in result.details.items() if key != SUITE}
        changes: dict[str, object] = {"details": details, "spec": spec}
        if self.finished > 1:
            lean = {"fingerprints": {}, "variables": {}, "hosts": spec.nodes}
            changes |= {"checks": (), "provenance": result.provenance.model_copy(update=lean)}
        return result.model_copy(update=changes)

    def _add_hours(self, spec: Spec, log: SegmentLog, counted: set[str]) -> None:
        for node in counted:
            own = self.hours[node]
            if loaded_s := min(log.loaded_s.get(node, 0), spec.settings["seconds"]):
                own.loaded_s += loaded_s
                own.first = own.first or spec
                own.last_loaded = max(own.last_loaded, log.started.timestamp())
            if node in log.coverage:
                own.coverage = min(log.coverage[node], 1 if own.coverage is None else own.coverage)
            own.absence = log.absent.get(node, own.absence)
            if not loaded_s or node in log.lost:
                own.out_since = own.last_loaded
            if node in log.lost:
                own.losses.append(log.lost[node])

    def _add_readings(self, log: SegmentLog, counted: set[str]) -> None:
        if not counted or not log.fleet:
            return
        if log.fleet != self._fleet:
            self._fleet, self._placed = log.fleet, {}
        is_counted = [[node in counted for node in alike.nodes] for alike in log.fleet]
        for name, stored in log.together.items():
            widths = [len(x.devices.parts) if QUANTITIES[name].per_device else 1 for x in log.fleet]
            counts = np.concatenate([*map(np.repeat, is_counted, widths)])
            table = stored.values(len(counts))
            table[~counts] = np.nan
            alone = log.alone[name].values(len(counts))[:, 0] if name in log.alone else None
            if name not in self._placed:
                self._placed[name] = self._place(log, name)
            for timeline, rows, at in self._placed[name]:
                own_alone = None if alone is None else alone[rows]
                timeline.add(at, table[rows], own_alone, log.started.timestamp(), log.step_s)

    def _place(self, log: SegmentLog, name: Name) -> _Placed:
        kinds = {
            node: Kind(self._groups.get(node, ""), x.devices.model, x.devices.is_gpu)
            for x in log.fleet
            for node in x.nodes
        }
        rows, placed = log.rows(name), []
        for kind in dict.fromkeys(kinds.values()):
            own = [index for index, (node, _) in enumerate(rows) if kinds[node] == kind]
            timeline = self.timelines.setdefault((kind, name), Timeline())
            placed.append((timeline, np.array(own), timeline.positions([rows[x] for x in own])))
        return placed

    def _add_errors(self, node: str, own: list[Errors]) -> None:
        first, last = min(x.first for x in own), max(x.last for x in own)
        course = self.errors.setdefault(node, array("d"))
        course.extend([first.timestamp(), last.timestamp(), sum(x.count for x in own)])
        for errors in own:
            self._add_rise(errors)

    def _add_rise(self, new: Errors) -> None:
        key = new.node, new.part, new.counter
        if not (known := self.rises.get(key)):
            self.rises[key] = Rise(new, 1, new.count, new.count)
            return
        old = known.total
        times = {"first": min(old.first, new.first), "last": max(old.last, new.last)}
        total = old.model_copy(update={"count": old.count + new.count, **times})
        first_count = new.count if new.first < old.first else known.first_count
        last_count = new.count if new.last > old.last else known.last_count
        self.rises[key] = Rise(total, known.segments + 1, first_count, last_count)

    def measured(self) -> list[tuple[Kind, Name, Timeline]]:
        """The timelines that hold any reading, in the order in which the report shows them."""
        kinds = dict.fromkeys(kind for kind, _ in self.timelines)
        return [
            (kind, name, timeline)
            for kind in kinds
            for name in QUANTITIES
            if (timeline := self.timelines.get((kind, name))) and timeline.spans
        ]
