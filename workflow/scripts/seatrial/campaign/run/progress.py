"""Follow a run's cases, from the starts and ends of their jobs and from their attempts."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from seatrial.campaign.run.schedule import Job, Schedule
from seatrial.campaign.run.tally import State, Tally
from seatrial.campaign.run.time_left import TimeLeft, time_left
from seatrial.core.attempts import ATTEMPTS, Attempt, read_attempts
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.running import RUNNING
from seatrial.core.execution.slurm_jobs import Job as SlurmJob
from seatrial.core.plan import Case
from seatrial.core.system import shared_names

# Only a batch's cases have to be asked whether they have ended, and the file system may be the one
# under test. So a look reads no more than this many folders, however large the run is, and only
# one while a case loads the shared storage.
MOST_FOLDERS_A_LOOK = 16
ON_NODES = ("CONFIGURING", "RUNNING", "COMPLETING")  # SLURM's states of a job that has its nodes


@dataclass(frozen=True)
class Ending:
    name: str
    attempt: Attempt | None  # None if the case could not record one
    job: str
    state: State
    counts: Mapping[State, int]  # of the run, once this case had ended


@dataclass
class _Started:
    job: Job
    is_local: bool
    slurm_id: str = ""
    has_nodes: bool = False
    rounds: deque[list[str]] = field(default_factory=deque)  # those that have not begun
    current: set[str] = field(default_factory=set)


class Progress:
    """Times are seconds on the caller's clock. Nothing here writes."""

    def __init__(self, folder: Path, tally: Tally) -> None:
        self.folder, self.tally, self.schedule = folder, tally, Schedule()
        self.running_since_s: dict[str, float] = {}
        self._jobs: dict[str, Job] = {}
        self._started: dict[str, _Started] = {}
        self._to_ask: deque[tuple[str, str]] = deque()  # a batch, and one of its running cases
        self._in_lost_jobs: dict[str, int] = {}  # how many attempts a case had by its latest job

    def expect(self, schedule: Schedule, readings: Mapping[str, Case]) -> None:
        """The jobs of the run. A later schedule repeats them, and adds those of `readings`."""
        self.schedule = schedule
        if readings:
            self.tally.add_readings()
        for name in readings.keys() - self.tally.cases.keys():  # Its case's rerun has failed.
            self.tally.cases[name] = readings[name]
            self.tally.set(name, "waiting")
        for job in schedule.jobs:
            if job.name not in self._jobs:
                self._jobs[job.name] = job
                for name in job.cases:
                    self.tally.set(name, "waiting")

    def knows(self, job: str) -> bool:
        return job in self._jobs

    @property
    def local_jobs(self) -> list[str]:
        return [name for name, started in self._started.items() if started.is_local]

    def job_started(self, job: str, now_s: float, *, is_local: bool) -> None:
        """A job that is not local waits until SLURM has given it nodes."""
        self._started[job] = started = _Started(self._jobs[job], is_local)
        if is_local:
            self._begin(started, now_s)

    def job_ended(self, job: str, *, has_failed: bool | None) -> list[Ending]:
        """`has_failed` is None if the run ends first. A case without an attempt then waits."""
        self._started.pop(job, None)
        endings = []
        for name in (x for x in self._jobs[job].cases if self.tally.states[x] != "done"):
            self.running_since_s.pop(name, None)
            was_reported, last = self.tally.states[name] == "failed", None
            with suppress(OSError, SeatrialError):
                last = self.schedule.last_attempt(self.folder, name)
            if last:
                self.tally.conclude(name, last)
            elif has_failed is None:
                self.tally.set(name, "waiting")
                continue
            else:
                self.tally.set(name, "failed" if has_failed else "done")
            if not (was_reported and self.tally.states[name] == "failed"):
                endings.append(self._ending(name, last, job))
        return endings

    def end(self) -> list[Ending]:
        return [x for job in list(self._started) for x in self.job_ended(job, has_failed=None)]

    def look(self, queue: Mapping[str, SlurmJob], now_s: float) -> list[Ending]:
        """`queue` holds what SLURM last said of each job."""
        for name, started in self._started.items():
            if found := queue.get(name):
                self._follow(started, found, now_s)
        is_under_test = any(x.has_nodes and x.job.loads_storage for x in self._started.values())
        return list(self._ask_batches(now_s, 1 if is_under_test else MOST_FOLDERS_A_LOOK))

    def time_left(self, now_s: float) -> TimeLeft:
        spent_s = {name: now_s - since_s for name, since_s in self.running_since_s.items()}
        return time_left(self.schedule, self.tally, spent_s)

    def _follow(self, started: _Started, found: SlurmJob, now_s: float) -> None:
        if started.slurm_id not in ("", found.id):  # The job was lost, and is submitted again.
            for name in (x for x in started.job.cases if self.tally.states[x] != "done"):
                self.tally.set(name, "waiting")
                self.running_since_s.pop(name, None)
                with suppress(OSError, SeatrialError):
                    self._in_lost_jobs[name] = len(read_attempts(self.folder / name))
            started.has_nodes, started.current = False, set()
        started.slurm_id = found.id
        if found.state in ON_NODES and not started.has_nodes:
            self._begin(started, now_s)

    def _begin(self, started: _Started, now_s: float) -> None:
        left = ([x for x in each if self.tally.states[x] != "done"] for each in started.job.rounds)
        started.has_nodes, started.rounds = True, deque(filter(None, left))
        self._begin_round(started, now_s)

    def _begin_round(self, started: _Started, now_s: float) -> None:
        names = started.rounds.popleft() if started.rounds else []
        started.current = set(names)
        for name in names:
            self.tally.set(name, "running")
            self.running_since_s[name] = now_s
            if name != started.job.name:
                # First in line, as a short case may have ended by now.
                self._to_ask.appendleft((started.job.name, name))

    def _ask_batches(self, now_s: float, most: int) -> Iterator[Ending]:
        unended: list[tuple[str, str]] = []
        asked = 0
        while self._to_ask and asked < most:
            job, name = self._to_ask.popleft()
            if not (started := self._started.get(job)) or name not in started.current:
                continue
            asked += 1
            if not (last := self._ending_in_batch(name)):
                unended.append((job, name))
                continue
            self.tally.conclude(name, last)
            del self.running_since_s[name]
            started.current.remove(name)
            if not started.current:
                self._begin_round(started, now_s)
            yield self._ending(name, last, job)
        self._to_ask.extend(unended)

    def _ending_in_batch(self, name: str) -> Attempt | None:
        folder = self.folder / name
        earlier = self._in_lost_jobs.get(name, self.schedule.earlier_attempts.get(name, 0))
        with suppress(OSError, SeatrialError):
            shared_names.refresh(folder, ATTEMPTS, RUNNING)
            for last in read_attempts(folder)[earlier:][-1:]:
                # After a suspension, the supervisor makes another attempt at once.
                if last.status != "failed" or not (folder / RUNNING).exists():
                    return last
        return None

    def _ending(self, name: str, last: Attempt | None, job: str) -> Ending:
        return Ending(name, last, job, self.tally.states[name], self.tally.counts.copy())
