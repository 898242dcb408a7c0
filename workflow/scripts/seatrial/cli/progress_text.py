"""The words in which `run` and `status` tell how far a campaign has come."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from seatrial.campaign.run.driver import JOB_LOG
from seatrial.campaign.run.progress import ON_NODES, Ending, Progress
from seatrial.campaign.run.schedule import span
from seatrial.campaign.run.tally import STATES, State
from seatrial.campaign.run.time_left import TimeLeft, rounded
from seatrial.core.attempts import read_attempts
from seatrial.core.config.units import counted, format_seconds
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.slurm_jobs import Job
from seatrial.core.plan import LOG

_BAR, _MOST_RUNNING, _MOST_REASONS = 20, 3, 3
_LOG_END_BYTES = 4096


def counts(by_state: Mapping[State, int]) -> str:
    done, running, failed, waiting = (by_state.get(state, 0) for state in STATES)
    total = done + running + failed + waiting
    return f"{done:,} of {total:,} done, {running:,} running, {failed:,} failed"


def queue_wait(jobs: Iterable[Job]) -> str:
    """Empty if no job waits. The reasons are SLURM's own, as `squeue` gives them."""
    waiting = (job for job in jobs if job.state not in ON_NODES and not job.has_ended)
    if not (reasons := Counter(map(why_queued, waiting))):
        return ""
    commonest = reasons.most_common(_MOST_REASONS)
    why = "; ".join(f"{count:,}: {x}" if len(reasons) > 1 else x for x, count in commonest)
    return f"{counted(reasons.total(), 'job waits', 'jobs wait')} in SLURM's queue ({why})."


def why_queued(job: Job) -> str:
    if job.state != "PENDING":
        return job.state.lower()
    return "just submitted" if job.reason in ("", "None") else job.reason


def log_end(log: Path, lines: int) -> list[str]:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(log.stat().st_size - _LOG_END_BYTES, 0))
        return file.read().decode(errors="replace").strip().splitlines()[-lines:]
    return []


def failure(folder: Path, name: str, cause: str, job: str = "", shown: str = "") -> str:
    """With the log to read, if the case began. `shown` is its label, if it has one."""
    job_log = folder / (job or name) / JOB_LOG
    cause = cause or " ".join(log_end(job_log, 3)) or "Its job failed, and recorded no cause."
    with suppress(OSError, SeatrialError):
        # An attempt that took no time was recorded by the driver. Any log is an earlier attempt's.
        has_begun = all(x.started != x.finished for x in read_attempts(folder / name)[-1:])
        for log in (folder / name / LOG, job_log) if has_begun else ():
            if log.exists() and log.stat().st_size:
                return f"Failed: {shown or name}: {cause}\n  Its log is {log}"
    return f"Failed: {shown or name}: {cause}"


def ending_line(ending: Ending, folder: Path, left: TimeLeft | None, shown: str = "") -> str:
    name, attempt = shown or ending.name, ending.attempt
    standing = counts(ending.counts) + (f"; {left} left" if left else "")
    if ending.state == "failed":
        cause = attempt.cause if attempt else ""
        return f"[{standing}] {failure(folder, ending.name, cause, ending.job, shown)}"
    if attempt and attempt.status == "not run":
        return f"[{standing}] Not run: {name}: {attempt.cause}"
    if attempt and attempt.finished:
        took = format_seconds((attempt.finished - attempt.started).total_seconds())
        return f"[{standing}] Done: {name}, in {took}"
    return f"[{standing}] Done: {name}"


def burn_in(progress: Progress, left: TimeLeft) -> str:
    """Empty unless a segment is running."""
    segments = [job for job in progress.schedule.jobs if job.holds == "segment"]
    if not any(job.name in progress.running_since_s for job in segments):
        return ""
    whole_s = span(segments, 1).segments_s
    return f"Burn-in: about {rounded(left.burn_in_s)} left of this run's {rounded(whole_s)}."


def live_lines(progress: Progress, left: TimeLeft, now_s: float) -> Iterator[str]:
    """What matters most comes first in each line, as a narrow terminal cuts off the rest."""
    tally = progress.tally
    filled = _BAR * (tally.counts["done"] + tally.counts["failed"]) // max(tally.total, 1)
    yield f"{counts(tally.counts)}  [{'#' * filled}{'.' * (_BAR - filled)}]"
    yield f"Time left: {left.in_full}"
    longest = sorted(progress.running_since_s.items(), key=lambda x: x[1])
    for name, since_s in longest[:_MOST_RUNNING]:
        late = ", far longer than expected" if name in left.late else ""
        yield f"  {format_seconds(int(now_s - since_s)):>8}  {tally.shown(name)}{late}"
    if more := len(longest[_MOST_RUNNING:]):
        yield f"  {'':>8}  and {more:,} more"
