"""What the driver does as a real run begins, is interrupted, and ends."""

import logging
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import snakemake.logging

from seatrial.campaign.run.adapter.internals import check
from seatrial.campaign.run.adapter.jobs import (
    FailedJobs,
    check_health_before,
    submit_through,
    take_turns,
)
from seatrial.campaign.run.adapter.logger import LogHandler
from seatrial.campaign.run.driver import Driver
from seatrial.campaign.run.orphans import supervisors
from seatrial.core.confirmation import SUSPECTED
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.plan import REPORT

# Given the results folder, and a test of whether the report is current, it gives the verdict.
Finish = Callable[[Path, Callable[[], bool]], None]


@contextmanager
def without_traceback() -> Iterator[None]:
    try:
        yield
    except (SeatrialError, OSError) as error:
        sys.exit(f"seatrial: {explain(error)}")
    except KeyboardInterrupt:
        sys.exit("seatrial: interrupted")


class Hooks:
    def __init__(
        self, workflow: Any, driver: Driver, finish: Finish, handler: LogHandler | None
    ) -> None:
        """`handler` is None if Snakemake was started directly."""
        self._workflow, self._driver, self._handler = workflow, driver, handler
        self._run_plan, self._folder = driver.run_plan, driver.run_plan.folder
        finish = handler.display.finish if handler else finish
        self._finish = partial(finish, self._folder, self._run_plan.report_is_current)
        self._failed_jobs, self._is_interrupted = FailedJobs(driver), False

    def attach(self, *, is_module: bool) -> None:
        # Snakemake ignores a module's `onstart:`, and a Snakefile that includes ours replaces it.
        workflow = self._workflow
        workflow._onstart = partial(self._begin, is_module, workflow._onstart)
        workflow._onsuccess = partial(self._end, workflow._onsuccess)
        workflow._onerror = partial(self._end, workflow._onerror)
        if self._handler:
            type(self._handler).end_idle_run = partial(self._end_idle_run, Path.cwd())

    @without_traceback()
    def _begin(self, is_module: bool, users_hook: Callable[[Any], None], log: Any) -> None:
        workflow, driver = self._workflow, self._driver
        jobs = list(workflow.dag.needrun_jobs())
        for job in jobs[:1]:
            check(job, "job")
            check(logging.makeLogRecord(job.get_log_error_info()), "job_error")
        if self._run_plan.site.submits:
            submit_through(driver, workflow)
            if not is_module:
                # Jobs need no campaign file, and must not fail because it is being edited.
                workflow.overwrite_configfiles.clear()
        check_health_before(f"{self._folder}/{REPORT}", driver, workflow)
        if self._run_plan.segments:
            take_turns(driver, f"{self._folder}/{SUSPECTED}", workflow)
        users_hook(log)
        driver.begin({str(path) for job in jobs for path in job.output})
        if self._handler:
            type(self._handler).end_idle_run = None
            self._handler.display.begin(self._run_plan, driver.schedule)
        # First, so that a failure's cause is on record when the display hears of it.
        snakemake.logging.logger.handlers.insert(0, self._failed_jobs)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._interrupt)

    def _interrupt(self, *_: object) -> NoReturn:
        """Snakemake would wait for its local jobs, which a signal to it alone does not reach."""
        self._is_interrupted = True
        if self._handler:
            self._handler.display.interrupted()
        # The cases that a batch has not begun are to stay waiting.
        snakemake.logging.logger.removeHandler(self._failed_jobs)
        for supervisor in supervisors(self._folder):
            supervisor.terminate()
        raise KeyboardInterrupt

    @without_traceback()
    def _end_idle_run(self, working_folder: Path) -> None:
        """The target may be one result, and the stored plan then older than the campaign."""
        assert self._handler
        with chdir(working_folder):
            if not self._run_plan.report_is_current():
                self._driver.begin(())
            self._handler.display.begin(self._run_plan, self._driver.schedule)
            self._finish()

    @without_traceback()
    def _end(self, users_hook: Callable[[Any], None], log: Any) -> None:
        """The report's rule does not run after a failure, nor when the target is one result."""
        with ExitStack() as steps:  # All of them run, last first, even if one fails.
            steps.callback(users_hook, log)
            steps.callback(self._finish)
            steps.callback(self._driver.end)
            if not self._is_interrupted:
                self._driver.check_health()
