"""Which of a plan's cases have to run, judged from the stored results. Nothing here writes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from seatrial.campaign.suites import benchmark_of
from seatrial.core.attempts import Attempt
from seatrial.core.faults import read_record
from seatrial.core.plan import Plan, case_state
from seatrial.core.result import Result


@dataclass
class Staleness:
    pending: set[str] = field(default_factory=set)  # the cases to run, by their folders
    outdated: dict[str, str] = field(default_factory=dict)  # why a stored result does not count


def _failed_since(step: Result, attempts: list[Attempt]) -> bool:
    """Making a dataset or an index again can take hours, so an interruption does not count."""
    failures = (x for x in attempts if x.status == "failed" and not x.cut_short)
    return any(failure.started >= step.provenance.started for failure in failures)


def staleness(folder: Path, plan: Plan, refuted: Mapping[str, str]) -> Staleness:
    """`refuted` names the cases whose stored result the preflight has contradicted, and how."""
    found, replaced = Staleness(), read_record(folder).replaced
    cases = {case.spec.folder: case for case in plan.cases}
    # A step is a case that only prepares for others, as generating a dataset does.
    steps: dict[str, Result | None] = {}  # each one's output, if it is up to date
    suspect: set[str] = set()  # the steps on whose data a case has failed
    for name, case in cases.items():
        state = case_state(folder, plan, case, replaced=replaced)
        if case.prepares:
            steps[name] = state.result
            continue
        reason = state.outdated or (state.result and refuted.get(name))
        if state.result and found.pending & state.result.sources.keys():
            reason = "a run that it sums up has to run again"
        if reason:
            found.outdated[name] = reason
        if reason or not state.result:
            found.pending.add(name)
        for need in case.needs:
            step = steps.get(need)
            if step and state.status == "failed" and _failed_since(step, state.attempts):
                suspect.add(need)
    # A step runs only for a pending case, since the user may have deleted a finished dataset.
    # The plan is read backwards, so that a pending step brings in the steps before it.
    for name, case in reversed(cases.items()):
        if name not in found.pending:
            continue
        for need in steps.keys() & case.needs:
            step, still_holds = steps[need], benchmark_of(cases[need].spec).still_holds
            if not step or (still_holds and (need in suspect or not still_holds(step))):
                found.pending.add(need)
    return found
