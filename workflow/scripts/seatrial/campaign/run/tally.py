"""What `plan`, `run` and `status` count, so that the three give the same numbers."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Literal, get_args

from seatrial.core.attempts import Attempt, read_attempts
from seatrial.core.config.units import counted
from seatrial.core.confirmation import (
    LATER_READINGS,
    cases_with_readings,
    planned_readings,
    reading_folder,
)
from seatrial.core.plan import RESULT, Plan, result_digest, spec_digest

State = Literal["done", "running", "failed", "waiting"]
STATES: tuple[State, ...] = get_args(State)
Kind = Literal["case", "preparation", "reading"]


class Tally:
    """Every planned case and every later reading, by its folder, with its state.

    A case that was "not run" is done: it has a result, which gives the reason. So is a preparing
    step that nothing needs.
    """

    def __init__(
        self, folder: Path, plan: Plan, unfinished: Collection[str], *, knows_suspects: bool = True
    ) -> None:
        """`unfinished` holds the planned cases that have to run.

        Without `knows_suspects`, the stored list of suspects is about to be replaced.
        """
        self._folder, self._confirms = folder, plan.acceptance.confirm_s > 0
        self.shown = plan.shown
        self.cases = {case.spec.folder: case for case in plan.cases}
        self.states: dict[str, State] = {}
        self.causes: dict[str, str] = {}  # of the failures
        self.took_s: dict[str, float] = {}  # of the cases that this run has measured
        self.counts = Counter[State]()
        for name in self.cases:
            self._add(name, is_done=name not in unfinished)
        self.add_readings(knows_suspects=knows_suspects)

    def add_readings(self, *, knows_suspects: bool = True) -> None:
        """The readings of the finished cases that were taken, and those that the suspects lack."""
        suspects = planned_readings(self._folder) if knows_suspects and self._confirms else set()
        for name in sorted(suspects.union(cases_with_readings(self._folder))):
            if self.states.get(name) != "done" or not (first := result_digest(self._folder / name)):
                continue
            for reading in (reading_folder(name, first, number) for number in LATER_READINGS):
                is_taken = (self._folder / reading / RESULT).exists()
                if reading not in self.cases and (is_taken or name in suspects):
                    self.cases[reading] = self.cases[name]
                    self._add(reading, is_done=is_taken)

    def _add(self, name: str, *, is_done: bool) -> None:
        self.set(name, "done" if is_done else "waiting")
        for last in () if is_done else read_attempts(self._folder / name)[-1:]:
            if last.status == "failed" and last.spec == spec_digest(self.cases[name].spec):
                self.set(name, "failed", last.cause)

    def set(self, name: str, state: State, cause: str = "") -> None:
        if name in self.states:
            self.counts[self.states[name]] -= 1
        self.states[name], self.causes[name] = state, cause
        self.counts[state] += 1

    def conclude(self, name: str, last: Attempt) -> None:
        """The case has ended in this run."""
        self.set(name, "failed" if last.status == "failed" else "done", last.cause)
        if last.status == "measured" and last.finished:
            self.took_s[name] = max((last.finished - last.started).total_seconds(), 0)

    def kind(self, name: str) -> Kind:
        if name != (case := self.cases[name]).spec.folder:
            return "reading"
        return "preparation" if case.prepares else "case"

    @property
    def total(self) -> int:
        return len(self.states)

    def held_back(self) -> Mapping[str, str]:
        """The waiting cases that cannot start, each with the failed case that it needs."""
        blockers: dict[str, str] = {}
        for name, case in self.cases.items() if self.counts["failed"] else ():
            if self.states[name] == "waiting" and name == case.spec.folder:
                for need in case.needs:
                    if need in blockers or self.states.get(need) == "failed":
                        blockers.setdefault(name, blockers.get(need, need))
        return blockers

    def line(self) -> str:
        return ", ".join(f"{self.counts[state]:,} {state}" for state in STATES)

    def composition(self) -> str:
        """How the total relates to the report's count. Empty if the two are equal."""
        parts = list(self._parts())
        if len(parts) < 2:
            return ""
        return f"The {self.total:,} cases are {', '.join(parts[:-1])} and {parts[-1]}."

    def _parts(self) -> Iterator[str]:
        kinds = Counter(map(self.kind, self.cases))
        yield f"{kinds['case']:,} that the report counts"
        if count := kinds["preparation"]:
            yield counted(count, "preparing step")
        if count := kinds["reading"]:
            yield f"{counted(count, 'later reading')} of suspects"

    def as_json(self) -> dict[str, int]:
        kinds = Counter(map(self.kind, self.cases))
        return {
            "total": self.total,
            **{state: self.counts[state] for state in STATES},
            "in_report": kinds["case"],
            "preparing_steps": kinds["preparation"],
            "later_readings": kinds["reading"],
        }
