"""A campaign's results, read from the list of planned cases and never from a glob."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from seatrial.analysis import fsdp
from seatrial.analysis.burn_in import measurements as burn_in_measurements
from seatrial.analysis.burn_in.record import BurnIn
from seatrial.analysis.case_reader import CaseReader
from seatrial.analysis.collector import Collector
from seatrial.analysis.series import Series
from seatrial.core.attempts import Attempt
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.confirmation import (
    LATER_READINGS,
    SUSPECTED,
    cases_with_readings,
    planned_readings,
)
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.running import RUNNING
from seatrial.core.faults import FaultRecord, read_record
from seatrial.core.node_health import NodeHealth, read_health
from seatrial.core.plan import (
    Plan,
    Status,
    Subject,
    label_of,
    require_plan,
    spec_digest,
)
from seatrial.core.result import Measurement, Result
from seatrial.core.seeded_comparison import Peers, compare
from seatrial.core.seeded_training import BENCHMARK as SEEDED_TRAINING
from seatrial.core.spec import Spec
from seatrial.core.system.garbage import without_garbage_collection
from seatrial.core.variant import Variant


@dataclass(frozen=True)
class CaseRecord:
    spec: Spec
    prepares: bool
    needs: tuple[str, ...]
    status: Status
    cause: str  # of any status but "measured"
    # A per-node case keeps few measurements here, to save memory. The campaign's series have all.
    result: Result | None
    earlier_failures: list[Attempt]
    is_damaged: bool
    subject: Subject | None
    later: Sequence[Result] = ()  # the readings that a run took to confirm the result
    later_failure: str = ""  # why one of those is missing, if it was attempted
    awaits_readings: bool = False  # whether a run has planned them, and was cut short or goes on
    variant: Variant | None = None
    data_folder: str | None = None

    @property
    def label(self) -> str:
        """Its name for people. Programs and paths have `spec.case`."""
        return label_of(self.spec, self.variant)

    @property
    def is_missing(self) -> bool:
        """A preparing step that nothing waits for may be out of date; that is no gap."""
        return self.status == "failed" or (self.status != "measured" and not self.prepares)

    @property
    def failed_rerun(self) -> Attempt | None:
        """An attempt that was to replace the result, and left it standing."""
        last = self.earlier_failures[-1] if self.earlier_failures else None
        is_later = last and self.result and last.started > self.result.provenance.started
        return last if last and is_later and last.spec == spec_digest(self.spec) else None

    @property
    def own_node(self) -> str:
        """The node, if the case says something about that node alone."""
        is_own = self.subject == "node" or self.spec.suite == "inventory"
        return (
            self.spec.nodes[0] if is_own and len(self.spec.nodes) == 1 and not self.prepares else ""
        )

    @property
    def can_be_repeated(self) -> bool:
        """Storage and training have sets of runs for that, under their methods' own rules."""
        if self.spec.suite == BURN_IN:  # Its segments are each other's later readings.
            return False
        return self.subject == "node" or (self.subject == "cluster" and not self.needs)

    @property
    def lacks_readings_alone(self) -> bool:
        """Other groups shared the fabric with its first reading, and may have slowed it."""
        is_crowded = bool(self.result and self.result.provenance.beside)
        return is_crowded and len(self.later) < len(LATER_READINGS)

    @property
    def starts(self) -> list[str]:
        """When each of its readings began, which tells them from any others."""
        return [str(x.provenance.started) for x in (self.result, *self.later) if x]

    @property
    def details(self) -> dict[str, Any]:
        return self.result.details if self.result else {}

    def all(self, metric: str) -> list[Measurement]:
        return [m for m in (self.result.measurements if self.result else ()) if m.metric == metric]

    def one(self, metric: str) -> Measurement:
        (measurement,) = self.all(metric)
        return measurement


@dataclass(frozen=True)
class CampaignResults:
    folder: Path
    plan: Plan
    cases: list[CaseRecord]
    series: list[Series]
    record: FaultRecord
    awaits_suspects: bool = False  # whether an unfinished run is still to list them
    confirms: bool = False  # whether suspects are measured again
    sensors: Sequence[Series] = ()  # apart from `series`, so that nothing compares them
    burn_in: BurnIn = field(default_factory=BurnIn)  # what its segments' results no longer hold

    @property
    def with_sensors(self) -> list[Series]:
        return [*self.series, *self.sensors]

    @cached_property
    def unsettled(self) -> set[str]:
        """The cases that a run may yet measure again, so that their first reading blames nobody."""
        return {
            case.spec.folder
            for case in self.cases
            if case.awaits_readings
            or (self.awaits_suspects and case.can_be_repeated and not case.later)
        }

    @cached_property
    def health(self) -> dict[str, NodeHealth]:
        """The latest health check of each node that is under test."""
        stored = read_health(self.folder).nodes
        return {node: stored[node] for node in self.plan.fingerprints if node in stored}

    @cached_property
    def by_folder(self) -> dict[str, CaseRecord]:
        return {case.spec.folder: case for case in self.cases}

    @cached_property
    def surveys(self) -> dict[str, dict[str, Any]]:
        """Each node's inventory."""
        return {case.spec.nodes[0]: case.details for case in self.measured("inventory")}

    @cached_property
    def seeded(self) -> list[Peers]:
        """The devices of the seeded training, in the groups that ought to agree."""
        cases = self.measured("node", SEEDED_TRAINING)
        return compare([case.result, *case.later] for case in cases if case.result)

    def intact(self) -> Self:
        """Raise if a result is damaged, for callers that would otherwise leave it out silently."""
        if damaged := [case.cause for case in self.cases if case.is_damaged]:
            raise SeatrialError(damaged[0])
        return self

    def measured(self, suite: str, benchmark: str | None = None) -> list[CaseRecord]:
        return [
            case
            for case in self.cases
            if case.status == "measured"
            and case.spec.suite == suite
            and benchmark in (None, case.spec.benchmark)
        ]

    def sets(self, suite: str, benchmark: str) -> list[CaseRecord]:
        """The cases that sum up runs of this benchmark."""
        return [case for case in self.measured(suite, "set") if case.details["of"] == benchmark]

    def headlines(self, suite: str, benchmark: str) -> list[CaseRecord]:
        """The cases to show: sets instead of their runs, and no warm-ups."""
        sets = self.sets(suite, benchmark)
        summed = {folder for case in sets for folder in case.needs}
        runs = (x for x in self.measured(suite, benchmark) if not x.spec.is_warm_up)
        return sets + [run for run in runs if run.spec.folder not in summed]


@without_garbage_collection()
def load_results(
    folder: Path, *, with_errors: bool = False, first_readings: bool = False
) -> CampaignResults:
    """With `first_readings`, the results are as they were before any was measured again."""
    plan, record, collector = require_plan(folder), read_record(folder), Collector()
    confirms = plan.acceptance.confirm_s > 0 and not first_readings
    due = planned_readings(folder) if confirms else set()
    repeated = due.union(() if first_readings else cases_with_readings(folder))
    reader = CaseReader(folder, plan, record.replaced, repeated, with_errors)
    records: dict[str, CaseRecord] = {}
    blockers: dict[str, str] = {}  # for each case, the failed case that blocks it
    burn_in = BurnIn(plan, record)
    for case, stored in reader.all(burn_in):
        name, result, failure = case.spec.folder, stored.result, stored.later_failure
        failures = [attempt for attempt in stored.attempts if attempt.status == "failed"]
        is_open = len(stored.later) < len(LATER_READINGS) and (not failure or failure.cut_short)
        if stored.columns and not (case.prepares and case.spec.suite == "vectordb"):
            collector.add(case, stored.columns)  # A vector search repeats those of its preparation.
        if result:
            cause = result.reason
        elif stored.status == "failed":
            cause, blockers[name] = failures.pop().cause, name
        elif blocker := next((blockers[need] for need in case.needs if need in blockers), None):
            cause, blockers[name] = f"It needs {plan.shown(blocker)}, which failed.", blocker
        else:
            cause = _why_waiting(folder / name, stored.outdated)
        records[name] = CaseRecord(
            *(case.spec, case.prepares, case.needs, stored.status, cause),
            *(result, failures, stored.is_damaged, case.subject, stored.later),
            later_failure=failure.cause if failure else "",
            awaits_readings=bool(result and name in due and is_open),
            variant=case.variant,
            data_folder=case.data_folder,
        )
    cases = list(records.values())
    waiting = (x for x in cases if x.is_missing and x.status == "waiting")
    is_unfinished = any(plan.dead.keys().isdisjoint(case.spec.nodes) for case in waiting)
    awaits_suspects = confirms and is_unfinished and not (folder / SUSPECTED).exists()
    every = [*collector.series, *burn_in_measurements.series(burn_in)]
    series = [x for x in every if x.role != "sensor"]
    sensors = [x for x in every if x.role == "sensor"]
    results = CampaignResults(
        folder, plan, cases, series, record, awaits_suspects, confirms, sensors, burn_in
    )
    series += fsdp.derived(series, results.surveys, plan.acceptance.reference)
    return results


def _why_waiting(folder: Path, outdated: str) -> str:
    if (folder / RUNNING).exists():
        return "It started and has not ended: it is running now, or it was killed."
    if outdated:
        return f"Its stored result does not count: {outdated}."
    return "It has not run yet."
