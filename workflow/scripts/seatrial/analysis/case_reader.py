"""Read each planned case's stored files, and keep only what analysis and the report need."""

from collections.abc import Container, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from seatrial.analysis.burn_in.record import BurnIn
from seatrial.analysis.collector import Columns, columns_of
from seatrial.core.attempts import Attempt, read_attempts
from seatrial.core.burn_in import SUITE as BURN_IN
from seatrial.core.confirmation import LATER_READINGS, reading_folder
from seatrial.core.document import DamagedFileError
from seatrial.core.execution.handover import Failure
from seatrial.core.plan import RESULT, Case, Plan, Status, case_state, result_digest
from seatrial.core.result import Result
from seatrial.core.system.read_ahead import read_ahead


class StoredCase(NamedTuple):
    status: Status
    outdated: str  # why its stored result, if there is one, does not count
    is_damaged: bool
    attempts: list[Attempt]
    result: Result | None
    later: list[Result]
    later_failure: Failure | None
    columns: Columns | None  # all its measurements, of which a per-node result keeps few


@dataclass(frozen=True)
class CaseReader:
    folder: Path
    plan: Plan
    replaced: Mapping[str, datetime]  # the start of each result that a retest replaces
    repeated: Container[str]  # the cases that may have later readings
    with_errors: bool
    _families: set[str] = field(default_factory=set)  # of which this process has kept checks

    def all(self, burn_in: BurnIn) -> Iterator[tuple[Case, StoredCase]]:
        """In the order of the plan. Per-node cases are most of the bytes, so workers read them."""
        per_node = [case for case in self.plan.cases if _is_per_node(case)]
        families: set[str] = set()
        with closing(read_ahead(self._read, per_node)) as ahead:
            for case in self.plan.cases:
                stored = next(ahead) if _is_per_node(case) else self._read(case, burn_in)
                # Each worker keeps the checks of the first case that it saw of a family.
                result = stored.result if case.subject == "node" else None
                if result and not _is_first_of_family(result, families) and result.checks:
                    stored = stored._replace(result=_thinned(result, keeps_checks=False))
                yield case, stored

    def _read(self, case: Case, burn_in: BurnIn | None = None) -> StoredCase:
        name, columns = case.spec.folder, None
        state = case_state(self.folder, self.plan, case, replaced=self.replaced)
        result = burn_in.add(case, state.result) if burn_in is not None else state.result
        is_repeated = result and name in self.repeated
        later, failure = _later_readings(self.folder, name) if is_repeated else ([], None)
        if result:
            columns = columns_of(result, later, with_errors=self.with_errors)
        if result and case.subject == "node":
            result = _thinned(result, keeps_checks=_is_first_of_family(result, self._families))
            later = [_thinned(reading, keeps_checks=False) for reading in later]
        return StoredCase(
            *(state.status, state.outdated, state.is_damaged, state.attempts),
            *(result, later, failure, columns),
        )


def _is_per_node(case: Case) -> bool:
    return case.subject == "node" and case.spec.suite != BURN_IN


def _is_first_of_family(result: Result, seen: set[str]) -> bool:
    """Also adds its family to `seen`, if it was measured."""
    is_first = (family := result.spec.family) not in seen
    if result.status == "measured":
        seen.add(family)
    return is_first


def _later_readings(folder: Path, case: str) -> tuple[list[Result], Failure | None]:
    first, found, failure = result_digest(folder / case) or "", [], None
    for number in LATER_READINGS:
        own = folder / reading_folder(case, first, number)
        try:
            found.append(Result.load(own / RESULT))
        except FileNotFoundError:
            for attempt in read_attempts(own)[-1:]:
                failure = Failure(cause=attempt.cause, cut_short=attempt.cut_short)
        except DamagedFileError as error:
            failure = Failure(cause=f"{error}. Delete it, and run the campaign again.")
    return found, failure


def _thinned(result: Result, *, keeps_checks: bool) -> Result:
    """The report shows few samples, and the checks of one case of each family."""
    is_burn_in = result.spec.benchmark == "gpu-burn"
    shown = (
        m for m in result.measurements if is_burn_in or m.conditions.get("category") == "Overall"
    )
    kept = {"measurements": tuple(m for m in shown if m.samples)}
    return result.model_copy(update=kept | ({} if keeps_checks else {"checks": ()}))
