"""The one place that submits a run's SLURM jobs, and knows what became of each."""

import itertools
import os
import secrets
import shlex
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from seatrial.campaign.run import watchdog
from seatrial.campaign.run.job_fates import Fate as Fate
from seatrial.campaign.run.job_fates import NoKillWatch, ending
from seatrial.core.config.units import format_seconds
from seatrial.core.document import digest
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm, slurm_jobs
from seatrial.core.system.awake import AwakeClock
from seatrial.core.system.probe import UNSEEN

MOST_RESUBMISSIONS = 3
_SOONEST_LOOK_S = 0.3
# A controller that was stopped may still hold an unread sbatch. One that lost its state needs a
# moment to end the jobs that it no longer knows.
_MISSING_S = 15
_SUBMIT_LIMIT_RETRY_S = 30
_OVERRUN_S = 600  # past a job's time limit, or in COMPLETING


@dataclass(frozen=True)
class Submission:
    label: str
    nodes: tuple[str, ...]
    flags: Sequence[str]
    commands: str
    limit_s: float
    review: Callable[[Fate], Fate]  # corrects the fate of each job by the files that it left
    on_end: Callable[[Fate], None]  # is called once, for the last job
    outlives_a_node: bool = False  # whether its flags let it go on without one


@dataclass
class _Entry:
    submission: Submission
    since_s: float  # when it came into its state
    state: str = "unsubmitted"  # or "missing", or SLURM's
    name: str = ""  # Each job has its own, by which it is found even if sbatch gave no answer.
    id: str = ""
    reason: str = ""  # SLURM's, while the job is pending
    resubmissions: int = 0
    unresponsive_since_s: float | None = None
    watch: NoKillWatch = field(default_factory=NoKillWatch)

    @property
    def job(self) -> str:
        return f"Its SLURM job {self.id}".strip()


def name_ending(label: str) -> str:
    """Ends the name of a case's or a batch's SLURM job, by which `seatrial status` knows it."""
    return digest(label)[:12]


def job_script(command: str) -> str:
    """Steps get all of the job's memory, and none of the shape that it was asked for in."""
    return "\n".join(
        [
            f"cd -- {shlex.quote(os.getcwd())} || exit {UNSEEN}",
            'unset "${!SLURM_MEM_PER_@}" "${!SLURM_NTASKS@}" SLURM_NPROCS SLURM_NNODES',
            "unset SLURM_JOB_NUM_NODES SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_OVERCOMMIT",
            "set -euo pipefail",
            command,
        ]
    )


class JobQueue:
    """Every submission gets a fate, whatever SLURM does. The callbacks run in its own thread."""

    def __init__(
        self,
        prefix: str,
        say: Callable[[str], None],
        *,
        queue_limit_s: float,
        most_jobs: int | None = None,
        interval_s: float = 3,
    ) -> None:
        self._prefix, self._say = f"{prefix}_{secrets.token_hex(4)}-", say
        self._queue_limit_s, self._most_jobs = queue_limit_s, most_jobs
        self._interval_s = interval_s
        self._clock = AwakeClock(longest_gap_s=interval_s + 15)
        self._numbers = itertools.count(1)
        self._arrivals: list[Submission] = []
        self._entries: list[_Entry] = []
        self._wake, self._is_closed = threading.Event(), False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._silent_since_s: float | None = None
        self._submitted_s: float | None = None  # when SLURM last took a job
        self._submit_after_s = 0.0

    def submit(self, submission: Submission) -> None:
        self._arrivals.append(submission)
        if not self._thread.ident:
            self._thread.start()
        self._wake.set()

    def close(self) -> None:
        """No job is submitted after this. Those in the queue are left to the caller."""
        self._is_closed = True
        self._wake.set()
        if self._thread.ident:
            self._thread.join()

    def as_last_seen(self) -> dict[str, slurm_jobs.Job]:
        """Each job by its label, without a question to SLURM. Any thread may ask."""
        return {
            x.submission.label: slurm_jobs.Job(x.id, x.name, x.state, x.reason)
            for x in list(self._entries)
        }

    def _run(self) -> None:
        while not self._is_closed:
            self._wake.clear()
            try:
                self.look(self._clock())
            except Exception as error:  # If this thread died, the run would wait for ever.
                traceback.print_exc()
                self._end_all(Fate("failed", f"Its SLURM job could not be followed: {error!r}."))
            # Short jobs are noticed soon, and long ones cost the controller little.
            age_s = self._clock() - (self._submitted_s or 0)
            pause_s = min(max(age_s / 8, _SOONEST_LOOK_S), self._interval_s)
            self._wake.wait(pause_s if self._entries else None)

    def look(self, now_s: float) -> None:
        """Ask SLURM once, end what has ended, and submit what is due."""
        while self._arrivals:
            self._entries.append(_Entry(self._arrivals.pop(0), now_s))
        try:
            if self._submitted():
                self._follow(now_s)
            self._submit_due(now_s)
        except SeatrialError as error:
            self._wait_for_controller(now_s, error)
            return
        if self._silent_since_s is not None:
            self._say("SLURM answers again.")
            for entry in self._entries:
                entry.since_s, entry.unresponsive_since_s = now_s, None
        self._silent_since_s = None

    def _submitted(self) -> list[_Entry]:
        return [entry for entry in self._entries if entry.name]

    def _wait_for_controller(self, now_s: float, error: SeatrialError) -> None:
        if self._silent_since_s is None:
            self._silent_since_s = now_s
            self._say(f"Waiting for SLURM, which does not answer. {error}")
        elif now_s - self._silent_since_s > self._queue_limit_s:
            self._end_all(Fate("refused", f"SLURM did not answer {self._for_too_long}. {error}"))

    @property
    def _for_too_long(self) -> str:
        limit = format_seconds(self._queue_limit_s)
        return f"for over {limit}, which is cluster.slurm.queue_limit"

    def _submit_due(self, now_s: float) -> None:
        in_queue = len(self._submitted())
        for entry in [entry for entry in self._entries if not entry.name]:
            is_full = self._most_jobs and in_queue >= self._most_jobs
            if is_full or self._is_closed or now_s < self._submit_after_s:
                return
            self._submit(entry, now_s)
            in_queue += bool(entry.id)

    def _submit(self, entry: _Entry, now_s: float) -> None:
        submission = entry.submission
        name = f"{self._prefix}{next(self._numbers)}-{name_ending(submission.label)}"
        try:
            entry.id = slurm_jobs.submit(name, submission.flags, submission.commands)
        except slurm.NoAnswerError:
            entry.name, entry.state = name, "unconfirmed"  # SLURM may have taken it all the same.
            raise
        except SeatrialError as error:
            # A limit on submitted jobs lifts as jobs end, unless it has let none through.
            may_lift = "SubmitJob" in str(error) and self._submitted_s is not None
            if may_lift and (self._submitted() or now_s - entry.since_s <= self._queue_limit_s):
                self._submit_after_s = now_s + (_SUBMIT_LIMIT_RETRY_S if self._submitted() else 2)
            else:
                self._end(entry, Fate("refused", f"SLURM did not take its job: {error}"))
            return
        entry.name, entry.state, entry.since_s = name, "PENDING", now_s
        self._submitted_s = now_s

    def _follow(self, now_s: float) -> None:
        jobs = {job.name: job for job in slurm_jobs.listed(self._prefix)}
        nodes, entries = cache(slurm.nodes), self._submitted()
        is_working = any(job.state == "RUNNING" for job in jobs.values())
        for entry in entries:
            job = jobs.get(entry.name)
            state = job.state if job else "missing"
            # Waiting behind the campaign's own work does not count.
            if state != entry.state or (state == "PENDING" and is_working):
                entry.state, entry.since_s = state, now_s
            if job:
                entry.id, entry.reason, own = job.id, job.reason, entry.submission.nodes
                fate = ending(job, own, nodes, entry.watch.batch_host)
                fate = fate or self._stuck(entry, job, nodes, now_s)
                if not fate and entry.submission.outlives_a_node:
                    fate = entry.watch.fate(job, own, nodes, now_s, entry.since_s)
            else:
                fate = self._forgotten(entry, now_s)
            if fate:
                if job and not job.has_ended:
                    slurm_jobs.cancel([job.id])
                self._end(entry, fate)
        # Such as a job that SLURM took long after its sbatch had given up.
        known = {entry.name for entry in entries}
        live = (job for job in jobs.values() if not job.has_ended and job.state != "COMPLETING")
        if strays := [job.id for job in live if job.name not in known]:
            slurm_jobs.cancel(strays)

    def _forgotten(self, entry: _Entry, now_s: float) -> Fate | None:
        if now_s - entry.since_s < _MISSING_S:
            return None
        if not entry.id:
            return Fate("lost", "SLURM did not answer sbatch.")
        return Fate("lost", f"{entry.job} is no longer known to SLURM.")

    def _stuck(
        self,
        entry: _Entry,
        job: slurm_jobs.Job,
        nodes: Callable[[], Mapping[str, slurm.Node]],
        now_s: float,
    ) -> Fate | None:
        waited_s = now_s - entry.since_s
        if job.state in ("RUNNING", "COMPLETING"):
            allowed_s = _OVERRUN_S + (entry.submission.limit_s if job.state == "RUNNING" else 0)
            cause = f"{entry.job} was still {job.state} after {format_seconds(allowed_s)}."
            return Fate("failed", cause) if waited_s > allowed_s else None
        if job.state == "PENDING":
            own = {x: nodes()[x] for x in entry.submission.nodes if x in nodes()}
            if not any(node.fault for node in own.values()):
                entry.unresponsive_since_s = None
            elif entry.unresponsive_since_s is None:
                entry.unresponsive_since_s = now_s
            since_s = now_s if entry.unresponsive_since_s is None else entry.unresponsive_since_s
            if faults := watchdog.node_faults(own, now_s - since_s):
                cause = " ".join([*list(faults.values())[:3], watchdog.EXCLUDE])
                return Fate("failed", cause, unusable=tuple(faults))
            if watchdog.is_final(job.reason):
                return Fate("refused", f"SLURM would never start its job: {job.reason}.")
        if waited_s > self._queue_limit_s:
            reason = job.reason if job.state == "PENDING" else job.state
            return Fate("refused", f"Its job waited in the queue ({reason}) {self._for_too_long}.")
        return None

    def _end(self, entry: _Entry, fate: Fate) -> None:
        submission, self._submit_after_s = entry.submission, 0
        try:
            fate = submission.review(fate)
        except Exception as error:  # The results disk may be what failed.
            fate = Fate("failed", f"{fate.cause} {error}".strip())
        self._entries.remove(entry)
        if fate.kind != "lost":
            submission.on_end(fate)
        elif entry.resubmissions < MOST_RESUBMISSIONS:
            self._say(f"{submission.label}: {fate.cause} Submitting it again.")
            again = _Entry(submission, entry.since_s, resubmissions=entry.resubmissions + 1)
            self._entries.insert(0, again)
        else:
            cause = f"{fate.cause} It has lost {MOST_RESUBMISSIONS + 1} jobs, so it was given up."
            submission.on_end(replace(fate, cause=cause))

    def _end_all(self, fate: Fate) -> None:
        for entry in list(self._entries):
            self._end(entry, fate)
