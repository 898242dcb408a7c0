"""What `seatrial run` shows: live lines on a terminal, or else a line for each case."""

import math
import queue
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from seatrial.campaign.run.driver import JOB_LOG
from seatrial.campaign.run.progress import ON_NODES, Ending, Progress
from seatrial.campaign.run.run_plan import PREFLIGHT, RunPlan
from seatrial.campaign.run.schedule import Schedule
from seatrial.campaign.run.time_left import TimeLeft
from seatrial.cli import closing, progress_text
from seatrial.cli.screen import Screen
from seatrial.core.config.units import counted, format_seconds
from seatrial.core.execution.running import RUNNING
from seatrial.core.execution.slurm_jobs import Job
from seatrial.core.plan import Case

if TYPE_CHECKING:
    from seatrial.analysis.verdict import Verdict

_LOOK_S = 1.0
_PATIENCE_S = 10  # A wait gets a line of its own once it has lasted this long.
_QUICK_S = 60  # A preparing step that succeeds within this time gets no line.
_MOST_FAILURES, _MOST_CAUSES, _MOST_ERROR_LINES, _MOST_ASKED = 20, 3, 12, 4
_STEPS = {"report": "Writing the report", "suspects": "Looking for suspects to measure again"}


class RunDisplay:
    """The public methods only queue an event, which a thread of the display's own then handles.

    So neither a stalled terminal nor a fault in the display can hold up the run.
    """

    def __init__(self, screen: Screen, *, is_verbose: bool) -> None:
        self._screen, self.is_verbose = screen, is_verbose
        self.verdict: Verdict | None = None
        self.has_error = self.was_interrupted = self._has_report = False
        self._events = queue.SimpleQueue[Callable[[], None] | None]()  # safe in a signal handler
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._lines: list[str] = []  # to print with the next drawing
        self._log: Path | None = None
        self._progress: Progress | None = None
        self._queue: Callable[[], Mapping[str, Job]] = dict
        self._step, self._step_since_s = "", 0.0  # what the driver does while no case runs
        self._endings: list[Ending] = []  # to tell with the next drawing
        self._told: set[str] = set()  # the cases whose failure has been shown
        self._scrolled = 0
        self._wait, self._wait_since_s, self._told_wait = "", 0.0, ""
        self._lock_wait, self._asked_s = "", -math.inf
        self._thread.start()

    def say(self, text: str) -> None:
        self._events.put(partial(self._say, text))

    def error(self, text: str) -> None:
        self.has_error = True
        if not self.is_verbose:
            self.say(self._shortened(text))

    def logs_to(self, log: Path) -> None:
        self._log = log

    def preflight(self, queue: Callable[[], Mapping[str, Job]]) -> None:
        self._queue = queue
        self._events.put(partial(self._enter, "Preflight: checking the nodes"))

    def begin(self, run_plan: RunPlan, schedule: Schedule) -> None:
        # Counted at once, before a job can change the files.
        progress = Progress(run_plan.folder, run_plan.tally())
        progress.expect(schedule, {})
        self._events.put(partial(self._begin, progress, run_plan))

    def expect(self, schedule: Schedule, readings: Mapping[str, Case]) -> None:
        self._events.put(partial(self._expect, schedule, readings))

    def job_started(self, log: Path, *, is_local: bool) -> None:
        self._events.put(partial(self._job_started, log, is_local))

    def job_ended(self, log: Path, *, has_failed: bool) -> None:
        self._events.put(partial(self._job_ended, log, has_failed))

    def interrupted(self) -> None:
        if not self.was_interrupted:
            self.was_interrupted = True
            self.say("Interrupted. Ending the jobs; the same command resumes the campaign.")

    def finish(self, folder: Path, report_is_current: Callable[[], bool]) -> None:
        self._events.put(partial(self._enter, "Judging the results"))
        self.verdict = closing.judged(folder)
        closing.update_report(self.verdict, report_is_current)
        self._has_report = True

    def close(self, *, has_failed: bool) -> None:
        """Print what is left, and the verdict if there is one."""
        self._events.put(partial(self._end, has_failed))
        self._events.put(None)
        self._thread.join()
        if self.verdict:
            lines = closing.closing_lines(
                self.verdict, self._told, _MOST_FAILURES, has_report=self._has_report
            )
            self._screen.show(list(lines))

    def _shortened(self, text: str) -> str:
        lines = text.strip().splitlines()
        if len(lines) <= _MOST_ERROR_LINES or not self._log:
            return "\n".join(lines)
        where = f"  ... The whole error is in {self._log}"
        return "\n".join([*lines[:3], where, *lines[4 - _MOST_ERROR_LINES :]])

    def _run(self) -> None:
        next_look_s, is_broken = 0.0, False
        while True:
            try:
                try:
                    event = self._events.get(timeout=max(next_look_s - time.monotonic(), 0))
                except queue.Empty:
                    pass
                else:
                    if not event:
                        self._screen.show(self._lines)
                        return
                    event()
                    if not self._events.empty():
                        continue
                if (now_s := time.monotonic()) >= next_look_s:
                    next_look_s, spent_s = now_s + _LOOK_S, time.thread_time()
                    self._draw(now_s)
                    # A large run gets fewer looks, so that they take a twentieth of a core.
                    next_look_s = max(next_look_s, now_s + 20 * (time.thread_time() - spent_s))
                elif self._lines and not self._is_live:
                    self._flush()
            except Exception:
                if not is_broken:
                    trace = traceback.format_exc().rstrip()
                    self._lines.append(
                        f"The progress shown may be wrong. The run goes on.\n{trace}"
                    )
                is_broken = True
                self._flush()

    @property
    def _is_live(self) -> bool:
        return not self.is_verbose and self._screen.is_live

    def _flush(self, live: tuple[str, ...] = ()) -> None:
        self._screen.show(self._lines, live)
        self._lines.clear()

    def _say(self, text: str) -> None:
        """After the cases that ended before it."""
        if self._progress and self._endings:
            self._tell_endings(self._progress, self._progress.time_left(time.monotonic()))
        self._lines.append(text)

    def _enter(self, step: str) -> None:
        self._step, self._step_since_s = step, time.monotonic()

    def _begin(self, progress: Progress, run_plan: RunPlan) -> None:
        self._progress, tally = progress, progress.tally
        self._enter("")
        campaign = f"Campaign {run_plan.plan.campaign}"
        scheduled = {name for job in progress.schedule.jobs for name in job.cases}
        if not (count := len(scheduled.difference(tally.held_back()))):
            self._lines.append(f"{campaign}: no case to run. {tally.line()}.")
        else:
            left = progress.time_left(time.monotonic()).in_full
            self._lines.append(f"{campaign}: {count:,} of {tally.total:,} cases to run, in {left}.")
            self._lines += filter(None, [tally.composition()])
            if self._log and not self.is_verbose:
                self._lines.append(f"Snakemake's log is {self._log}")
        if blocked := len(run_plan.blocked):
            self._lines.append(
                f"The preflight has ruled out {counted(blocked, 'case')}. The others go on."
            )
            causes = list(dict.fromkeys(run_plan.blocked.values()))
            self._lines += [f"  {cause}" for cause in causes[:_MOST_CAUSES]]

    def _expect(self, schedule: Schedule, readings: Mapping[str, Case]) -> None:
        assert self._progress
        before = self._progress.tally.counts["waiting"]
        self._progress.expect(schedule, readings)
        if (more := self._progress.tally.counts["waiting"] - before) > 0:
            self._say(f"Suspects are measured again: {counted(more, 'later reading')} to run.")

    def _job_of(self, log: Path) -> str:
        job = "/".join(log.parts[-3:-1])
        return job if log.name == JOB_LOG and self._progress and self._progress.knows(job) else ""

    def _job_started(self, log: Path, is_local: bool) -> None:
        if self._progress and (job := self._job_of(log)):
            self._progress.job_started(job, time.monotonic(), is_local=is_local)
        elif step := _STEPS.get(log.stem.partition("_")[0]):
            self._enter(step)

    def _job_ended(self, log: Path, has_failed: bool) -> None:
        if self._progress and (job := self._job_of(log)):
            outcome = None if has_failed and self.was_interrupted else has_failed
            self._endings += self._progress.job_ended(job, has_failed=outcome)
            return
        self._enter("")
        if has_failed and log.stem != PREFLIGHT and not self.was_interrupted:
            self.has_error = True
            end = (f"  {line}" for line in progress_text.log_end(log, 3))
            self._lines += [f"The step {log.stem} failed:", *end, f"  Its log is {log}"]

    def _tell_endings(self, progress: Progress, left: TimeLeft | None) -> None:
        endings, self._endings = self._endings, []
        self._told.update(x.name for x in endings if x.state == "failed")
        if not self._is_live:
            tally = progress.tally
            self._lines += [
                progress_text.ending_line(x, progress.folder, left, tally.shown(x.name))
                for x in endings
                if tally.kind(x.name) != "preparation"
                or tally.took_s.get(x.name, math.inf) >= _QUICK_S
            ]
            return
        for ending in endings:
            if ending.state == "failed":
                self._scroll(progress, ending)

    def _scroll(self, progress: Progress, ending: Ending) -> None:
        self._scrolled += 1
        if self._scrolled <= _MOST_FAILURES:
            cause, shown = progress.tally.causes[ending.name], progress.tally.shown(ending.name)
            self._lines.append(
                progress_text.failure(progress.folder, ending.name, cause, ending.job, shown)
            )
        elif self._scrolled == _MOST_FAILURES + 1:
            self._lines.append("More cases have failed. `seatrial status` lists them all.")

    def _draw(self, now_s: float) -> None:
        jobs, live, hours = self._queue(), list[str](), ""
        if progress := self._progress:
            self._endings += progress.look(jobs, now_s)
            self._tell_endings(progress, left := progress.time_left(now_s))
            hours = progress_text.burn_in(progress, left)
            if self._is_live:
                live += progress_text.live_lines(progress, left, now_s)
        queued, locked = progress_text.queue_wait(jobs.values()), self._locked_out(now_s)
        if self._is_live:
            self._flush(
                tuple(filter(None, [*live, hours, queued, locked, *self._step_line(now_s)]))
            )
            return
        # A job that waits behind the campaign's own work is no news.
        is_working = any(job.state in ON_NODES for job in jobs.values())
        if progress and hours:
            self._tell_wait(hours, f"burn-in {progress.tally.counts['done']}", now_s)
        else:
            wait = locked or ("" if is_working else queued)
            self._tell_wait(wait, wait, now_s)
        self._flush()

    def _step_line(self, now_s: float) -> Iterator[str]:
        if self._step:
            yield f"{self._step} ({format_seconds(int(now_s - self._step_since_s))})"

    def _tell_wait(self, text: str, wait: str, now_s: float) -> None:
        """Once for each `wait`."""
        if wait != self._wait:
            self._wait, self._wait_since_s, self._told_wait = wait, now_s, ""
        elif text and wait != self._told_wait and now_s - self._wait_since_s >= _PATIENCE_S:
            self._told_wait = wait
            self._lines.append(text)

    def _locked_out(self, now_s: float) -> str:
        """What a job says while no case can begin, as when another run holds its nodes."""
        if self._progress and now_s - self._asked_s >= _PATIENCE_S / 2:
            self._asked_s, self._lock_wait = now_s, ""
            folder, names = self._progress.folder, list(self._progress.running_since_s)
            if not any((folder / name / RUNNING).exists() for name in names[:_MOST_ASKED]):
                for job in self._progress.local_jobs[:1]:
                    said = "".join(progress_text.log_end(folder / job / JOB_LOG, 1))
                    self._lock_wait = said if ": waiting for " in said else ""
        return self._lock_wait

    def _end(self, has_failed: bool) -> None:
        if progress := self._progress:
            self._endings += progress.end()
            self._tell_endings(progress, None)
            if progress.schedule.jobs:
                self._lines.append(f"The run has ended: {progress.tally.line()}.")
        is_explained = self.has_error or self.was_interrupted
        if has_failed and not is_explained and not (progress and progress.tally.counts["failed"]):
            self.has_error = True
            where = f" Its log is {self._log}" if self._log else ""
            self._lines.append(f"Snakemake has ended with an error.{where}")
