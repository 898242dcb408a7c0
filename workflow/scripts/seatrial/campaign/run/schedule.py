"""The jobs of a run and their expected times. `plan`, `run` and `status` all estimate from this."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from seatrial.core.attempts import Attempt, read_attempts
from seatrial.core.document import Document, Record
from seatrial.core.errors import SeatrialError

SCHEDULE = "schedule.json"
# What a job has to itself: one node, the fabric in rounds of groups, the fabric or the shared
# storage or the driver in turn, or a group of nodes for a segment of the burn-in.
Holds = Literal["node", "rounds", "turn", "segment"]


class Job(Record):
    name: str  # the folder of its case or batch
    holds: Holds
    owner: str = ""  # the node, or the group of a segment
    start_s: float
    loads_storage: bool = False  # the shared storage
    rounds: tuple[dict[str, float], ...]  # the expected seconds of the cases that run at once

    @property
    def cases(self) -> list[str]:
        return [name for each in self.rounds for name in each]

    @property
    def expected_s(self) -> float:
        return self.start_s + sum(max(each.values()) for each in self.rounds)


class Schedule(Document):
    """The driver stores this as a run begins, and again when it adds the later readings."""

    jobs: tuple[Job, ...] = ()
    jobs_at_once: int = 1
    driver_s: float = 0  # the preflight, the last health check, the verdict and the report
    uses_slurm: bool = False  # whether the jobs wait in its queue
    awaits_suspects: bool = False  # whether later readings may still be added
    guessed: tuple[str, ...] = ()  # the families of commands and plugins with no `expected_time`
    # How many attempts each case had before this run. A node's clock cannot tell: it may be wrong.
    earlier_attempts: dict[str, int] = Field(default_factory=dict)

    def last_attempt(self, campaign_dir: Path, name: str) -> Attempt | None:
        """The case's latest attempt in this run."""
        attempts = read_attempts(campaign_dir / name)[self.earlier_attempts.get(name, 0) :]
        return attempts[-1] if attempts else None


def stored_schedule(campaign_dir: Path) -> Schedule | None:
    with suppress(OSError, SeatrialError):
        return Schedule.load(campaign_dir / SCHEDULE)
    return None


@dataclass(frozen=True)
class Span:
    """The time of some jobs. Those that take turns are not taken to overlap the others."""

    cases: int
    jobs: int
    nodes_at_once: int  # of the jobs that each hold one node
    per_node_s: float
    groups_at_once: int  # in the widest round
    rounds: int
    in_rounds_s: float
    in_turn: int  # the jobs that have the fabric, the shared storage or the driver to themselves
    in_turn_s: float
    segments: int = 0  # of the group whose burn-in is the longest. All groups burn at once.
    segments_s: float = 0

    @property
    def elapsed_s(self) -> float:
        return self.per_node_s + self.in_rounds_s + self.in_turn_s + self.segments_s


def span(jobs: Iterable[Job], jobs_at_once: int) -> Span:
    by_node = defaultdict[str, float](float)
    widths, in_rounds_s, in_turn_s = list[int](), 0.0, list[float]()
    series = defaultdict[str, list[float]](list)
    cases = count = 0
    for job in jobs:
        cases, count = cases + sum(map(len, job.rounds)), count + 1
        if job.holds == "segment":
            series[job.owner].append(job.expected_s)
        elif job.holds == "rounds":
            widths += map(len, job.rounds)
            in_rounds_s += job.expected_s
        elif job.holds == "turn":
            in_turn_s.append(job.expected_s)
        else:
            by_node[job.owner] += job.expected_s
    at_once = min(len(by_node), jobs_at_once)
    longest = max(series.values(), key=sum, default=[])
    return Span(
        cases=cases,
        jobs=count,
        nodes_at_once=at_once,
        per_node_s=max(*by_node.values(), sum(by_node.values()) / at_once) if by_node else 0,
        groups_at_once=max(widths, default=0),
        rounds=len(widths),
        in_rounds_s=in_rounds_s,
        in_turn=len(in_turn_s),
        in_turn_s=sum(in_turn_s),
        segments=len(longest),
        segments_s=sum(longest),
    )
