"""A campaign's results, read from the list of planned cases and never from a glob."""

from dataclasses import dataclass
from pathlib import Path

from seatrial.core.attempts import Attempt
from seatrial.core.plan import Plan, Standing, Status, require_plan, standing
from seatrial.core.result import Measurement, Result
from seatrial.core.running import RUNNING
from seatrial.core.spec import Spec


@dataclass(frozen=True)
class CaseRecord:
    spec: Spec
    prepares: bool
    needs: tuple[str, ...]
    status: Status
    cause: str  # of any status but "measured"
    result: Result | None
    earlier_failures: list[Attempt]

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
        cases = self.measured(suite, "set")
        return [case for case in cases if case.result and case.result.details["of"] == benchmark]

    def headlines(self, suite: str, benchmark: str) -> list[CaseRecord]:
        """Each set in the place of its runs, and no warm-up."""
        sets = self.sets(suite, benchmark)
        summed = {folder for case in sets for folder in case.needs}
        runs = (x for x in self.measured(suite, benchmark) if not x.spec.settings.get("warm_up"))
        return sets + [run for run in runs if run.spec.folder not in summed]


def load_results(folder: Path) -> CampaignResults:
    plan = require_plan(folder)
    records: dict[str, CaseRecord] = {}
    blockers: dict[str, str] = {}  # for each case, the failure that it stands or waits behind
    for case in plan.cases:
        name, state = case.spec.folder, standing(folder, plan, case)
        failures = [attempt for attempt in state.attempts if attempt.status == "failed"]
        if state.result:
            cause = state.result.reason
        elif state.status == "failed":
            cause, blockers[name] = failures.pop().cause, name
        elif blocker := next((blockers[need] for need in case.needs if need in blockers), None):
            cause, blockers[name] = f"It needs {blocker}, which failed.", blocker
        else:
            cause = _why_waiting(folder / name, state)
        records[name] = CaseRecord(
            case.spec, case.prepares, case.needs, state.status, cause, state.result, failures
        )
    return CampaignResults(folder, plan, list(records.values()))


def _why_waiting(folder: Path, state: Standing) -> str:
    if (folder / RUNNING).exists():
        return "It started and has not ended: it is running now, or it was killed."
    if state.outdated:
        return f"Its stored result does not count: {state.outdated}."
    return "It has not run yet."
