"""Submit, list and cancel SLURM jobs. None of it needs accounting."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from seatrial.core.execution import slurm

_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("PREEMPTED", "TIMEOUT"),
}
_FIELDS = "JobID:|,State:|,PreemptTime:|,exit_code:|,Name:|,Reason:"  # With no width, none is cut.
_LONGEST_ARGUMENT = 100_000  # Linux takes 128 KiB.


@dataclass(frozen=True)
class Job:
    id: str
    name: str
    state: str
    reason: str = ""
    # With a grace time, a preempted job ends by our own hand, and so as FAILED.
    is_preempted: bool = False
    exit_status: int = 0

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED


def listed(prefix: str) -> list[Job]:
    """The user's jobs whose names start with the prefix. SLURM soon forgets those that ended."""
    # Without --all, an ordinary user's jobs in a hidden partition are left out.
    words = ["squeue", "--all", "--me", "--noheader", "--states=all", f"--Format={_FIELDS}"]
    rows = (line.strip().split("|", 5) for line in slurm.ask(*words).splitlines())
    return [_job(*row) for row in rows if len(row) == 6 and row[4].startswith(prefix)]


def _job(number: str, state: str, preempted: str, status: str, name: str, reason: str) -> Job:
    # Version 22.05 prints what wait() gave, and later ones print "status:signal".
    code, has_signal, _ = status.partition(":")
    exit_status = (int(code) if has_signal else int(code) >> 8) if code.isdigit() else 0
    is_preempted = state == "PREEMPTED" or preempted[:1].isdigit()
    return Job(number, name, state, reason, is_preempted, exit_status)


def unfinished(prefix: str) -> list[Job]:
    return [job for job in listed(prefix) if not job.has_ended]


def submit(name: str, flags: Sequence[str], commands: str) -> str:
    """Gives the job's id. Its output is dropped, as SLURM would expand a % in the log's path."""
    long = [flag for flag in flags if len(flag) > _LONGEST_ARGUMENT]
    lines = ["#!/usr/bin/env bash", *(f"#SBATCH {flag}" for flag in long), commands]
    words = ["sbatch", "--parsable", f"--job-name={name}", "--export=ALL", "--no-requeue"]
    words += ["--output=/dev/null", "--error=/dev/null", "--chdir=/"]
    printed = slurm.ask(*words, *(x for x in flags if x not in long), given="\n".join(lines) + "\n")
    # A site's wrapper may print more.
    return "".join(re.findall(r"(?m)^(\d+)(?:;\S+)?$", printed)[-1:])


def cancel(ids: Iterable[str]) -> None:
    slurm.ask("scancel", "--quiet", *ids)
