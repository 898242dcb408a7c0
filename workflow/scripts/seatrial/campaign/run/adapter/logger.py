"""A logger plugin for Snakemake, which turns its log records into events for a display."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent, logger_plugin_module_prefix
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

from seatrial.campaign.run.run_plan import RunPlan
from seatrial.campaign.run.schedule import Schedule
from seatrial.core.execution.slurm_jobs import Job
from seatrial.core.plan import Case

NAME = "seatrial"
# These only repeat that a job has failed. Should their wording change, they are shown.
_ECHOES = (
    "RuleException:\nCalledProcessError",
    "WorkflowError:\nAt least one job did not complete successfully",
    "Exiting because a job execution failed",
    "--keep-incomplete mode is set",
)


class Display(Protocol):
    """What a run tells its user through. No method may block or raise, but for `finish`."""

    is_verbose: bool  # whether Snakemake prints its own messages, and the jobs their output

    def say(self, text: str) -> None: ...
    def error(self, text: str) -> None: ...
    def logs_to(self, log: Path) -> None: ...
    def preflight(self, queue: Callable[[], Mapping[str, Job]]) -> None: ...
    def begin(self, run_plan: RunPlan, schedule: Schedule) -> None: ...
    def expect(self, schedule: Schedule, readings: Mapping[str, Case]) -> None: ...
    def job_started(self, log: Path, *, is_local: bool) -> None: ...
    def job_ended(self, log: Path, *, has_failed: bool) -> None: ...
    def interrupted(self) -> None: ...
    def finish(self, folder: Path, report_is_current: Callable[[], bool]) -> None: ...


class LogHandler(LogHandlerBase):
    """Snakemake calls `emit` in a thread of its own. A job is known by the path of its log."""

    display: Display
    # Set by the adapter. Snakemake calls no hook if it finds nothing to do.
    end_idle_run: Callable[[], None] | None = None
    writes_to_file = needs_rulegraph = False
    has_filter = has_formatter = True  # Even under --quiet it needs every record.

    def __post_init__(self) -> None:
        self._logs: dict[int, Path] = {}
        # Messages are held until jobs are about to run. With --dag or the like, they are shown.
        self._held: list[str] | None = []

    @property
    def writes_to_stream(self) -> bool:
        """If so, Snakemake writes its own messages only to its log."""
        return not self.display.is_verbose

    def emit(self, record: Any) -> None:
        event = getattr(record, "event", None)
        if event == LogEvent.WORKFLOW_STARTED:
            self._held = None
        elif event == LogEvent.JOB_INFO and record.log:
            self._logs[record.jobid] = log = Path(record.log[0])
            self.display.job_started(log, is_local=record.local)
        elif event == LogEvent.JOB_FINISHED and record.job_id in self._logs:
            self.display.job_ended(self._logs.pop(record.job_id), has_failed=False)
        elif event == LogEvent.JOB_ERROR and record.jobid in self._logs:
            self.display.job_ended(self._logs.pop(record.jobid), has_failed=True)
        elif not (text := record.getMessage()).startswith(_ECHOES):
            self._pass_on(record.levelno, text)

    def _pass_on(self, level: int, text: str) -> None:
        if level >= logging.ERROR:
            self._held = None
            self.display.error(text)
        elif self.display.is_verbose:
            return
        elif level >= logging.WARNING:
            self.display.say(text)
        elif self._held is not None:
            self._held.append(text)

    def close(self) -> None:
        for text in self._held or ():
            self.display.say(text)
        self._held = None
        super().close()


def register(display: Display) -> type[LogHandler]:
    """For this process alone, so that no job's Snakemake and no other workflow ever loads it."""
    plugin = ModuleType(logger_plugin_module_prefix + NAME)
    handler = type("LogHandler", (LogHandler,), {"display": display})
    vars(plugin)["LogHandler"] = handler
    LoggerPluginRegistry().register_plugin(plugin.__name__, plugin)
    return handler


def handler_of(workflow: Any) -> LogHandler | None:
    """None if Snakemake was started directly."""
    handlers = workflow.logger_manager.get_log_handlers()
    return next((x for x in handlers if isinstance(x, LogHandler)), None)
